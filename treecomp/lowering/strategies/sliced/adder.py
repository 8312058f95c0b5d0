"""Adds the leaves that a block's leaf indices pick."""

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.ir.arrays import places
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.types import BUFFER, INDEX, U8, Pointer, number_of
from treecomp.kernel.values import Value
from treecomp.kernel.vectors import plane_type
from treecomp.lowering.arrays import distinct
from treecomp.lowering.blocks import BLOCK_ROWS, STRIDE
from treecomp.lowering.strategies.sliced.linear import LinearSums
from treecomp.lowering.strategies.sliced.sums import Sums
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS, LeafTables

_BUNDLE = 4  # tables whose leaves are added in one pass over the margins


def plan_bundles(bits: Array, output: Array, can_bundle: Array) -> tuple[Array, Array]:
    """Per table: its place in its bundle, and how many tables are added once it is routed.

    A *bundle* is `_BUNDLE` neighbouring tables of one size and output, or else a single table.
    """
    starts_run = (np.diff(bits, prepend=-1) != 0) | (np.diff(output, prepend=-1) != 0) | ~can_bundle
    run_lengths = np.diff(np.flatnonzero(starts_run), append=len(bits))
    place_in_run = places(run_lengths)
    is_bundled = place_in_run < np.repeat(run_lengths // _BUNDLE * _BUNDLE, run_lengths)
    place = np.where(is_bundled, place_in_run % _BUNDLE, 0)
    return place, np.where(is_bundled, _BUNDLE * (place == _BUNDLE - 1), 1)


class TableAdder:
    """For each table in turn, a router writes its indices to `indices_of`, and then calls `add`."""

    def __init__(self, k: Builder, forest: Ensemble, tables: LeafTables, x_region: Region) -> None:
        self._k = k
        self._region = k.reserve(U8, _BUNDLE * BLOCK_ROWS)
        output = forest.trees.first_output
        is_linear = forest.trees.nodes.linear is not None
        # Loads are the limit only where each row loads its leaf, so only there do bundles pay.
        element = number_of(forest.base.dtype)
        is_loaded = np.array([plane_type(k.target, element, 2**bits) is None for bits in range(INDEX_BITS + 1)])
        place, n_added = plan_bundles(tables.bits, output, can_bundle=is_loaded[tables.bits] & (not is_linear))
        self._index_offsets = k.indices("index_offsets", place * BLOCK_ROWS)

        sums = LinearSums(k, forest, tables) if is_linear else Sums(k, forest, tables)
        # The code for a table is unrolled, so there is a version for each shape that occurs.
        shapes, shape_of_table = distinct(bits=tables.bits, count=n_added)
        table_shapes = k.indices("table_shapes", shape_of_table)
        margin_offsets = k.indices("table_outputs", output * STRIDE)
        margins_type = Pointer(element, writable=True)

        @k.function(table=INDEX, n_rows=INDEX, margins=margins_type, scratch=BUFFER)
        def add_table(table: Value, n_rows: Value, margins: Value, scratch: Value) -> None:
            """Adds the leaves of the bundle that ends with this table, if one does."""
            indices = k.let("indices", self._region.within(scratch))
            tree_margins = k.let("tree_margins", margins + margin_offsets.index(table))
            for shape, (bits, count) in enumerate(zip(shapes.bits.tolist(), shapes.count.tolist(), strict=True)):
                if not count:
                    continue
                with k.when(table_shapes.index(table).equals(shape)):
                    sums.add(bits, count, table, indices, n_rows, tree_margins, x_region.within(scratch))

        self._add_table = add_table

    def indices_of(self, table: Value, scratch: Value) -> Value:
        """A byte for each row."""
        return self._region.within(scratch) + self._index_offsets.index(table)

    def add(self, table: Value, n_rows: Value, margins: Value, scratch: Value) -> None:
        self._k.run(self._add_table, table, n_rows, margins, scratch)
