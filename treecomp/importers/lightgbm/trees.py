"""LightGBM's trees. A row goes left when `x <= threshold`, and also when its category is in the set.

LightGBM numbers splits and leaves apart. Here the splits of all trees come first, and then all their leaves.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from treecomp.importers.fields import damaged_or_newer
from treecomp.importers.lightgbm.model import DecisionTypes, MissingType, TreeLists
from treecomp.ir import LEAF, Array, Features, LinearLeaves, Nodes, Ragged, Trees
from treecomp.ir.arrays import frozen, places, ranked, require, starts_of
from treecomp.ir.limits import Limit
from treecomp.ir.trees import level_order


class _Numbering:
    """Where each tree's splits and leaves lie among the nodes of all trees."""

    def __init__(self, trees: TreeLists) -> None:
        self.trees = trees
        self.leaves_per_tree = trees.joined("num_leaves", np.ones(len(trees), np.int64)).astype(np.int64)
        require(self.leaves_per_tree > 0, "a tree has no leaves")
        self.n_leaves = sum(self.leaves_per_tree.tolist())  # in Python's integers, which do not overflow
        self.n_nodes = Limit.NODES.check(2 * self.n_leaves - len(trees))
        self.n_splits = self.n_nodes - self.n_leaves
        self.splits_per_tree = self.leaves_per_tree - 1
        self._first_split = starts_of(self.splits_per_tree)[:-1]
        self._first_leaf = self.n_splits + starts_of(self.leaves_per_tree)[:-1]

    @property
    def roots(self) -> Array:
        return np.where(self.splits_per_tree > 0, self._first_split, self._first_leaf)

    @property
    def tree_of_split(self) -> Array:
        return np.repeat(np.arange(len(self.trees)), self.splits_per_tree)

    def of_splits(self, name: str) -> Array:
        return self.trees.joined(name, self.splits_per_tree)

    def of_leaves(self, name: str) -> Array:
        return self.trees.joined(name, self.leaves_per_tree)

    def for_nodes(self, at_splits: Array, at_leaves: Array | float) -> Array:
        return np.concatenate([at_splits, np.broadcast_to(at_leaves, self.n_leaves)])

    def children(self, name: str) -> Array:
        """The node that each split's `left_child` or `right_child` names."""
        child = self.of_splits(name)
        is_leaf = child < 0
        number = np.where(is_leaf, ~child, child)  # among its tree's splits, or its leaves
        require(number < self._for_splits(self.splits_per_tree) + is_leaf, "a child's index is out of range")
        first = np.where(is_leaf, self._for_splits(self._first_leaf), self._for_splits(self._first_split))
        return np.asarray(first + number.astype(np.int32))

    def _for_splits(self, of_trees: Array) -> Array:
        return np.repeat(of_trees.astype(np.int32), self.splits_per_tree)  # which holds `Limit.NODES`


@dataclass(frozen=True)
class _LinearTerms:
    intercept: Array  # for each leaf, as is `counts`
    counts: Array
    column: Array  # for each term, as is `coefficient`
    coefficient: Array


def read_trees(trees: TreeLists, output_of_tree: Array, missing_zeros: tuple[float, float]) -> tuple[Features, Trees]:
    numbering = _Numbering(trees)
    decisions = DecisionTypes.unpack(numbering.of_splits("decision_type"))
    threshold = numbering.of_splits("threshold")
    if not np.isin(decisions.missing_type, list(MissingType)).all():
        raise damaged_or_newer("a split is of an unknown kind")
    by_category = decisions.by_category
    compares_nan_as_zero = decisions.missing_type == MissingType.NONE
    missing_right = np.where(compares_nan_as_zero, threshold < 0, ~decisions.default_left)
    missing_right &= ~by_category  # NaN is never in a set
    order = _level_order(numbering, by_category)

    def in_order(at_splits: Array, at_leaves: Array | float, dtype: DTypeLike) -> Array:
        return frozen(numbering.for_nodes(at_splits, at_leaves)[order].astype(dtype, copy=False))

    # Columns are read by splits, and then by the terms of linear leaves.
    terms = _linear_terms(numbering)
    split_column = numbering.of_splits("split_feature")
    column = np.concatenate([split_column, terms.column]) if terms else split_column
    zero_is_missing = np.zeros(len(column), bool)
    zero_is_missing[: numbering.n_splits] = (decisions.missing_type == MissingType.ZERO) & ~by_category
    features, feature = _features(column, zero_is_missing, missing_zeros)
    feature_of_split, feature_of_term = np.split(feature, [numbering.n_splits])

    value = numbering.for_nodes(numbering.of_splits("internal_value"), numbering.of_leaves("leaf_value"))
    value = frozen(value[order, None].astype(np.float64))
    nodes = Nodes(
        feature=in_order(feature_of_split, LEAF, np.int64),
        number=in_order(np.zeros(numbering.n_splits, np.int64), places(numbering.leaves_per_tree), np.int64),
        threshold=in_order(threshold, 0.0, np.float64),
        gain=in_order(numbering.of_splits("split_gain"), 0.0, np.float64),
        cover=in_order(numbering.of_splits("internal_count"), _leaf_counts(numbering), np.float64),
        by_category=in_order(by_category, False, bool),
        missing_right=in_order(missing_right, False, bool),
        codes=_category_sets(numbering, by_category, threshold).take(order),
        value=value,
        linear=_linear_leaves(numbering, terms, feature_of_term).take(order) if terms else None,
    )
    return features, Trees(nodes, output_of_tree)


