"""XGBoost's trees. A row goes left when `float32(x) < threshold`, and right when its category is in the set."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from treecomp.errors import ModelError
from treecomp.importers.fields import (
    BITSET_WORD_BITS,
    Json,
    damaged_or_newer,
    features_of_splits,
    float32s,
    integers,
    joined,
    narrow_integers,
    refuse_unknown,
)
from treecomp.importers.number_lists import Kind
from treecomp.importers.xgboost import releases
from treecomp.importers.xgboost.releases import Version
from treecomp.ir import Array, Features, Nodes, Ragged, Trees
from treecomp.ir.arrays import frozen, places, require, runs, starts_of
from treecomp.ir.limits import Limit
from treecomp.ir.trees import level_order

_INTEGER_LISTS = "default_left", "left_children", "parents", "right_children", "split_indices", "split_type"
_FLOAT_LISTS = "base_weights", "leaf_weights", "loss_changes", "split_conditions", "sum_hessian"
LONG_LISTS: dict[str, Kind] = {**dict.fromkeys(_INTEGER_LISTS, "i"), **dict.fromkeys(_FLOAT_LISTS, "d")}
_TREE_FIELDS = {
    *LONG_LISTS,
    *("categories", "categories_nodes", "categories_segments", "categories_sizes"),
    *("id", "leaf_child_counts", "tree_param"),
}
_NODE_NUMBER = np.int32  # which holds `Limit.NODES`
_MOST_CODES = 2**24
_NO_CHILD = -1
_BY_THRESHOLD, _BY_CATEGORY = 0, 1  # the values of split_type


@dataclass(frozen=True)
class _NodeFields:
    """Reads a field of all the trees as one array, with an entry for each node."""

    trees: list[Json]
    sizes: Array
    starts: Array  # each tree's first node, and then the count of all nodes

    def read(self, name: str, convert: Callable[[Any, str], Array]) -> Array:
        return joined([convert(tree[name], name) for tree in self.trees], self.sizes, name)

    def statistic(self, name: str) -> Array:
        """Zeros, unless every tree has the field. No prediction depends on it."""
        if all(name in tree for tree in self.trees):
            return self.read(name, float32s)
        return np.zeros(self.starts[-1], np.float32)

    def first_of_tree(self) -> Array:
        return np.repeat(self.starts[:-1].astype(_NODE_NUMBER), self.sizes)

    def children(self, name: str, is_split: Array) -> Array:
        """The file counts them within each tree."""
        child = self.read(name, narrow_integers)
        in_tree = (child >= 0) & (child < np.repeat(self.sizes.astype(_NODE_NUMBER), self.sizes))
        require(in_tree | ~is_split, "a child's index is out of range")
        return np.asarray(self.first_of_tree() + child.astype(_NODE_NUMBER))


def read_trees(trees: list[Json], output_of_tree: Array, version: Version) -> tuple[Features, Trees]:
    """Each field keeps its narrow type until it is in level order, since the wide arrays are larger than the file."""
    fields = _node_fields(trees)
    is_split = fields.read("left_children", narrow_integers) != _NO_CHILD
    by_category = _by_category(fields, is_split)
    missing_right = fields.read("default_left", narrow_integers) == 0
    condition = fields.read("split_conditions", float32s).astype(np.float32, copy=False)  # at a leaf, its value
    codes = _category_sets(fields, by_category)
    if by_category.any() and version < releases.STABLE_CATEGORY_SPLITS:
        raise ModelError("category splits were experimental before XGBoost 1.6; load and save the model in a later one")

    # No number is below -inf, and no threshold can say so. With the sides swapped, none is above +inf.
    is_swapped = is_split & ~by_category & (condition == -np.inf)
    if version < releases.STRAY_CODES_GO_LEFT:
        # Codes outside a set always go left in a forest. To send stray codes right, swap the sides and invert the set.
        strays_go_right = by_category & missing_right
        is_swapped |= strays_go_right
        codes = _complemented(codes, strays_go_right)
    order = _level_order(fields, is_split, is_swapped)

    def in_order(field: Array, dtype: DTypeLike) -> Array:
        return frozen(field[order].astype(dtype, copy=False))

    features, feature = features_of_splits(fields.read("split_indices", narrow_integers)[order], is_split[order])
    nodes = Nodes(
        feature=feature,
        number=frozen(np.subtract(order, fields.first_of_tree()[order], dtype=np.int64)),
        threshold=in_order(np.where(is_swapped, np.inf, _float_below(condition)), np.float64),
        cover=in_order(fields.statistic("sum_hessian"), np.float64),
        gain=in_order(fields.statistic("loss_changes"), np.float64),
        value=in_order(_leaf_values(fields, condition, is_split), np.float32),
        by_category=in_order(by_category, bool),
        missing_right=in_order(missing_right ^ is_swapped, bool),
        codes=codes.take(order),
    )
    return features, Trees(nodes, output_of_tree)


def _level_order(fields: _NodeFields, is_split: Array, is_swapped: Array) -> Array:
    left = fields.children("left_children", is_split)
    right = fields.children("right_children", is_split)
    left[is_swapped], right[is_swapped] = right[is_swapped], left[is_swapped]
    return level_order(fields.starts[:-1], is_split, left, right).astype(_NODE_NUMBER)


def _float_below(condition: Array) -> Array:
    """x >= condition is x > the float below it."""
    return np.asarray(np.nextafter(condition, np.float32(-np.inf)))


def _node_fields(trees: list[Json]) -> _NodeFields:
    for number, tree in enumerate(trees):
        refuse_unknown(tree, _TREE_FIELDS, f"tree {number}")
        require(tree["id"] == number, f"tree {number} is out of order")
    sizes = np.array([int(tree["tree_param"]["num_nodes"]) for tree in trees], np.int64)
    require(sizes > 0, "a tree has no nodes")
    starts = starts_of(sizes)
    Limit.NODES.check(int(starts[-1]))
    return _NodeFields(trees, sizes, starts)


def _by_category(fields: _NodeFields, is_split: Array) -> Array:
    if not any("split_type" in tree for tree in fields.trees):  # from before there were category splits
        return np.zeros(len(is_split), bool)
    split_type = fields.read("split_type", narrow_integers)
    by_category: Array = is_split & (split_type == _BY_CATEGORY)
    if np.any(is_split & ~by_category & (split_type != _BY_THRESHOLD)):
        raise damaged_or_newer("a split is of an unknown kind")
    return by_category


def _leaf_values(fields: _NodeFields, condition: Array, is_split: Array) -> Array:
    """(nodes, outputs of one tree)"""
    widths = {max(1, int(tree["tree_param"]["size_leaf_vector"])) for tree in fields.trees}
    require(len(widths) <= 1, "its trees differ in their count of outputs")
    width = max(widths, default=1)
    if width == 1:
        return condition[:, None]
    leaf_row = np.where(is_split, 0, fields.read("right_children", integers))
    leaf_rows_by_tree = np.split(leaf_row, fields.starts[1:-1])
    vectors = [_vector_leaves(tree, rows, width) for tree, rows in zip(fields.trees, leaf_rows_by_tree, strict=True)]
    return np.concatenate(vectors)


def _vector_leaves(tree: Json, leaf_row: Array, width: int) -> Array:
    """From 3.2 a leaf's right child is its row in a matrix of leaves. Before that, every node has a row."""
    n_nodes = len(leaf_row)
    has_leaf_matrix = "leaf_weights" in tree
    name = "leaf_weights" if has_leaf_matrix else "base_weights"
    row_of_node = leaf_row if has_leaf_matrix else np.arange(n_nodes)
    matrix = float32s(tree[name], name).reshape(-1, width)
    in_matrix = (row_of_node >= 0) & (row_of_node < len(matrix))
    has_enough_rows = n_nodes <= 2 * len(matrix) + 1  # or a small file could ask for any amount of memory
    require(in_matrix & has_enough_rows, "a leaf's index is out of range")
    return np.asarray(matrix[row_of_node])


