"""Splits that send every row the same way.

What can reach a split is a range of numbers, and perhaps missing values. Only the ancestors that test the same
feature narrow it, so each split inherits it from the nearest of those.
"""

from dataclasses import replace

import numpy as np

from treecomp.ir import Array, Forest, Trees
from treecomp.ir.ancestors import Ancestry


def prune_unreachable(forest: Forest) -> Forest:
    """Replace each threshold split that its ancestors have decided by the child that rows reach. Exact."""
    trees = forest.trees
    splits = trees.splits[~trees.nodes.by_category[trees.splits] & ~trees.is_symmetric[trees.tree[trees.splits]]]
    reaches_left, reaches_right = _reachable_sides(trees, splits)
    if np.all(reaches_left & reaches_right):
        return forest
    stand_in = np.arange(len(trees.nodes))
    stand_in[splits[~reaches_right]] = trees.left[splits[~reaches_right]]
    stand_in[splits[~reaches_left]] = trees.left[splits[~reaches_left]] + 1
    for level, _ in reversed(trees.levels):
        stand_in[level] = stand_in[stand_in[level]]
    left = np.where(trees.is_split, trees.left, 0)
    pruned = Trees.linked(trees.nodes, stand_in[: len(trees)], stand_in[left], stand_in[left + 1], trees.first_output)
    return replace(forest, trees=pruned)


def _reachable_sides(trees: Trees, splits: Array) -> tuple[Array, Array]:
    threshold, missing_right = trees.nodes.threshold[splits], trees.nodes.missing_right[splits]
    with np.errstate(over="ignore"):
        above = np.where(threshold == np.inf, np.nan, np.nextafter(threshold, np.inf))
    # Numbers from `low` to `high` reach a split. A NaN bound fails every comparison: no number does.
    low, high, missing = np.full(len(splits), -np.inf), np.full(len(splits), np.inf), np.ones(len(splits), bool)
    ancestry = Ancestry.of(trees, splits, trees.nodes.feature[splits])
    for heirs in ancestry.heirs:
        parents, on_right = ancestry.nearest[heirs], ancestry.on_right[heirs]
        low[heirs] = np.where(on_right, np.maximum(low[parents], above[parents]), low[parents])
        high[heirs] = np.where(on_right, high[parents], np.minimum(high[parents], threshold[parents]))
        missing[heirs] = missing[parents] & (missing_right[parents] == on_right)
    return (
        (low <= np.minimum(high, threshold)) | (missing & ~missing_right),
        (np.maximum(low, above) <= high) | (missing & missing_right),
    )
