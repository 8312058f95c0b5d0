"""Cuts large trees into a *crown*, which is sliced, and *twigs*, which are walked.

Slicing pays for every split, and walking for every level. Most splits lie in the last few levels, so those are walked.
A twig is a subtree that is no higher than some limit, and it hangs from a leaf of the crown.
"""

from dataclasses import dataclass, replace

import numpy as np

from treecomp.ir import LEAF, Array, Trees

MOST_TWIG_LEVELS = 4  # twigs are padded to their full height, so higher ones would take too much memory
_TOO_HIGH = MOST_TWIG_LEVELS + 1


@dataclass(frozen=True, eq=False)
class Cut:
    """With no twigs, the crowns are the whole trees."""

    crowns: Trees
    whole_node: Array  # per node of the crowns: the node of the whole trees that it is
    twig_levels: Array  # per tree

    @property
    def has_twigs(self) -> bool:
        return bool(self.twig_levels.any())


def crown_sizes(trees: Trees) -> Array:
    """(trees, levels of their twigs, from 0): the splits that are left in the crown."""
    n_heights = _TOO_HIGH + 1
    of_height = np.bincount(trees.tree * n_heights + _heights_as_twigs(trees), minlength=len(trees) * n_heights)
    highest_first = of_height.reshape(-1, n_heights)[:, :0:-1]
    return np.asarray(highest_first.cumsum(axis=1)[:, ::-1])


def cut_trees(trees: Trees, twig_levels: Array) -> Cut:
    if not twig_levels.any():
        return Cut(trees, np.arange(len(trees.nodes)), twig_levels)
    in_crown = _heights_as_twigs(trees) > twig_levels[trees.tree]
    is_kept = np.concatenate([np.ones(len(trees), bool), in_crown[trees.splits].repeat(2)])
    whole_node = np.flatnonzero(is_kept)  # which keeps level order
    nodes = trees.nodes.take(whole_node)
    nodes = replace(nodes, feature=np.where(in_crown[whole_node], nodes.feature, LEAF))
    return Cut(Trees(nodes, trees.first_output), whole_node, twig_levels)


def _heights_as_twigs(trees: Trees) -> Array:
    """Per node. A twig has only thresholds, so a category split is too high for one, and so is all above it."""
    height = np.minimum(trees.height, _TOO_HIGH)
    if trees.nodes.by_category.any():
        height[trees.is_split & trees.nodes.by_category] = _TOO_HIGH
        for splits, children in reversed(trees.levels):
            below = np.maximum(height[children][::2], height[children][1::2])
            height[splits] = np.maximum(height[splits], below)
    return np.asarray(height)
