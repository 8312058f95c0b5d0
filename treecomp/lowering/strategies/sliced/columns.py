"""Turns a block of rows into bins, one segment at a time, and hands each segment's to whatever makes its tests."""

import functools
from collections.abc import Sequence

from treecomp.ir import Ensemble
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, F64, INDEX, U8, Number, Pointer
from treecomp.kernel.values import Value
from treecomp.lowering.arrays import group_starts
from treecomp.lowering.blocks import BLOCK_ROWS, STRIDE, Rows
from treecomp.lowering.idioms import loop_over_list
from treecomp.lowering.inputs.features import FeatureReader, compared_type
from treecomp.lowering.strategies.sliced.prefetch import next_block, prefetch_share
from treecomp.lowering.strategies.sliced.search import define_search
from treecomp.lowering.strategies.sliced.segments import Segments
from treecomp.lowering.strategies.sliced.tile import Tile


class Columns:
    def __init__(self, k: Builder, forest: Ensemble, segments: Segments) -> None:
        self._k = k
        self._forest = forest
        self._segments = segments
        self._reader = FeatureReader(k, forest)
        self._tile = Tile(k, forest)
        self._bins_region = k.reserve(U8, BLOCK_ROWS)
        # Only linear leaves read features after binning; otherwise each feature takes the place of the one before.
        self._x_stride = STRIDE if forest.trees.nodes.linear else 0
        self.x_region = k.reserve(F64, STRIDE + len(forest.features) * self._x_stride)
        self._search = functools.cache(lambda type: define_search(k, segments, type))
        self._bin_columns = functools.cache(self._define_bin_columns)

    def bin(self, rows: Rows, scratch: Value, users: Sequence[Function]) -> None:
        """Each of `users` is run on every segment. It takes the segment, its bins, the count of rows and `scratch`."""
        k = self._k
        if rows.is_staged:
            columns = rows.first
            bin_columns = self._bin_columns(tuple(users), rows.type, None)
        else:
            type = compared_type(self._forest, rows.type)
            columns = k.let("tile", self._tile.region.within(scratch).view(Pointer(type, writable=True)))
            self._tile.fill(rows, columns)
            bin_columns = self._bin_columns(tuple(users), type, rows.type)
        upcoming = next_block(self._forest, rows)
        k.run(bin_columns, columns, rows.count, scratch, upcoming.start, upcoming.step)

    def _define_bin_columns(self, users: tuple[Function, ...], type: Number, row_type: Number | None) -> Function:
        """The columns are the tile, made from rows of `row_type`; or with no `row_type`, the staged columns."""
        k = self._k
        forest = self._forest
        vector = k.target.vector(type)
        column_of_feature = self._tile.plan.column_of_feature if row_type else forest.features.column
        column_offsets = k.indices("feature_offsets", column_of_feature * STRIDE)
        segment_starts = k.indices("segment_starts", group_starts(self._segments.feature, len(forest.features)))

        @k.function(columns=Pointer(type), n_rows=INDEX, scratch=BUFFER, next_rows=Pointer(U8), step=INDEX)
        def bin_columns(columns: Value, n_rows: Value, scratch: Value, next_rows: Value, step: Value) -> None:
            """Finds the bins, feature by feature, and uses them."""
            bins = k.let("bins", self._bins_region.within(scratch))
            all_x = self.x_region.within(scratch).view(Pointer(type, writable=True))
            cursor = k.variable("cursor", next_rows)
            for feature in k.loop("feature", len(forest.features)):
                column = k.let("column", columns + column_offsets.index(feature))
                x = k.let("x", all_x + feature * self._x_stride)
                for row in k.loop("row", n_rows, step=vector.lanes):
                    if row_type:
                        prefetch_share(k, forest, row_type, vector.lanes, cursor, step)
                    k.store(x + row, self._reader.apply_rules((column + row).load(vector), feature))
                for segment in loop_over_list(k, "segment", segment_starts, feature):
                    k.run(self._search(type), segment, x, n_rows, bins)
                    for user in users:
                        k.run(user, segment, bins, n_rows, scratch)

        return bin_columns
