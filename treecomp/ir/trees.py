"""The trees of a forest, as one set of arrays with an entry for each node.

Nodes lie in level order across all trees: first every root, then the children of the first split, of the second, and
so on. Which nodes are splits therefore settles the whole shape. There are no links that could dangle or form a cycle,
and each level is one slice, so a pass over any number of trees takes a few array operations a level.

        tree 0      tree 1          node     0  1 | 2  3  4  5 | 6  7
          0           1             splits   y  y | .  y  .  . | .  .
        2   3       4   5           left     2  4 |    6       |
           6 7
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from treecomp.ir.arrays import Array, Ragged, freeze, frozen, require, starts_of
from treecomp.ir.limits import Limit

LEAF = -1


@dataclass(frozen=True, eq=False)
class LinearLeaves:
    """A leaf gives `intercept` plus each coefficient times its feature, added in order.

    If one of its features is missing, it gives the node's plain `value` instead.
    """

    intercept: Array
    features: Ragged
    coefficients: Ragged

    def __post_init__(self) -> None:
        freeze(self, intercept=np.float64)
        same_lengths = np.array_equal(self.features.starts, self.coefficients.starts)
        require(same_lengths and len(self.features) == len(self.intercept), "linear leaves differ in length")
        require(~np.isnan(self.coefficients.values), "a linear leaf's coefficient is not a number")

    def take(self, indices: Array) -> Self:
        return type(self)(self.intercept[indices], self.features.take(indices), self.coefficients.take(indices))


@dataclass(frozen=True, eq=False)
class Nodes:
    """What each node holds, apart from its place in a tree.

    A row goes right when its feature is above `threshold` or, at a `by_category` split, when its code is one of
    `codes`. A row whose feature is missing goes right when `missing_right` is set.
    """

    feature: Array  # LEAF at a leaf
    threshold: Array
    by_category: Array
    codes: Ragged
    missing_right: Array
    value: Array  # (nodes, outputs that one tree adds to)
    cover: Array  # the weight of the training rows that reached the node
    gain: Array
    linear: LinearLeaves | None = None
    # For drawings: the splits that only go on with their parent's, so that together they are one with many branches.
    continues: Array | None = None
    number: Array | None = None  # by which the source library knows a leaf within its tree

    def __post_init__(self) -> None:
        freeze(self, feature=np.int64, threshold=np.float64, by_category=bool, missing_right=bool)
        freeze(self, value=None, cover=np.float64, gain=np.float64)
        flat = [self.feature, self.threshold, self.by_category, self.missing_right, self.cover, self.gain]
        for name, dtype in ("continues", bool), ("number", np.int64):
            if getattr(self, name) is not None:
                freeze(self, **{name: dtype})
                flat.append(getattr(self, name))
        lengths = {len(self.codes), len(self.value), len(self.linear.intercept if self.linear else self.feature)}
        shapes = {array.shape for array in flat} | {(length,) for length in lengths}
        require(len(shapes) == 1 and self.value.ndim == 2, "node arrays differ in length")
        Limit.NODES.check(len(self))

    def __len__(self) -> int:
        return len(self.feature)

    @classmethod
    def joined(cls, parts: Sequence[Nodes]) -> Self:
        """Of nodes that have no linear leaves."""
        names = "feature", "threshold", "by_category", "missing_right", "value", "cover", "gain"
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        if all(part.number is not None for part in parts):
            arrays["number"] = np.concatenate([part.number for part in parts if part.number is not None])
        return cls(**arrays, codes=Ragged.joined([part.codes for part in parts]), linear=None)

    def take(self, indices: Array) -> Self:
        arrays = {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}
        return type(self)(
            **{name: frozen(array[indices]) for name, array in arrays.items()},
            codes=self.codes.take(indices),
            linear=self.linear.take(indices) if self.linear else None,
        )


def level_order(roots: Array, is_split: Array, left: Array, right: Array) -> Array:
    """The nodes that the roots reach, in the order that `Trees` has them."""
    levels = [np.asarray(roots, np.int64)]
    seen = np.zeros(len(is_split), bool)
    reached = 0
    while len(level := levels[-1]):
        require(level.min() >= 0 and level.max() < len(seen), "a child's index is out of range")
        reached += len(level)
        require(reached <= len(seen) and not seen[level].any(), "a tree has a cycle, or a node with two parents")
        Limit.DEPTH.check(len(levels) - 1)
        seen[level] = True
        splits = level[is_split[level]]
        levels.append(np.stack([left[splits], right[splits]], axis=1).ravel())
    require(np.count_nonzero(seen) == reached, "a tree has a node with two parents")
    return np.concatenate(levels)


@dataclass(frozen=True, eq=False)
class Trees:
    nodes: Nodes
    first_output: Array  # per tree: the first of the neighbouring outputs that it adds to

    def __post_init__(self) -> None:
        freeze(self, first_output=np.int64)
        nodes = self.nodes
        n_splits = np.count_nonzero(self.is_split)
        require(len(nodes) == len(self) + 2 * n_splits, "the count of nodes does not fit the count of splits")
        level_sizes = [len(self)]
        n_reached = 0
        while size := level_sizes[-1]:
            Limit.DEPTH.check(len(level_sizes) - 1)
            level_sizes.append(2 * int(np.count_nonzero(self.is_split[n_reached : n_reached + size])))
            n_reached += size
        require(n_reached == len(nodes), "a node is its own ancestor")
        require(~self.is_split | nodes.by_category | ~np.isnan(nodes.threshold), "a threshold is not a number")
        require((nodes.codes.values >= 0) & (nodes.codes.values < 2**31), "a category code is out of range")

    @classmethod
    def linked(cls, nodes: Nodes, roots: Array, left: Array, right: Array, first_output: Array) -> Self:
        """Trees from nodes in any order and each split's children. Nodes that no root reaches are dropped."""
        require(len(roots) == len(first_output), "the count of trees does not fit their outputs")
        return cls(nodes.take(level_order(roots, nodes.feature != LEAF, left, right)), first_output)

    @classmethod
    def joined(cls, parts: Sequence[Trees]) -> Self:
        """Of trees that have no linear leaves."""
        first_nodes = starts_of([len(part.nodes) for part in parts])
        roots = np.concatenate([first + np.arange(len(part)) for first, part in zip(first_nodes, parts, strict=False)])
        left = np.concatenate([first + part.left for first, part in zip(first_nodes, parts, strict=False)])
        first_output = np.concatenate([part.first_output for part in parts])
        return cls.linked(Nodes.joined([part.nodes for part in parts]), roots, left, left + 1, first_output)

    def take(self, trees: Array) -> Self:
        return self.linked(self.nodes, trees, self.left, self.left + 1, self.first_output[trees])

    def __len__(self) -> int:
        return len(self.first_output)

    def with_nodes(self, **changes: object) -> Self:
        """The same shape with other contents."""
        return replace(self, nodes=replace(self.nodes, **changes))  # type: ignore[arg-type]

    @property
    def leaf_width(self) -> int:
        return int(self.nodes.value.shape[1])

    @cached_property
    def is_split(self) -> Array:
        return np.asarray(self.nodes.feature != LEAF)

    @cached_property
    def splits(self) -> Array:
        return np.flatnonzero(self.is_split)

    @cached_property
    def left(self) -> Array:
        """Each split's left child; the right child follows it."""
        return np.asarray(len(self) + 2 * starts_of(self.is_split)[:-1])

    @cached_property
    def levels(self) -> list[tuple[Array, slice]]:
        """For each depth from the roots down: its splits, and the slice that holds their children in pairs."""
        levels, start, stop = [], 0, len(self)
        while start < stop:
            splits = start + np.flatnonzero(self.is_split[start:stop])
            start, stop = stop, stop + 2 * len(splits)
            levels.append((splits, slice(start, stop)))
        return levels

    @cached_property
    def tree(self) -> Array:
        """The tree that each node is in."""
        tree = np.arange(len(self.nodes))
        for splits, children in self.levels:
            tree[children] = tree[splits].repeat(2)
        return tree

    @cached_property
    def depth(self) -> Array:
        counts = [len(self), *(2 * len(splits) for splits, _ in self.levels)]
        return np.repeat(np.arange(len(counts)), counts)

    @cached_property
    def height(self) -> Array:
        """The most splits on a path from each node down to a leaf."""
        height = np.zeros(len(self.nodes), np.int64)
        for splits, children in reversed(self.levels):
            height[splits] = 1 + np.maximum(height[children][::2], height[children][1::2])
        return height

    @cached_property
    def n_leaves(self) -> Array:
        """The count of leaves at or below each node."""
        count = np.ones(len(self.nodes), np.int64)
        for splits, children in reversed(self.levels):
            count[splits] = count[children][::2] + count[children][1::2]
        return count

    @cached_property
    def first_leaf(self) -> Array:
        """The number of each node's leftmost leaf, counting leaves from left to right, tree after tree."""
        first = np.empty(len(self.nodes), np.int64)
        first[: len(self)] = starts_of(self.n_leaves[: len(self)])[:-1]
        for splits, children in self.levels:
            first[children] = first[splits].repeat(2)
            first[children][1::2] += self.n_leaves[children][::2]
        return first

    @cached_property
    def is_symmetric(self) -> Array:
        """Per tree: whether it is full, has three levels or more, and has one test on each."""
        nodes, height = self.nodes, self.height[: len(self)]
        symmetric = (height >= 3) & (self.n_leaves[: len(self)] == 2 ** np.minimum(height, 62))
        splits = self.splits[symmetric[self.tree[self.splits]]]
        a, b = splits[:-1], splits[1:]
        alike = nodes.codes.lengths[a] == nodes.codes.lengths[b]
        codes_a, codes_b = nodes.codes.take(a[alike]), nodes.codes.take(b[alike])
        alike[np.flatnonzero(alike)[codes_a.owners[codes_a.values != codes_b.values]]] = False
        for field in (nodes.feature, nodes.threshold, nodes.by_category, nodes.missing_right):
            alike &= field[a] == field[b]
        symmetric[self.tree[a[~alike & (self.tree[a] == self.tree[b]) & (self.depth[a] == self.depth[b])]]] = False
        return np.asarray(symmetric)

    @cached_property
    def leaves(self) -> Array:
        """The leaf nodes, by their number."""
        nodes = np.flatnonzero(~self.is_split)
        leaves = np.empty_like(nodes)
        leaves[self.first_leaf[nodes]] = nodes
        return leaves
