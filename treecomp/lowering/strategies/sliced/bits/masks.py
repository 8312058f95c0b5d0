"""The masks of a block: for each distinct test, a bit for each row, which is 1 if the row goes right.

A mask is 512 bits, in as many vectors ("parts") as that takes. Eight vectors of bytes and eight vectors of bits are one
`transpose_bits` apart, so bit b of byte i of a part stands for its row `b * vector_bytes + i`.

Masks lie in one array, and are known by their number in it:

    NO_ROWS, ALL_ROWS | thresholds ... | fragments of category sets ... | results of `routing`'s steps ...

This module plans which mask is which. `threshold_masks` and `set_masks` emit the code that makes them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Trees
from treecomp.kernel.builder import Builder
from treecomp.kernel.types import U64, Pointer
from treecomp.kernel.values import Constant, Value
from treecomp.lowering.arrays import distinct
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.shapes import threshold_splits
from treecomp.lowering.strategies.sliced.fragments import FRAGMENTS_PER_TABLE, SetFragments
from treecomp.lowering.strategies.sliced.segments import Segments

MASK_WORDS = BLOCK_ROWS // U64.bits  # tables point at masks in words, which x86 addressing scales for free
MASKS = Pointer(U64, writable=True)
NO_ROWS, ALL_ROWS, FIRST_THRESHOLD = range(3)


@dataclass(frozen=True, eq=False)
class ThresholdTests:
    """The distinct ones, sorted by segment. A row that is not missing goes right if its bin is at least `least_bin`."""

    segment: Array
    missing_left: Array
    least_bin: Array


@dataclass(frozen=True, eq=False)
class MaskPlan:
    thresholds: ThresholdTests
    of_threshold_split: Array  # per node: its mask, or NO_ROWS if it is no threshold split
    fragments: SetFragments

    @property
    def first_fragment(self) -> int:
        return FIRST_THRESHOLD + len(self.thresholds.segment)

    @property
    def count(self) -> int:
        return self.first_fragment + FRAGMENTS_PER_TABLE * self.fragments.n_tables


def plan_masks(trees: Trees, binning: Binning, segments: Segments, fragments: SetFragments) -> MaskPlan:
    splits = threshold_splits(trees)
    segment, edge = segments.locate(binning, splits)
    tests, test_of_split = distinct(
        segment=segment,
        missing_left=~trees.nodes.missing_right[splits],
        least_bin=edge + 1,
    )
    of_node = np.full(len(trees.nodes), NO_ROWS)
    of_node[splits] = FIRST_THRESHOLD + test_of_split
    return MaskPlan(
        thresholds=ThresholdTests(tests.segment, tests.missing_left, tests.least_bin),
        of_threshold_split=of_node,
        fragments=fragments,
    )


def write_constant_masks(k: Builder, masks: Value) -> None:
    vector = k.target.vector(U64)
    for word in range(0, MASK_WORDS, vector.lanes):
        k.store(masks + (NO_ROWS * MASK_WORDS + word), Constant(vector, 0))
        k.store(masks + (ALL_ROWS * MASK_WORDS + word), ~Constant(vector, 0))


def loop_over_parts(k: Builder, n_rows: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over the parts that hold rows, giving each one's first row and its first word in a mask."""
    rows_per_part = 8 * k.target.vector_bytes
    stop = n_rows if rows_per_part < BLOCK_ROWS else BLOCK_ROWS  # a single part needs no loop
    for row in k.loop("part", stop, step=rows_per_part):
        yield row, k.let("word", row >> 6)
