"""Keeps a block's bins, as a column of signed bytes for each *slot*, so that a split is one comparison of bytes.

A segment has one slot if some bin can stand in for missing values at all of its splits. Otherwise it has two, in which
they are the lowest and the highest. Each membership table of category sets has a slot too, with its bytes.

Rows lie in *bands* of 64, and a band has a cache line for each slot, so that a few rows take little of the cache.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Trees
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, INDEX, U8, Pointer
from treecomp.kernel.values import Value, coerce, select
from treecomp.lowering.arrays import distinct, group_starts
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.idioms import loop_over_list
from treecomp.lowering.shapes import threshold_splits
from treecomp.lowering.strategies.sliced.fragments import Membership, SetFragments
from treecomp.lowering.strategies.sliced.segments import Segments

SIGN = 0x80  # is flipped in every byte, since x86 before AVX-512 compares only signed ones
BAND_ROWS = CACHE_LINE
_HIGHEST = 0xFF


@dataclass(frozen=True, eq=False)
class SlotPlan:
    """Those of membership tables follow these."""

    # Per slot:
    segment: Array
    stand_in: Array
    # Per node, and 0 unless it is a threshold split. A row goes right if its bin in the slot is above the edge.
    slot: Array
    edge: Array

    def __len__(self) -> int:
        return len(self.segment)


def plan_slots(trees: Trees, binning: Binning, segments: Segments) -> SlotPlan:
    splits = threshold_splits(trees)
    missing_right = trees.nodes.missing_right[splits]
    segment, edge = segments.locate(binning, splits)

    highest_going_left = np.full(len(segments), _HIGHEST)
    np.minimum.at(highest_going_left, segment[~missing_right], edge[~missing_right])
    needs_highest = missing_right & (edge >= highest_going_left[segment])
    slot_of_node, edge_of_node = np.zeros((2, len(trees.nodes)), np.int64)
    slots, slot_of_node[splits] = distinct(segment=segment, is_highest=needs_highest)
    edge_of_node[splits] = edge
    stand_in = np.where(slots.is_highest, _HIGHEST, highest_going_left[slots.segment])
    return SlotPlan(slots.segment, stand_in, slot_of_node, edge_of_node)


class Slots:
    def __init__(self, k: Builder, trees: Trees, binning: Binning, segments: Segments, fragments: SetFragments) -> None:
        self._k = k
        self._segments = segments
        self.plan = plan_slots(trees, binning, segments)
        self.fragments = fragments
        n_slots = len(self.plan) + self.fragments.n_tables
        self._band_bytes = (n_slots | 1) * BAND_ROWS  # an odd count of lines keeps the bands out of one cache set
        self._region = k.reserve(U8, self._band_bytes * (BLOCK_ROWS // BAND_ROWS))
        self.fill = self._define_fill()

    def at(self, scratch: Value, row: Value) -> Value:
        """A row's byte in slot 0."""
        band = row >> (BAND_ROWS.bit_length() - 1)
        return self._region.within(scratch) + (band * self._band_bytes + (row & (BAND_ROWS - 1)))

    def offset(self, row: int) -> int:
        """Of a row's byte in a slot, from that of a row that starts a band."""
        band, row_in_band = divmod(row, BAND_ROWS)
        return band * self._band_bytes + row_in_band

    def _define_fill(self) -> Function:
        k = self._k
        plan = self.plan
        vector = k.target.vector(U8)
        slot_starts = k.indices("slot_starts", group_starts(plan.segment, len(self._segments)))
        stand_ins = k.table("stand_ins", plan.stand_in.astype(np.uint8))
        missing_bins = k.table("missing_bins", self._segments.missing_bin.astype(np.uint8))

        @k.function(segment=INDEX, bins=Pointer(U8), n_rows=INDEX, scratch=BUFFER)
        def fill_slots(segment: Value, bins: Value, n_rows: Value, scratch: Value) -> None:
            """Fills the slots of one segment."""

            def fill(slot: Value, bytes_at: Callable[[Value], Value]) -> None:
                for row in k.loop("row", n_rows, step=vector.lanes):
                    k.store(self.at(scratch, row) + slot * BAND_ROWS, bytes_at(row) ^ SIGN)

            missing_bin = k.let("missing_bin", coerce(missing_bins[segment], vector))
            for slot in loop_over_list(k, "slot", slot_starts, segment):
                stand_in = k.let("stand_in", coerce(stand_ins[slot], vector))

                def with_stand_in(row: Value, stand_in: Value = stand_in) -> Value:
                    bin = k.let("bin", (bins + row).load(vector))
                    return select(bin.equals(missing_bin), stand_in, bin)

                fill(slot, with_stand_in)
            if self.fragments.n_tables:
                membership = Membership(k, self.fragments, self._segments)
                answers = k.array("answers", vector, BLOCK_ROWS // vector.lanes)
                for table in membership.loop_over_tables(segment):
                    membership.look_up(segment, table, bins, n_rows, answers)
                    fill(table + len(plan), lambda row: (answers + row).load(vector))

        return fill_slots
