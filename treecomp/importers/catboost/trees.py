"""CatBoost's trees, symmetric or not. A row goes right when a split's condition holds."""

from typing import NamedTuple

import numpy as np

from treecomp.importers.catboost import model as cb
from treecomp.importers.catboost.conditions import Conditions
from treecomp.ir import LEAF, Array, Features, Nodes, Ragged, Trees
from treecomp.ir.arrays import frozen, require, starts_of
from treecomp.ir.limits import Limit
from treecomp.ir.trees import level_order

_MOST_SYMMETRIC_LEVELS = 30


class _Shape(NamedTuple):
    """Per node, in level order."""

    n_trees: int
    split: Array  # its place in the list of conditions, or ABSENT
    leaf: Array  # its place among the leaf values, or ABSENT


def read_trees(model: cb.Model, conditions: Conditions, leaf_values: Array) -> tuple[Features, Trees]:
    saved = model.trees
    shape = _in_level_order(saved) if isinstance(saved, cb.LinkedTrees) else _expanded(saved, len(leaf_values))
    n_trees, split, leaf = shape
    require(split < len(conditions.column), "a split's index is out of range")
    require((split != cb.ABSENT) | ((leaf >= 0) & (leaf < len(leaf_values))), "a leaf's index is out of range")
    has_weights = len(model.leaf_weights) == len(leaf_values)

    read_columns, feature_of_condition = np.unique(conditions.column, return_inverse=True)
    operand = _take(conditions.operand, split)
    by_category = _take(conditions.by_category, split)
    codes = Ragged.empty(len(split))
    if by_category.any():  # one code in each set
        codes = Ragged(operand[by_category].astype(np.int64), frozen(starts_of(by_category)))
    no_statistic = frozen(np.zeros(len(split)))
    nodes = Nodes(
        feature=_take(feature_of_condition, split, if_absent=LEAF),
        threshold=operand,
        by_category=by_category,
        codes=codes,
        missing_right=_take(conditions.nan_passes, split),
        value=_take(leaf_values, leaf),
        cover=no_statistic,
        gain=no_statistic,
    )
    trees = Trees(nodes, first_output=np.zeros(n_trees))
    cover = _summed_cover(trees, _take(model.leaf_weights, leaf)) if has_weights else no_statistic
    return Features.plain(read_columns), trees.with_nodes(cover=cover, number=_leaf_numbers(trees, leaf))


def _leaf_numbers(trees: Trees, leaf: Array) -> Array:
    """From a leaf's place among all the values to its place among its tree's."""
    least_below = leaf.copy()
    for splits, children in reversed(trees.levels):
        least_below[splits] = np.minimum(least_below[children][::2], least_below[children][1::2])
    first_in_tree = least_below
    for splits, children in trees.levels:
        first_in_tree[children] = first_in_tree[splits].repeat(2)
    return frozen(np.where(trees.is_split, 0, leaf - first_in_tree).astype(np.int64))


def _take(array: Array, indices: Array, if_absent: int = 0) -> Array:
    """An index of ABSENT, which is -1, picks the entry that this adds at the end."""
    extra_entry = np.full((1, *array.shape[1:]), if_absent, array.dtype)
    return frozen(np.concatenate([array, extra_entry])[indices])


def _summed_cover(trees: Trees, of_leaves: Array) -> Array:
    """CatBoost stores only the leaves' weights."""
    cover = of_leaves.astype(np.float64)
    for splits, children in reversed(trees.levels):
        cover[splits] = cover[children][::2] + cover[children][1::2]
    return frozen(cover)


def _in_level_order(trees: cb.LinkedTrees) -> _Shape:
    is_split = trees.split != cb.ABSENT
    Limit.NODES.check(len(is_split))
    order = level_order(trees.roots, is_split, trees.left, trees.right)
    return _Shape(len(trees.roots), trees.split[order], np.where(is_split, cb.ABSENT, trees.leaf)[order])


def _expanded(trees: cb.SymmetricTrees, n_leaves: int) -> _Shape:
    """A tree's last split is at its root, so that its leaves lie in the order of their numbers."""
    depths = trees.depths
    require(depths <= _MOST_SYMMETRIC_LEVELS, "a symmetric tree is too deep")
    require(np.sum(2**depths) == n_leaves, "its counts of leaves disagree")
    Limit.NODES.check(2 * n_leaves - len(depths))
    stored_splits = trees.splits[: depths.sum()]
    require((stored_splits >= 0) & (stored_splits < 2**31), "a split's index is out of range")
    last_split = np.cumsum(depths) - 1
    first_leaf = starts_of(2**depths)[:-1]

    splits, leaves = [], []
    for level in range(depths.max(initial=0) + 1):
        reaching = np.flatnonzero(depths >= level)
        goes_on = depths[reaching] > level
        split = np.full(len(reaching), cb.ABSENT, np.int32)
        split[goes_on] = stored_splits[last_split[reaching[goes_on]] - level]
        leaf = first_leaf[reaching, None].astype(np.int32) + np.arange(2**level, dtype=np.int32)
        leaf[goes_on] = cb.ABSENT
        splits.append(split.repeat(2**level))
        leaves.append(leaf.ravel())
    return _Shape(len(depths), np.concatenate(splits), np.concatenate(leaves))
