"""Chooses how to evaluate a forest."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Forest
from treecomp.kernel.builder import Builder
from treecomp.kernel.target import Target
from treecomp.kernel.values import Value
from treecomp.strategies.bitsliced import BitSliced
from treecomp.strategies.blocks import BLOCK_ROWS, Rows, RowStrategy
from treecomp.strategies.branches import Branches
from treecomp.strategies.rulers import Rulers
from treecomp.strategies.walk import Walk

StrategyName = Literal["auto", "bitsliced", "walk", "branches"]
STRATEGIES: tuple[StrategyName, ...] = get_args(StrategyName)


@dataclass(frozen=True)
class Plan:
    """Blocks of at least `least_rows` are bit-sliced, and smaller ones go to a row strategy."""

    k: Builder
    by_row: RowStrategy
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
    least_rows = _break_even(forest, rulers, k.target) if strategy == "auto" else 0
    if strategy == "walk" or least_rows > BLOCK_ROWS:
        return Plan(k, walk)
    return Plan(k, walk, BitSliced(k, forest, rulers), least_rows)


def _break_even(forest: Forest, rulers: Rulers, target: Target) -> int:
    return int(np.int64(8))