def _level_order(numbering: _Numbering, by_category: Array) -> Array:
    left = numbering.children("left_child")
    right = numbering.children("right_child")
    # In a forest, a category that is in the set goes right, so those splits change sides.
    left[by_category], right[by_category] = right[by_category], left[by_category]
    is_split = numbering.for_nodes(np.ones(numbering.n_splits, bool), False)
    order = level_order(numbering.roots, is_split, left, right)
    require(len(order) == numbering.n_nodes, "a tree has nodes that its root does not reach")
    return order


def _features(column: Array, zero_is_missing: Array, missing_zeros: tuple[float, float]) -> tuple[Features, Array]:
    """The distinct features, and that of each reader. A column whose zeros are missing to only some makes two."""
    require((column >= 0) & (column < Limit.COLUMNS.most), "a feature index is out of range")
    shape = Limit.COLUMNS.most, 2
    keys, feature = ranked(np.ravel_multi_index((column, zero_is_missing), shape))
    column_of_feature, has_missing_zeros = np.unravel_index(keys, shape)
    least_zero, greatest_zero = missing_zeros
    features = Features.with_missing(
        column_of_feature,
        missing_from=np.where(has_missing_zeros, least_zero, np.nan),
        missing_to=np.where(has_missing_zeros, greatest_zero, np.nan),
    )
    return features, feature


def _leaf_counts(numbering: _Numbering) -> Array:
    """A tree of one leaf may have no count."""
    has_counts = (numbering.trees["leaf_count"].lengths > 0) | (numbering.leaves_per_tree > 1)
    counts = np.zeros(numbering.n_leaves)
    given = numbering.trees.joined("leaf_count", numbering.leaves_per_tree * has_counts)
    counts[np.repeat(has_counts, numbering.leaves_per_tree)] = given
    return counts


def _category_sets(numbering: _Numbering, by_category: Array, threshold: Array) -> Ragged:
    splits = np.flatnonzero(by_category)
    if not len(splits):
        return Ragged.empty(numbering.n_nodes)
    set_sizes = numbering.trees["set_sizes"]
    all_sets = Ragged(numbering.trees["codes"].values, starts_of(set_sizes.values))
    sets_per_tree = set_sizes.lengths

    tree = numbering.tree_of_split[splits]
    set_in_tree = threshold[splits]
    require((set_in_tree >= 0) & (set_in_tree < sets_per_tree[tree]), "a category set is out of range")
    set_of_split = starts_of(sets_per_tree)[tree] + set_in_tree.astype(np.int64)
    require(len(np.unique(set_of_split)) == len(splits), "two splits share a category set")
    sets = all_sets.take(set_of_split)
    return Ragged.grouped(sets.values, splits[sets.owners], numbering.n_nodes)


def _linear_terms(numbering: _Numbering) -> _LinearTerms | None:
    trees = numbering.trees
    is_linear = np.bincount(trees["is_linear"].owners, trees["is_linear"].values != 0, len(trees)) > 0
    if not is_linear.any():
        return None
    # A plain tree among linear ones has its values for intercepts, and no terms.
    in_linear_tree = np.repeat(is_linear, numbering.leaves_per_tree)
    intercept = numbering.of_leaves("leaf_value").astype(np.float64)
    intercept[in_linear_tree] = trees.joined("leaf_const", numbering.leaves_per_tree * is_linear)
    counts = np.zeros(numbering.n_leaves, np.int64)
    counts[in_linear_tree] = trees.joined("num_features", numbering.leaves_per_tree * is_linear)
    terms_per_tree = np.diff(starts_of(counts)[starts_of(numbering.leaves_per_tree)])
    column, coefficient = (trees.joined(name, terms_per_tree) for name in ("leaf_features", "leaf_coeff"))
    return _LinearTerms(intercept, counts, column, coefficient)


def _linear_leaves(numbering: _Numbering, terms: _LinearTerms, feature_of_term: Array) -> LinearLeaves:
    nothing_at_splits = np.zeros(numbering.n_splits, np.int64)
    starts = starts_of(numbering.for_nodes(nothing_at_splits, terms.counts))
    return LinearLeaves(
        intercept=numbering.for_nodes(nothing_at_splits, terms.intercept),
        features=Ragged(feature_of_term, starts),
        coefficients=Ragged(terms.coefficient, starts),
    )
