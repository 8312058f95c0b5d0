"""Chooses how to evaluate a forest."""

import math
from dataclasses import dataclass

import numpy as np

from treecomp.choices import STRATEGIES, StrategyName
from treecomp.errors import InputError
from treecomp.ir import Forest
from treecomp.kernel.builder import Builder
from treecomp.kernel.target import Target
from treecomp.kernel.values import Value
from treecomp.strategies.bitsliced import BitSliced, routing_costs
from treecomp.strategies.blocks import BLOCK_ROWS, Rows
from treecomp.strategies.branches import Branches
from treecomp.strategies.one_by_one import OneByOne
from treecomp.strategies.rulers import Rulers
from treecomp.strategies.walk import Walk

# Nanoseconds, as measured on the benchmark's machine. Only their ratios matter.
_MASK_READ, _MASK_MADE, _BLOCK_A_TREE, _BLOCK_A_RULER, _WALK_STEP = 0.4, 1.0, 10.0, 40.0, 0.8


@dataclass(frozen=True)
class Plan:
    """Blocks of at least `least_rows` are bit-sliced, and smaller ones go to a row strategy."""

    k: Builder
    by_row: OneByOne
    bitsliced: BitSliced | None = None
    least_rows: int = 0

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        if not self.bitsliced or not self.least_rows:
            (self.bitsliced or self.by_row).add_block(rows, margins, scratch)
            return
        with self.k.when(rows.count >= self.least_rows):
            self.bitsliced.add_block(rows, margins, scratch)
        with self.k.otherwise():
            self.by_row.add_block(rows, margins, scratch)


def plan(k: Builder, forest: Forest, strategy: StrategyName) -> Plan:
    if strategy not in STRATEGIES:
        raise InputError(f"there is no strategy {strategy!r}; choose from {', '.join(STRATEGIES)}")
    if strategy == "branches":
        return Plan(k, Branches(k, forest))
    rulers = Rulers.of(forest)
    walk = Walk(k, forest, rulers)
    least_rows = break_even(forest, rulers, k.target) if strategy == "auto" else 0
    if strategy == "walk" or least_rows > BLOCK_ROWS or not len(forest.trees):
        return Plan(k, walk)
    return Plan(k, walk, BitSliced(k, forest, rulers), least_rows)


def break_even(forest: Forest, rulers: Rulers, target: Target) -> int:
    """The fewest rows for which bit-slicing is quicker. It pays for a whole block, and walking pays by the row."""
    trees = forest.trees
    block = (
        _MASK_READ * routing_costs(trees).min(axis=0).sum()
        + _MASK_MADE * len(rulers.cuts.values)
        + _BLOCK_A_TREE * len(trees)
        + _BLOCK_A_RULER * len(rulers)
    )
    if target.vector_bytes < 32:
        block *= 2
    depths = np.minimum(trees.height[: len(trees)], 1.25 * np.log2(trees.n_leaves[: len(trees)]))
    row = _WALK_STEP * ((depths + 1).sum() + np.log2(rulers.cuts.lengths + 1).sum())
    return math.ceil(block / row) if row else 0
