"""Makes lists of walks that start at the roots, and adds the leaves that they reach."""

import functools

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.program import Function
from treecomp.kernel.types import F64, INDEX, U32, Number, Pointer, number_of
from treecomp.kernel.values import Constant, Operand, Value, smaller
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.bins.row_bins import RowBins
from treecomp.lowering.bins.row_keys import RowKeys
from treecomp.lowering.blocks import STRIDE, Rows
from treecomp.lowering.idioms import floor_to_multiple
from treecomp.lowering.inputs.features import FeatureReader, compared_type
from treecomp.lowering.shapes import category_splits
from treecomp.lowering.strategies.leaves import LeafAdder
from treecomp.lowering.strategies.walk.nodes import NodeTable, Tests, node_positions, tests_as_sets
from treecomp.lowering.strategies.walk.schedule import Schedule, WalkPlan
from treecomp.lowering.strategies.walk.walker import GROUP, MOST_WALKS, WALK_BITS, Walker

_MOST_TILE_BYTES = 2**18  # of its bins, which should stay in the second-level cache
_LEAST_TILE_ROWS = 16  # that are worth the code for tiles
# A lone row adds wide leaves by vectors, which beats a tile if it also has trees enough to fill a list.
_NARROW_LEAF = 2
_FEW_TREES = 32


