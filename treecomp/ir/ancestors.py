"""Finds each split's nearest ancestor of its own kind, such as on the same feature, in a few sorts for any depth."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treecomp.ir.arrays import Array, Ragged
from treecomp.ir.trees import Trees


@dataclass(frozen=True, eq=False)
class Ancestry:
    """Splits are counted by their place in the list that was given."""

    generations: Ragged  # the splits that have no ancestor of their kind, then those that have one, two, ...
    nearest: Array  # means nothing in the first generation, and nor does `on_right`
    on_right: Array  # which side of that ancestor a split is on

    @classmethod
    def of(cls, trees: Trees, splits: Array, kinds: Array) -> Self:
        """A split spans a run of leaf numbers.

        With each kind's runs on a line of their own, they nest like brackets.
        """
        first_leaf = trees.first_leaf[splits]
        opens = kinds * len(trees.nodes) + first_leaf
        order = np.argsort(opens, kind="stable")  # of two that open together, level order has the outer one first
        closes = np.sort(opens + trees.n_leaves[splits])
        position = np.arange(len(splits))
        nesting = position - np.searchsorted(closes, opens[order], side="right")
        by_nesting = Ragged.grouped(position, nesting, 1)
        keys = (nesting * len(splits) + position)[by_nesting.values]
        enclosing = by_nesting.values[np.searchsorted(keys, keys - len(splits)) - 1]
        nearest = np.empty_like(position)
        nearest[order[by_nesting.values]] = order[enclosing]
        on_right = first_leaf >= trees.first_leaf[trees.left[splits[nearest]] + 1]
        return cls(replace(by_nesting, values=order[by_nesting.values]), nearest, on_right)

    @property
    def heirs(self) -> list[Array]:
        """The generations that have an ancestor, in order."""
        return [self.generations[generation] for generation in range(1, len(self.generations))]
