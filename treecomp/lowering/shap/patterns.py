"""A symmetric tree has one test on each level, so all the rows that reach a leaf have the same SHAP values.

A *pattern* is a made-up row that goes to one leaf: bit d of its number is its way at depth d. A call with more rows
than such a tree has leaves explains each pattern once, and the real rows then look their values up.
"""

import numpy as np

from treecomp.ir import Array, Trees
from treecomp.ir.arrays import starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.types import INDEX, Pointer
from treecomp.kernel.values import Constant, Value, coerce, select
from treecomp.kernel.vectors import LOOKUP_REACH, gather, is_quicker_to_gather, look_up
from treecomp.lowering.blocks import STRIDE
from treecomp.lowering.idioms import add_to, loop_over_list, or_into
from treecomp.lowering.shap.block_bins import BlockBins, ColumnTest
from treecomp.lowering.shap.descent import Descent, Task
from treecomp.lowering.shap.paths import Paths
from treecomp.lowering.shap.tables import PathTables
from treecomp.lowering.shapes import leaf_counts, tree_heights

_TALLEST = 10  # the work for a tree grows as the square of its leaves, and cannot be interrupted


def pattern_counts(trees: Trees) -> Array:
    """Per tree: its count of leaves if its values may be looked up, and otherwise 0."""
    return np.where(trees.is_symmetric & (tree_heights(trees) <= _TALLEST), leaf_counts(trees), 0)


class Patterns:
    """A tree's values lie in scratch as (leaf columns, players, stride), where the stride holds all its patterns."""

    def __init__(self, k: Builder, trees: Trees, paths: Paths, tables: PathTables, bins: BlockBins) -> None:
        self._k = k
        self._tables = tables
        self._bins = bins
        self._n_trees = len(trees)
        self._vector = k.target.vector(tables.type)
        counts = pattern_counts(trees)
        has_patterns = counts > 0
        strides = np.where(has_patterns, np.maximum(counts, self._vector.lanes), 0)
        value_starts = starts_of(strides * paths.tree_players.lengths * tables.leaf_width)
        self._longest_stride = int(strides.max())
        self._strides = k.indices("pattern_strides", strides)
        self._value_starts = k.indices("pattern_starts", value_starts)
        self._heights = k.indices("heights", np.where(has_patterns, tree_heights(trees), 0))
        self._value_region = k.reserve(tables.type, int(value_starts[-1]) + self._longest_stride + LOOKUP_REACH)
        # First for the ways of a tree's patterns, and later for the pattern of each row of a block.
        self._way_region = k.reserve(bins.type, max(_TALLEST * self._longest_stride, STRIDE))

    def are_used(self, tree: Value, n_rows_in_call: Value) -> Value:
        stride = self._strides.index(tree)
        return (stride > 0) & (stride < n_rows_in_call)

    def explain_all(self, descent: Descent, n_rows_in_call: Value, scratch: Value) -> None:
        k = self._k
        ways = k.let("ways", self._way_region.within(scratch))
        for tree in k.loop("tree", self._n_trees):
            with k.when(self.are_used(tree, n_rows_in_call)):
                stride = k.let("stride", self._strides.index(tree))
                for level in k.loop("level", self._heights.index(tree)):
                    for pattern in k.loop("pattern", stride):
                        way = (pattern >> level) & 1
                        k.store(ways + (level * stride + pattern), way.to(self._bins.type))
                start = self._value_starts.index(tree)
                for entry in k.loop("entry", self._value_starts.index(tree + 1), start=start, step=self._vector.lanes):
                    k.store(self._value_region.within(scratch) + entry, Constant(self._vector, 0.0))
                for leaf_column in k.loop("leaf_column", self._tables.leaf_width):
                    totals = self._values_of(tree, leaf_column, scratch)
                    descent.run(Task(tree, leaf_column, stride, scratch, bins=ways, totals=totals), n_rows=stride)

    def add(self, tree: Value, leaf_column: Value, n_rows: Value, totals: Value, scratch: Value) -> None:
        """Add the values of each row's pattern to the players' totals."""
        k = self._k
        tables = self._tables
        patterns = self._find_patterns(tree, n_rows, scratch)
        values = k.variable("values", self._values_of(tree, leaf_column, scratch))
        for player in loop_over_list(k, "player", tables.player_starts, tree):
            player_totals = k.let("player_totals", totals + tables.tree_players.index(player) * STRIDE)
            for row in k.loop("row", n_rows, step=self._vector.lanes):
                add_to(k, player_totals + row, self._look_up(values, patterns + row))
            k.assign(values, values + self._strides.index(tree))

    def _look_up(self, values: Value, patterns: Value) -> Value:
        k = self._k
        if self._vector.lanes == 1:
            return values[patterns.index(0)]
        if is_quicker_to_gather(k.target, self._tables.type, self._longest_stride):
            return gather(self._k, values, patterns, self._vector.lanes)
        indices = k.let("pattern", patterns.load(k.target.vector(self._bins.type).unsigned))
        return look_up(k, values, self._longest_stride, indices)

    def _find_patterns(self, tree: Value, n_rows: Value, scratch: Value) -> Value:
        k = self._k
        type = self._bins.type
        vector = k.target.vector(type)
        patterns = k.let("patterns", self._way_region.within(scratch))
        for row in k.loop("row", n_rows, step=vector.lanes):
            k.store(patterns + row, Constant(vector, 0))
        for level in k.loop("level", self._heights.index(tree)):
            split = self._tables.split_starts.index(tree) + level  # in preorder, the leftmost splits come first
            test = ColumnTest(k.variable("column", patterns, Pointer(type)), k.variable("edge", 0))
            self._bins.find_test(split, self._bins.region.within(scratch), n_rows, scratch, test)
            edges = k.let("edges", coerce(test.edge.to(type), vector))
            level_bit = k.let("level_bit", coerce((Constant(INDEX, 1) << level).to(type), vector))
            for row in k.loop("row", n_rows, step=vector.lanes):
                goes_right = (test.column + row).load(vector) > edges
                or_into(k, patterns + row, select(goes_right, level_bit, 0))
        return patterns

    def _values_of(self, tree: Value, leaf_column: Value, scratch: Value) -> Value:
        offset_in_tree = leaf_column * self._tables.n_players(tree) * self._strides.index(tree)
        return self._value_region.within(scratch) + (self._value_starts.index(tree) + offset_in_tree)
