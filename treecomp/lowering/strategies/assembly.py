"""Builds the strategies of a plan, and hands each block to the one for its size."""

from collections.abc import Sequence
from functools import cached_property

from treecomp.ir import Ensemble
from treecomp.kernel.builder import Builder
from treecomp.kernel.values import Value
from treecomp.lowering.blocks import BLOCK_ROWS, Rows
from treecomp.lowering.strategies.branches import Branches
from treecomp.lowering.strategies.lanes import Lanes, Layout
from treecomp.lowering.strategies.planner import Plan
from treecomp.lowering.strategies.sliced.bits.strategy import BitSliced
from treecomp.lowering.strategies.sliced.bytes.strategy import ByteSliced
from treecomp.lowering.strategies.sliced.shared import Shared
from treecomp.lowering.strategies.walk import Walk

_SLICINGS: dict[str, type[ByteSliced | BitSliced]] = {"bytesliced": ByteSliced, "bitsliced": BitSliced}


class Strategies:
    def __init__(self, k: Builder, forest: Ensemble, plan: Plan) -> None:
        self._k = k
        self._forest = forest
        self._plan = plan
        self._stages: list[tuple[int, ByteSliced | BitSliced]] = []
        if plan.stages:
            assert plan.binning is not None
            shared = Shared(k, forest, plan.binning)
            for stage in plan.stages:
                self._stages.append((stage.least_rows, _SLICINGS[stage.slicing](k, shared, stage.twig_levels)))

    @cached_property
    def by_row(self) -> Branches | Lanes | Walk:
        plan = self._plan.by_row
        if plan is None:
            return Branches(self._k, self._forest)
        if isinstance(plan, Layout):
            return Lanes(self._k, self._forest, plan)
        most_rows = self._plan.stages[0].least_rows - 1 if self._plan.stages else BLOCK_ROWS
        return Walk(self._k, self._forest, plan, most_rows)

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        self._add_by(self._stages, rows, margins, scratch)

    def _add_by(
        self, stages: Sequence[tuple[int, ByteSliced | BitSliced]], rows: Rows, margins: Value, scratch: Value
    ) -> None:
        if not stages:
            self.by_row.add_block(rows, margins, scratch)
            return
        *for_fewer, (least_rows, strategy) = stages
        if not least_rows:
            strategy.add_block(rows, margins, scratch)
            return
        with self._k.when(rows.count >= least_rows):
            strategy.add_block(rows, margins, scratch)
        with self._k.otherwise():
            self._add_by(for_fewer, rows, margins, scratch)
