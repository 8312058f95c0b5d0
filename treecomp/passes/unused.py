"""Features that nothing reads."""

from dataclasses import replace

import numpy as np

from treecomp.ir import LEAF, Forest


def drop_unused_features(forest: Forest) -> Forest:
    """Keep only the features that a split or a linear leaf reads. Exact; the user's columns stay as they are."""
    trees, nodes, linear = forest.trees, forest.trees.nodes, forest.trees.nodes.linear
    used = np.zeros(len(forest.features), bool)
    used[nodes.feature[trees.splits]] = True
    if linear:
        used[linear.features.values] = True
    if used.all():
        return forest
    renumbered = np.cumsum(used) - 1
    if linear:
        linear = replace(linear, features=replace(linear.features, values=renumbered[linear.features.values]))
    trees = trees.with_nodes(feature=np.where(trees.is_split, renumbered[nodes.feature], LEAF), linear=linear)
    return replace(forest, features=forest.features.take(np.flatnonzero(used)), trees=trees)
