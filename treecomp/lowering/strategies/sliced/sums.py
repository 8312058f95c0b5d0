"""Looks up each row's leaf by its index in a leaf table, and adds it to the row's margins."""

import functools
from collections.abc import Iterator

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import F64, INDEX, U8, Pointer, number_of
from treecomp.kernel.values import Value
from treecomp.kernel.vectors import LOOKUP_REACH, gather, look_up_by_planes, plane_type
from treecomp.lowering.arrays import round_up
from treecomp.lowering.blocks import BLOCK_ROWS, STRIDE
from treecomp.lowering.strategies.sliced.tables import NO_LEAF, LeafTables

_GATHERED_ROWS = 16  # in one iteration of the loop
_CACHED_BYTES = 2**18  # of tables, which need no prefetching
_LINES_AT_ONCE = 8  # that are prefetched


class LeafLookup:
    """Equally long tables with a number for each leaf index, laid out for the target's quickest look-up.

    Where shuffles are quickest, a table is stored in planes: the first byte of every entry, then the second, and so on.
    """

    def __init__(self, k: Builder, name: str, tables: Array) -> None:
        self._k = k
        self._n_entries = tables.shape[-1]
        self._element = number_of(tables.dtype)
        self._plane_type = plane_type(k.target, self._element, self._n_entries)  # None if rows load their entries
        stored = self._plane_type.unsigned if self._plane_type else self._element  # as floats, some would be NaNs
        planes = tables[..., None].view(stored.dtype).swapaxes(-1, -2)
        self._data = k.table(name, np.pad(planes.ravel(), (0, LOOKUP_REACH)))
        self.table_length = self._n_entries * self._element.size // stored.size
        self.rows_at_once = k.target.vector_bytes if self._plane_type else _GATHERED_ROWS

    def loop(self, number: Value, indices: Value, n_rows: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over vectors of rows, giving the first row of each and its rows' entries in table `number`."""
        table = self.table(number)
        for first in self._k.loop("row", n_rows, step=self.rows_at_once):
            for i, entries in enumerate(self.entries(table, indices + first)):
                yield first + i * entries.number.lanes, entries

    def table(self, number: Value) -> Value:
        return self._k.let("table", self._data + number * self.table_length)

    def prefetch_share(self, first_table: Value, n_tables: int, row: Value) -> None:
        """Fetch a few lines of some tables in each iteration of a loop over rows, until all are fetched."""
        if self._data.data.nbytes <= _CACHED_BYTES:
            return
        k = self._k
        per_line = CACHE_LINE // first_table.element.size
        length = n_tables * self.table_length
        share = min(round_up(length, per_line), _LINES_AT_ONCE * per_line)
        start = k.let("start", (row >> (self.rows_at_once.bit_length() - 1)) * share)
        with k.when(start < length):
            for offset in range(0, share, per_line):
                k.prefetch(first_table + offset + start)

    def entries(self, table: Value, indices: Value) -> list[Value]:
        """Those of `rows_at_once` rows, in vectors."""
        k = self._k
        if self._plane_type:
            index = k.let("leaf_index", indices.load(k.target.vector(U8)))
            return look_up_by_planes(k, table.view(Pointer(self._plane_type)), self._n_entries, index, self._element)
        lanes = k.target.vector(self._element).lanes
        return [gather(k, table, indices + row, lanes) for row in range(0, _GATHERED_ROWS, lanes)]


def by_leaf_index(of_nodes: Array, leaves: Array) -> Array:
    """The tables of some number that each node has. `leaves` has a row of nodes for each table."""
    values: Array = of_nodes[leaves]
    values[leaves == NO_LEAF] = -0.0
    return values


class Sums:
    """Adds constant leaves. There is a function for each size of table, and tables are numbered within their size."""

    def __init__(self, k: Builder, forest: Ensemble, tables: LeafTables) -> None:
        self._k = k
        self._forest = forest
        self._tables = tables
        self._sum_function = functools.cache(self._define_sum)
        self._values = functools.cache(self._define_values)
        number_in_size = np.zeros(len(tables.bits), np.int64)
        for bits in np.unique(tables.bits):
            has_size = tables.bits == bits
            number_in_size[has_size] = np.arange(has_size.sum())
        self._numbers = k.indices("table_numbers", number_in_size)

    def add(self, bits: int, count: int, last: Value, indices: Value, n_rows: Value, margins: Value, x: Value) -> None:
        """Add `count` tables, up to the last. `x` holds the block's features, `STRIDE` apart, for linear leaves."""
        self._k.run(
            self._sum_function(bits, count), self._numbers.index(last) - (count - 1), indices, n_rows, margins, x
        )

    def _define_sum(self, bits: int, count: int) -> Function:
        margins = Pointer(number_of(self._forest.base.dtype), writable=True)

        @self._k.function(
            f"sum_{bits}", number=INDEX, indices=Pointer(U8), n_rows=INDEX, margins=margins, x=Pointer(F64)
        )
        def add_leaves(number: Value, indices: Value, n_rows: Value, margins: Value, x: Value) -> None:
            self._write(bits, count, number, indices, n_rows, margins, x)

        return add_leaves

    def _leaves(self, bits: int) -> Array:
        """A row of nodes for each table of this size."""
        of_this_size = np.flatnonzero(self._tables.bits == bits)
        return self._tables.leaves.take(of_this_size).values.reshape(-1, 2**bits)

    def _define_values(self, bits: int) -> LeafLookup:
        values = by_leaf_index(self._forest.trees.nodes.value, self._leaves(bits))
        return LeafLookup(self._k, "leaf_tables", values.swapaxes(1, 2))  # (tables, outputs, leaf indices)

    def _write(
        self, bits: int, count: int, number: Value, indices: Value, n_rows: Value, margins: Value, x: Value
    ) -> None:
        k = self._k
        width = self._forest.trees.leaf_width
        values = self._values(bits)
        vector = k.target.vector(margins.element)
        for output in k.loop("output", width):
            first_table = values.table(number * width + output)
            for row in k.loop("row", n_rows, step=values.rows_at_once):
                sums = k.let("sums", margins + (output * STRIDE + row))
                values.prefetch_share(first_table + count * width * values.table_length, count * width, row)
                offsets = range(0, values.rows_at_once, vector.lanes)
                totals = [(sums + offset).load(vector) for offset in offsets]
                for i in range(count):
                    entries = values.entries(
                        first_table + i * width * values.table_length, indices + row + i * BLOCK_ROWS
                    )
                    totals = [k.let("total", total + entry) for total, entry in zip(totals, entries, strict=True)]
                for offset, total in zip(offsets, totals, strict=True):
                    k.store(sums + offset, total)