def _category_sets(fields: _NodeFields, by_category: Array) -> Ragged:
    """A tree has one list of codes, and says for each category split where its stretch of that starts and ends."""
    if not by_category.any():
        return Ragged.empty(len(by_category))
    codes = [np.empty(0, np.int64)]
    node_of_code = [np.empty(0, np.int64)]
    has_set = np.zeros(len(by_category), bool)
    for tree, (start, stop) in zip(fields.trees, pairwise(fields.starts), strict=True):
        if not by_category[start:stop].any():
            continue
        tree_codes = integers(tree["categories"], "categories")
        splits = integers(tree["categories_nodes"], "categories_nodes")
        set_starts = integers(tree["categories_segments"], "categories_segments")
        set_sizes = integers(tree["categories_sizes"], "categories_sizes")
        in_tree = (splits >= 0) & (splits < stop - start)
        in_list = (set_starts >= 0) & (set_sizes >= 0) & (set_sizes <= len(tree_codes) - set_starts)
        require(np.all(in_tree & in_list) and set_sizes.sum() <= len(tree_codes), "a category set is out of range")
        require((tree_codes >= 0) & (tree_codes < _MOST_CODES), "a category code is out of range")
        codes.append(tree_codes[runs(set_starts, set_sizes)])
        node_of_code.append(np.repeat(start + splits, set_sizes))
        has_set[start + splits] = True
    require(has_set | ~by_category, "a category split has no set")
    return Ragged.grouped(np.concatenate(codes), np.concatenate(node_of_code), len(by_category))


def _complemented(codes: Ragged, is_chosen: Array) -> Ragged:
    """For the chosen nodes, the codes that their bit sets have room for but do not hold."""
    n_nodes = len(codes)
    is_replaced = is_chosen[codes.owners]
    members = codes.values[is_replaced]
    node_of_member = codes.owners[is_replaced]

    n_bits = np.zeros(n_nodes, np.int64)
    words_needed = members // BITSET_WORD_BITS + 1
    np.maximum.at(n_bits, node_of_member, words_needed * BITSET_WORD_BITS)
    require(n_bits.sum() <= Limit.NODES.most, "its category codes are too large")

    # The bit sets of all nodes, back to back.
    is_clear = np.ones(n_bits.sum(), bool)
    is_clear[starts_of(n_bits)[node_of_member] + members] = False
    code_of_bit = places(n_bits)
    node_of_bit = np.repeat(np.arange(n_nodes), n_bits)

    values = np.concatenate([codes.values[~is_replaced], code_of_bit[is_clear]])
    owners = np.concatenate([codes.owners[~is_replaced], node_of_bit[is_clear]])
    return Ragged.grouped(values, owners, n_nodes)