class Walk:
    def __init__(self, k: Builder, forest: Ensemble, plan: WalkPlan, most_rows: int) -> None:
        """It is given no block of more than `most_rows`."""
        trees = forest.trees
        self._k = k
        self._forest = forest
        self._reader = FeatureReader(k, forest)
        has_sets = len(category_splits(trees)) > 0
        self._bins = RowBins(k, forest, Binning.of(forest), zero_slot=True) if has_sets else RowKeys(k, forest)
        self._padding = k.target.vector(U32).lanes  # keys are found by whole vectors
        position = node_positions(trees, plan.shares)
        self._lists_for = functools.cache(lambda type: _Lists(k, forest, type, self._bins, position, plan.schedule))

        row_bytes = self._bins.n_slots * (self._bins.type.size if isinstance(self._bins, RowBins) else U32.size)
        tile_rows = min(MOST_WALKS, _MOST_TILE_BYTES // row_bytes // GROUP * GROUP)
        gains_by_tiles = trees.leaf_width <= _NARROW_LEAF or len(trees) <= _FEW_TREES
        self._tile_rows = tile_rows if gains_by_tiles and min(tile_rows, most_rows) >= _LEAST_TILE_ROWS else 0

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        """Whole groups of rows go in tiles, if that is quicker, and the others as lone rows."""
        k = self._k
        lists = self._lists(rows.type)
        x_region, bins_region = self._regions
        x = k.let("x", x_region.within(scratch).view(Pointer(lists.x_type, writable=True)))
        bins = k.let("bins", bins_region.within(scratch).view(Pointer(lists.bin_type, writable=True)))
        n_in_tiles: Operand = 0
        if self._tile_rows:
            n_in_tiles = k.let("n_in_tiles", floor_to_multiple(rows.count, GROUP))
            for start in k.loop("start", n_in_tiles, step=self._tile_rows):
                count = k.let("n_in_tile", smaller(n_in_tiles - start, self._tile_rows))
                for row in k.loop("row", count):
                    row_x = x + row * len(self._forest.features)
                    self._reader.read_row(rows.row(start + row), rows.column_stride, row_x)
                self._bins.find(x, bins, count, rows_at_once=GROUP)
                k.run(lists.add_tile, x, bins, count, margins + start)
        for row in k.loop("row", rows.count, start=n_in_tiles):
            self._reader.read_row(rows.row(row), rows.column_stride, x)
            self._bins.find(x, bins)
            k.run(lists.add_row, x, bins, margins + row, STRIDE)

    def add_row(self, row: Value, margins: Value) -> None:
        """Add every tree to the adjacent margins of one dense row, using the stack alone."""
        k = self._k
        lists = self._lists(row.element)
        x = k.array("x", lists.x_type, len(self._forest.features) + self._padding)
        bins = k.array("bins", lists.bin_type, self._bins.n_slots + self._padding)
        self._reader.read_row(row, 1, x)
        self._bins.find(x, bins)
        k.run(lists.add_row, x, bins, margins, 1)

    def _lists(self, row_type: Number) -> _Lists:
        """Float32 rows have keys of 32 bits, which halves the nodes."""
        is_binned = isinstance(self._bins, RowBins)
        return self._lists_for(self._reader.precision if is_binned else compared_type(self._forest, row_type))

    @functools.cached_property
    def _regions(self) -> tuple[Region, Region]:
        """Reserved on first use, since `add_row` needs no scratch. They have room for any type of row."""
        n_rows = max(1, self._tile_rows)
        x_region = self._k.reserve(F64, n_rows * len(self._forest.features) + self._padding)
        return x_region, self._k.reserve(F64, n_rows * self._bins.n_slots + self._padding)


class _Lists:
    """The tables and functions for features of one type."""

    def __init__(
        self, k: Builder, forest: Ensemble, x_type: Number, bins: RowBins | RowKeys, position: Array, schedule: Schedule
    ) -> None:
        trees = forest.trees
        self._k = k
        self._forest = forest
        self.x_type = x_type
        if isinstance(bins, RowBins):
            self.bin_type = bins.type
            self._leaves = LeafAdder(k, forest, shares=True)
            tests = tests_as_sets(k, trees, bins, self._leaves.entries)
        else:
            self.bin_type = x_type.unsigned
            self._leaves = LeafAdder(k, forest, shares=True, entry_bits=x_type.bits)  # in place of a threshold's key
            tests = Tests(bins.tests(self.bin_type), bins.slot_of_node, bins.n_slots)
        self._n_slots = bins.n_slots
        self._nodes = NodeTable(k, trees, position, tests, self._leaves.entries)
        self._walker = Walker(k, self._nodes, schedule, self.bin_type)
        self._roots = k.table(
            "roots",
            np.pad(
                position[self._leaves.order],
                (0, k.target.vector(U32).lanes + GROUP),
                "wrap" if len(trees) else "constant",
            ).astype(np.uint32),
        )
        self._margins_type = Pointer(number_of(forest.base.dtype), writable=True)

    @functools.cached_property
    def add_row(self) -> Function:
        k = self._k
        n_trees = len(self._forest.trees)
        vector = k.target.vector(U32)
        chunk_trees = max(1, ceil_div(n_trees, max(1, ceil_div(n_trees, MOST_WALKS))))

        @k.function(x=Pointer(self.x_type), bins=Pointer(self.bin_type), margins=self._margins_type, stride=INDEX)
        def walk_row(x: Value, bins: Value, margins: Value, stride: Value) -> None:
            """Sends a lone row down a chunk of trees at a time."""
            if not n_trees:
                return
            reached = k.array("reached", vector, ceil_div(chunk_trees + GROUP, vector.lanes))
            for chunk in k.loop("chunk", ceil_div(n_trees, chunk_trees)):
                first = k.let("first", chunk * chunk_trees)
                n_walks = k.let("n_walks", smaller(Constant(INDEX, n_trees) - first, chunk_trees))
                for walk in k.loop("walk", floor_to_multiple(n_walks + (GROUP - 1), GROUP), step=vector.lanes):
                    k.store(reached + walk, (self._roots + (first + walk)).load(vector))
                self._walker.finish(bins, reached, n_walks)

                def entry_at(position: Value, first: Value = first) -> Value:
                    return self._nodes.entry(reached.index(position - first))

                self._leaves.add_in_order(entry_at, x, margins, stride, chunk, chunk_trees)

        return walk_row

    @functools.cached_property
    def add_tile(self) -> Function:
        k = self._k
        n_trees = len(self._forest.trees)
        n_features = len(self._forest.features)
        outputs = k.indices("tree_outputs", self._forest.trees.first_output[self._leaves.order])
        trees_that_fit = k.indices("trees_that_fit", MOST_WALKS // np.arange(MOST_WALKS + 1).clip(1))  # by rows

        @k.function(x=Pointer(self.x_type), bins=Pointer(self.bin_type), n_rows=INDEX, margins=self._margins_type)
        def walk_tile(x: Value, bins: Value, n_rows: Value, margins: Value) -> None:
            """Sends a tile of rows down a few trees at a time."""
            reached = k.array("reached", U32, MOST_WALKS)
            tags = k.array("tags", U32, MOST_WALKS)
            at_once = k.let("at_once", smaller(trees_that_fit.index(n_rows), n_trees))
            for tree in k.loop("tree", at_once):
                for row in k.loop("row", n_rows):
                    walk = k.let("walk", tree * n_rows + row)
                    k.store(tags + walk, ((row * self._n_slots) << WALK_BITS | walk).to(U32))

            first = k.variable("first", 0)
            for _ in k.loop("chunk", n_trees + 1):
                k.leave_loop_if(first >= n_trees)
                count = k.let("count", smaller(Constant(INDEX, n_trees) - first, at_once))
                for tree in k.loop("tree", count):
                    root = k.let("root", self._roots[first + tree])
                    for row in k.loop("row", n_rows):
                        k.store(reached + (tree * n_rows + row), root)
                self._walker.finish(bins, reached, count * n_rows, tags)
                for tree in k.loop("tree", count):
                    tree_margins = k.let("tree_margins", margins + outputs.index(first + tree) * STRIDE)
                    cells = k.let("cells", reached + tree * n_rows)
                    for row in k.loop("row", n_rows):
                        entry = self._nodes.entry(cells.index(row))
                        self._leaves.add(entry, x + row * n_features, tree_margins + row, STRIDE)
                k.assign(first, first + count)

        return walk_tile
