"""Splits whose outcome makes no difference."""

from dataclasses import replace

import numpy as np

from treecomp.ir import LEAF, Forest, Trees


def merge_equal_siblings(forest: Forest) -> Forest:
    """Turn a split whose children are leaves with the same bits into that leaf, from the bottom up. Exact."""
    trees, nodes = forest.trees, forest.trees.nodes
    if nodes.linear:
        return forest
    is_leaf, value = ~trees.is_split, nodes.value.copy()
    bits = value.view(f"u{value.itemsize}")  # 0.0 and -0.0 are different leaves
    for splits, children in reversed(trees.levels):
        both_leaves = is_leaf[children][::2] & is_leaf[children][1::2] & ~trees.is_symmetric[trees.tree[splits]]
        merged = splits[both_leaves & (bits[children][::2] == bits[children][1::2]).all(axis=1)]
        is_leaf[merged] = True
        value[merged] = value[trees.left[merged]]
    if not is_leaf[trees.splits].any():
        return forest
    nodes = replace(nodes, feature=np.where(is_leaf, LEAF, nodes.feature), value=value)
    merged_trees = Trees.linked(nodes, np.arange(len(trees)), trees.left, trees.left + 1, trees.first_output)
    return replace(forest, trees=merged_trees)
