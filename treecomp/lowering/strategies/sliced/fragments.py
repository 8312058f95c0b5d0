"""Tests a segment's bins against category sets.

A set has a *fragment* in each segment that holds any of its bins, and a row is in the set if it is in any of those. A
*membership table* has a byte for each bin of a segment, whose bits say which of eight fragments have that bin.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Ragged
from treecomp.ir.arrays import places, starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.types import U8
from treecomp.kernel.values import Operand, Value
from treecomp.kernel.vectors import gather, look_up, lookup_pieces
from treecomp.lowering.arrays import ceil_div, distinct, set_bits
from treecomp.lowering.bins.edges import CategorySets
from treecomp.lowering.idioms import loop_over_list
from treecomp.lowering.strategies.sliced.segments import MOST_CODE_BINS, Segments

FRAGMENTS_PER_TABLE = 8  # a bit of a byte for each


@dataclass(frozen=True, eq=False)
class SetFragments:
    """Table t has the eight fragments from number 8 t."""

    of_set: Ragged
    first_table: Array  # per segment; a last entry has the count of tables
    table_starts: Array  # per table: where it starts in `membership`
    membership: Array

    @property
    def n_tables(self) -> int:
        return int(self.first_table[-1])


def plan_fragments(sets: CategorySets, segments: Segments) -> SetFragments:
    # A member is one bin of one set. Bin 0 of a segment is below its first edge, so codes start at bin 1.
    member_set = sets.bins.owners
    segment_in_feature, code_in_segment = np.divmod(sets.bins.values - 1, MOST_CODE_BINS)
    member_segment = segments.starts[sets.binned_feature[member_set]] + segment_in_feature
    member_bin = code_in_segment + 1

    # A set takes missing values in its first fragment, which even an empty set has.
    home_segment = segments.starts[sets.binned_feature]
    has_members = sets.bins.lengths > 0
    home_segment[has_members] = member_segment[sets.bins.starts[:-1][has_members]]
    fragments, fragment = distinct(
        segment=np.concatenate([member_segment, home_segment]),
        category_set=np.concatenate([member_set, np.arange(len(sets))]),
    )
    member_fragment, home_fragment = np.split(fragment, [len(member_set)])

    fragments_per_segment = np.bincount(fragments.segment, minlength=len(segments))
    tables_per_segment = ceil_div(fragments_per_segment, FRAGMENTS_PER_TABLE)
    first_table = starts_of(tables_per_segment)
    table_starts = starts_of(np.repeat(2**segments.depth, tables_per_segment))
    number = first_table[fragments.segment] * FRAGMENTS_PER_TABLE + places(fragments_per_segment)

    # The rows that a short block lacks have any byte for a bin, and the padding keeps those within the array.
    membership = np.zeros(table_starts[-1] + 256, np.uint8)

    def include(fragment: Array, bin: Array) -> None:
        table, bit = np.divmod(number[fragment], FRAGMENTS_PER_TABLE)
        set_bits(membership, word=table_starts[table] + bin, bit=bit)

    include(member_fragment, member_bin)
    include(home_fragment[sets.missing_right], segments.missing_bin[home_segment[sets.missing_right]])
    of_set = Ragged.grouped(number, fragments.category_set, len(sets))
    return SetFragments(of_set, first_table, table_starts, membership)


class Membership:
    def __init__(self, k: Builder, fragments: SetFragments, segments: Segments) -> None:
        self._k = k
        self._membership = k.table("set_membership", fragments.membership)
        self._table_starts = k.indices("membership_starts", fragments.table_starts)
        self._first_tables = k.indices("first_membership_tables", fragments.first_table)
        self._depths = k.indices("segment_depths", segments.depth)
        has_tables = np.diff(fragments.first_table) > 0
        self._used_depths = np.unique(segments.depth[has_tables]).tolist()

    def loop_over_tables(self, segment: Value) -> Iterator[Value]:
        return loop_over_list(self._k, "number", self._first_tables, segment)

    def look_up(self, segment: Value, number: Value, bins: Value, n_rows: Operand, answers: Value) -> None:
        """Write each row's byte of one table."""
        k = self._k
        vector = k.target.vector(U8)
        table = k.let("table", self._membership + self._table_starts.index(number))
        for depth in self._used_depths:
            with k.when(self._depths.index(segment).equals(depth)):
                for row in k.loop("row", n_rows, step=vector.lanes):
                    if lookup_pieces(k.target, U8, 2**depth) > vector.lanes // 2:
                        found = gather(k, table, bins + row, vector.lanes)
                    else:
                        found = look_up(k, table, 2**depth, k.let("bin", (bins + row).load(vector)))
                    k.store(answers + row, found)
