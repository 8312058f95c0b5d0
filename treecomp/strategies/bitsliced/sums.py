"""Looks up the leaf that each row's byte picks in a window, and adds it to the row's margins."""

import functools

import numpy as np

from treecomp.ir import Forest
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, INDEX, U8, Pointer, number_of
from treecomp.kernel.values import Value
from treecomp.kernel.vectors import LOOKUP_REACH, gather, look_up_by_bytes, lookup_pieces
from treecomp.strategies.bitsliced.windows import NO_LEAF, Windows
from treecomp.strategies.blocks import STRIDE
from treecomp.strategies.leaves import LeafAdder


class Sums:
    def __init__(self, k: Builder, forest: Forest, windows: Windows, features: Region) -> None:
        self._k, self._width, self._features = k, forest.trees.leaf_width, features
        self._margin = number_of(forest.base.dtype)
        self.define = functools.cache(self._define)
        leaves = windows.leaves.values
        self._linear = LeafAdder(k, forest) if forest.trees.nodes.linear else None
        if self._linear:
            self._numbers = k.indices(
                "leaf_numbers", np.where(leaves == NO_LEAF, 0, forest.trees.first_leaf[leaves] + 1)
            )
            return
        # A window's values lie output after output. Those that are looked up by bytes lie byte after byte within that.
        values = np.where((leaves == NO_LEAF)[:, None], self._margin.dtype.type(-0.0), forest.trees.nodes.value[leaves])
        table = np.zeros(values.size + LOOKUP_REACH, values.dtype)
        for bits in np.unique(windows.bits).tolist():
            starts = windows.leaves.starts[:-1][windows.bits == bits, None]
            laid_out = np.ascontiguousarray(values[starts + np.arange(2**bits)].transpose(0, 2, 1))
            if self._by_bytes(bits):
                planes = laid_out[..., None].view(np.uint8).transpose(0, 1, 3, 2)
                laid_out = np.ascontiguousarray(planes).reshape(len(starts), -1).view(values.dtype)
            table[starts * self._width + np.arange(2**bits * self._width)] = laid_out.reshape(len(starts), -1)
        self._values = k.table("window_values", table)
        # Byte planes may spell NaNs, which a literal could not keep, so they have a table of their own type.
        self._planes = k.table("window_planes", table.view(np.uint8))

    def _by_bytes(self, bits: int) -> bool:
        """Whether look-ups beat a scalar load for each row."""
        return lookup_pieces(self._k.target, U8, 2**bits) * self._margin.size <= self._k.target.vector_bytes

    def _define(self, bits: int) -> Function:
        k, entries = self._k, 2**bits
        vector, bytes_ = k.target.vector(self._margin), k.target.vector(U8)
        margin_pointer = Pointer(self._margin, writable=True)

        @k.function(f"sum_{bits}", start=INDEX, picks=Pointer(U8), n_rows=INDEX, margins=margin_pointer, scratch=BUFFER)
        def add(start: Value, picks: Value, n_rows: Value, margins: Value, scratch: Value) -> None:
            if self._linear:
                for row in k.loop("row", n_rows):
                    number = k.let("number", self._numbers.index(start + picks.index(row)))
                    with k.when(number > 0):
                        self._linear.add(
                            number - 1, self._features.within(scratch) + row, STRIDE, margins + row, STRIDE
                        )
                return
            for output in k.loop("output", self._width):
                first = k.let("first", start * self._width + output * entries)
                own = k.let("own", margins + output * STRIDE)
                if self._by_bytes(bits):
                    planes = k.let("planes", self._planes + first * self._margin.size)
                    for row in k.loop("row", n_rows, step=bytes_.lanes):
                        found = look_up_by_bytes(
                            k, planes, entries, k.let("pick", (picks + row).load(bytes_)), self._margin
                        )
                        for i, value in enumerate(found):
                            _add(k, own + row + i * vector.lanes, value)
                else:
                    values = k.let("values", self._values + first)
                    for row in k.loop("row", n_rows, step=16):
                        for i in range(0, 16, vector.lanes):
                            _add(k, own + row + i, gather(values, picks + row + i, vector.lanes))

        return add


def _add(k: Builder, margins: Value, value: Value) -> None:
    k.store(margins, margins.load(value.number) + value)
