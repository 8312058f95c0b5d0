"""Copies the columns that a forest reads out of a block of rows into a *tile*, where each column's values are adjacent.

Row-major input is transposed in squares of 4 by 4 values, so the tile has four columns for each square that holds a
column that is read. They are `STRIDE` apart.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.types import F64
from treecomp.kernel.values import Value
from treecomp.kernel.vectors import transpose
from treecomp.lowering.arrays import first_occurrences
from treecomp.lowering.blocks import STRIDE, Rows
from treecomp.lowering.idioms import floor_to_multiple
from treecomp.lowering.inputs.features import wider

_SIDE = 4  # of a square
_ROWS_AT_ONCE = 16  # four squares below one another, so as to fill whole cache lines


@dataclass(frozen=True, eq=False)
class TilePlan:
    square_starts: Array  # per square: its first column in the caller's rows
    column_of_feature: Array  # in the tile
    # Per distinct column that is read:
    source: Array  # in the caller's rows
    destination: Array  # in the tile


def plan_tile(forest: Ensemble) -> TilePlan:
    source = forest.features.column
    last_start = max(0, forest.columns.count - _SIDE)  # the last square steps back rather than reach past the row
    square_start = np.minimum(source // _SIDE * _SIDE, last_start)
    square_starts, square = np.unique(square_start, return_inverse=True)
    destination = square * _SIDE + (source - square_start)
    once_each = first_occurrences(destination)
    return TilePlan(square_starts, destination, source[once_each], destination[once_each])


class Tile:
    def __init__(self, k: Builder, forest: Ensemble) -> None:
        self._k = k
        self.plan = plan_tile(forest)
        self._has_whole_squares = forest.columns.count >= _SIDE
        self._square_starts = k.indices("square_starts", self.plan.square_starts)
        self._sources = k.indices("used_columns", self.plan.source)
        self._offsets = k.indices("column_offsets", self.plan.destination * STRIDE)

    @cached_property
    def region(self) -> Region:
        """Reserved on first use, since staged rows need no tile."""
        return self._k.reserve(F64, len(self.plan.square_starts) * _SIDE * STRIDE)

    def fill(self, rows: Rows, tile: Value) -> None:
        k = self._k

        @k.function(**Rows.parameters(rows.type), tile=tile.type, returns=None)
        def fill_tile(tile: Value, **layout: Value) -> None:
            """Turns rows into columns."""
            self._copy(Rows(**layout, is_staged=False), tile)

        k.run(fill_tile, *rows.arguments, tile)

    def _copy(self, rows: Rows, tile: Value) -> None:
        """Most rows go by vectors if they are row-major or column-major. The rest go value by value."""
        k = self._k
        lanes = k.target.vector(wider(tile.element, rows.type)).lanes
        n_in_vectors = k.let("n_in_vectors", floor_to_multiple(rows.count, _ROWS_AT_ONCE))
        n_transposed = k.variable("n_transposed", 0)
        if self._has_whole_squares:
            with k.when(rows.column_stride.equals(1)):
                self._transpose(rows, n_in_vectors, tile)
                k.assign(n_transposed, n_in_vectors)
        for used in k.loop("used", len(self.plan.source)):
            source = k.let("source", rows.column(self._sources.index(used)))
            destination = k.let("destination", tile + self._offsets.index(used))
            n_copied = k.variable("n_copied", n_transposed)
            with k.when(rows.row_stride.equals(1)):
                for row in k.loop("row", n_in_vectors, step=lanes):
                    k.store(destination + row, (source + row).load(rows.type.times(lanes)).to(tile.element))
                k.assign(n_copied, n_in_vectors)
            for row in k.loop("row", rows.count, start=n_copied):
                k.store(destination + row, source[row * rows.row_stride].to(tile.element))

    def _transpose(self, rows: Rows, n_rows: Value, tile: Value) -> None:
        k = self._k

        def load_square(corner: Value) -> list[Value]:
            starts = [corner + rows.row_stride * i for i in range(_SIDE)]
            return [k.let("square_row", start.load(rows.type.times(_SIDE)).to(tile.element)) for start in starts]

        for top in k.loop("top", n_rows, step=_ROWS_AT_ONCE):
            for square in k.loop("square", len(self.plan.square_starts)):
                corner = k.variable("corner", rows.first + (top * rows.row_stride + self._square_starts.index(square)))
                destination = k.let("destination", tile + (square * (_SIDE * STRIDE) + top))
                for row in range(0, _ROWS_AT_ONCE, _SIDE):
                    for i, column in enumerate(transpose(k, load_square(corner))):
                        k.store(destination + (i * STRIDE + row), column)
                    if row + _SIDE < _ROWS_AT_ONCE:
                        k.assign(corner, corner + rows.row_stride * _SIDE)
