"""The code that takes a row through every step. The package's docstring has a worked example."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecomp.ir import Ensemble
from treecomp.kernel.builder import Builder
from treecomp.kernel.target import Target
from treecomp.kernel.types import U8
from treecomp.kernel.values import Constant, Value, select
from treecomp.kernel.vectors import LOOKUP_REACH, gather, look_up, lookup_pieces
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.bins.row_bins import RowBins
from treecomp.lowering.strategies.lanes.categories import CategoryAnswers
from treecomp.lowering.strategies.lanes.layout import (
    BYTE,
    EDGE,
    FIRST_LEAF,
    LEVELS_PER_LANE,
    N_STEP_FIELDS,
    NEVER,
    PAGE_BYTES,
    Layout,
    byte_table,
    step_table,
)
from treecomp.lowering.strategies.lanes.row_bytes import find_bytes
from treecomp.lowering.strategies.one_by_one import OneByOne


@dataclass(frozen=True)
class _Row:
    """Where the kernel keeps what it knows of the row."""

    category_bins: Value
    bytes: Value  # its bins for threshold splits
    answers: Value | None  # to the category splits of the current group
    leaves: Value  # a byte for each lane


def loads_each_byte(target: Target, n_bytes: int) -> bool:
    """Whether a row has so many bytes that shuffles would take longer to pick them."""
    return lookup_pieces(target, U8, n_bytes) > target.vector_bytes * 3 // 4


class Lanes(OneByOne):
    def __init__(self, k: Builder, forest: Ensemble, layout: Layout) -> None:
        trees = forest.trees
        category_bins = RowBins(k, forest, Binning.of(forest, thresholds=False))
        # A lane finds a leaf's number, so that must be its entry too.
        super().__init__(k, forest, category_bins, shares_leaves=False)
        self._layout = layout
        self._vector = k.target.vector(U8)
        self._steps = k.table("steps", step_table(trees, layout))
        self._step_starts = k.indices("step_starts", layout.lanes.step_starts)
        self._categories = CategoryAnswers(k, trees.nodes, category_bins, layout) if category_bins.n_slots else None

        order = self._leaves.order
        self._low_lanes = k.indices("low_lanes", layout.lanes.low_lane[order])
        self._high_lanes = k.indices("high_lanes", layout.lanes.high_lane[order])
        self._first_leaves = k.indices("first_leaves", trees.first_leaf[order])
        self._has_tall_trees = bool(np.any(layout.lanes.high_lane != layout.lanes.zero_lane))

    def _write_trees(self, x: Value, bins: Value, margins: Value, stride: Value) -> None:
        k = self._k
        vector = self._vector
        lanes = self._layout.lanes
        n_row_bytes = self._layout.row_bytes.count + 2 * LOOKUP_REACH
        row = _Row(
            category_bins=bins,
            bytes=k.array("row_bytes", vector, ceil_div(n_row_bytes, vector.lanes)),
            leaves=k.array("leaves", vector, lanes.zero_lane // vector.lanes + 1),
            answers=self._categories.declare_row_answers() if self._categories else None,
        )
        for byte in k.loop("byte", n_row_bytes, step=vector.lanes):
            k.store(row.bytes + byte, Constant(vector, 0))
        find_bytes(k, self._layout.row_bytes, x, row.bytes)

        if lanes.n_asymmetric_groups:
            for group in k.loop("group", lanes.n_asymmetric_groups):
                self._take_steps(group, row, is_symmetric=False)
        if lanes.n_asymmetric_groups < lanes.n_groups:
            for group in k.loop("group", lanes.n_groups, start=lanes.n_asymmetric_groups):
                self._take_steps(group, row, is_symmetric=True)
        k.store(row.leaves + lanes.zero_lane, 0)

        def leaf_at(position: Value) -> Value:
            leaf = self._first_leaves.index(position) + row.leaves.index(self._low_lanes.index(position))
            if self._has_tall_trees:
                high_byte = row.leaves.index(self._high_lanes.index(position))
                return leaf + (high_byte << LEVELS_PER_LANE)
            return leaf

        self._leaves.add_in_order(leaf_at, x, margins, stride)

    def _take_steps(self, group: Value, row: _Row, is_symmetric: bool) -> None:
        """Find the row's leaf in each lane of a group."""
        k = self._k
        width = self._layout.width
        vector = self._vector
        first_step = k.let("first_step", self._step_starts.index(group))
        stop_step = k.let("stop_step", self._step_starts.index(group + 1))
        if self._categories and row.answers is not None:
            self._categories.gather(row.category_bins, first_step, stop_step, row.answers)

        def by_outcome(step: Value, fields: Value, first_lane: int, if_right: Value, if_left: int) -> Value:
            """In each lane of a vector, one value if the step's split sends the row right, and the other if not."""
            bin = self._tested_bins(row.bytes, step, fields, first_lane)
            outcome = select(bin > self._field(fields, EDGE, first_lane), if_right, if_left)
            if self._categories and row.answers is not None:
                is_in_set = self._categories.goes_right(row.answers, first_step, step, first_lane)
                return select(is_in_set, if_right, outcome)
            return outcome

        leaves = {first_lane: k.variable("leaf", 0, vector) for first_lane in range(0, width, vector.lanes)}
        # What a step gives a row that goes right: the level's bit in a symmetric tree, and otherwise the leaf b.
        mark = k.variable("mark", 1, vector)
        for step in k.loop("step", stop_step, start=first_step):
            fields = k.let("fields", self._steps + step * (N_STEP_FIELDS * width))
            for first_lane, leaf in leaves.items():
                if is_symmetric:
                    k.assign(leaf, leaf | by_outcome(step, fields, first_lane, if_right=mark, if_left=0))
                else:
                    # "Goes right and leaf >= a" is one comparison, once a is NEVER in the lanes that go left.
                    first_leaf = k.let("first_leaf", self._field(fields, FIRST_LEAF, first_lane))
                    least_leaf = by_outcome(step, fields, first_lane, if_right=first_leaf, if_left=NEVER)
                    k.assign(leaf, select(leaf >= least_leaf, mark, leaf))
            k.assign(mark, mark + mark if is_symmetric else mark + 1)
        for first_lane, leaf in leaves.items():
            k.store(row.leaves + group * width + first_lane, leaf)

    def _tested_bins(self, row_bytes: Value, step: Value, fields: Value, first_lane: int) -> Value:
        k = self._k
        n_bytes = max(1, self._layout.row_bytes.count)
        place = step * self._layout.width + first_lane
        if loads_each_byte(k.target, n_bytes):
            return gather(k, row_bytes, k.let("bytes", self._byte_numbers + place), self._vector.lanes)
        byte = k.let("byte", self._field(fields, BYTE, first_lane))
        bins = look_up(k, row_bytes, min(n_bytes, PAGE_BYTES), byte)
        for page, start in enumerate(range(PAGE_BYTES, n_bytes, PAGE_BYTES), 1):
            in_page = look_up(k, row_bytes + start, min(n_bytes - start, PAGE_BYTES), byte)
            bins = k.let("bins", select((self._pages + place).load(self._vector).equals(page), in_page, bins))
        return bins

    @cached_property
    def _byte_numbers(self) -> Value:
        return self._k.table("step_bytes", byte_table(self._forest.trees, self._layout))

    @cached_property
    def _pages(self) -> Value:
        pages = byte_table(self._forest.trees, self._layout) // PAGE_BYTES
        return self._k.table("step_pages", pages.astype(np.uint8))

    def _field(self, fields: Value, field: int, first_lane: int) -> Value:
        return (fields + (field * self._layout.width + first_lane)).load(self._vector)
