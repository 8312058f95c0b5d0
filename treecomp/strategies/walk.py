"""Walks a table of nodes without branching on the data, several walks at a time so that their loads overlap.

    node += step[node] + (bins[slot[node]] > cut[node])

A leaf has no step and a cut that no bin passes, so a walk that has arrived stays put while the others finish.
A block sends several rows down one tree, which keeps the tree in the cache; a lone row goes down several trees.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from treecomp.ir import Forest
from treecomp.ir.arrays import starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import I32, INDEX
from treecomp.kernel.values import Value
from treecomp.strategies.blocks import BLOCK_ROWS, STRIDE, Rows
from treecomp.strategies.one_by_one import OneByOne
from treecomp.strategies.row_bins import SetBits, bin_slot
from treecomp.strategies.rulers import Rulers

LANES = 8


class _Field(IntEnum):
    """A node's entries in the table."""

    SLOT = 0
    CUT = 1  # in a forest with category sets: where the split's answers start among the set bits
    STEP = 2  # from this node's entries to its left child's
    LEAF = 3  # counted within the tree


class Walk(OneByOne):
    def __init__(self, k: Builder, forest: Forest, rulers: Rulers) -> None:
        super().__init__(k, forest, rulers)
        trees, nodes = forest.trees, forest.trees.nodes
        n_bins = rulers.cuts.lengths.max(initial=0) + 2
        cut = np.where(trees.is_split, rulers.test, n_bins - 1)
        self._sets = None
        if len(rulers.sets.ruler):
            # Thresholds become sets too, as windows on a run of zeros and then ones, so that all steps are alike.
            self._sets = SetBits(k, rulers, leading=np.arange(2 * n_bins) >= n_bins)
            by_category = trees.is_split & nodes.by_category
            cut = n_bins - 1 - cut
            cut[by_category] = self._sets.starts[rulers.test[by_category]]

        order = np.argsort(trees.tree, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) * len(_Field)
        fields = np.zeros((len(nodes), len(_Field)), np.int64)
        fields[:, _Field.SLOT] = bin_slot(rulers.ruler, nodes.missing_right | nodes.by_category) * trees.is_split
        fields[:, _Field.CUT] = cut
        fields[trees.splits, _Field.STEP] = place[trees.left[trees.splits]] - place[trees.splits]
        fields[:, _Field.LEAF] = trees.first_leaf - trees.first_leaf[trees.tree]
        self._nodes = k.indices("nodes", fields[order])

        # Lanes that are left over in the last group walk the last tree again, and are not added.
        padded = np.minimum(np.arange(-(-len(trees) // LANES) * LANES), len(trees) - 1)
        self._roots = k.indices("roots", place[padded])
        self._heights = k.indices("heights", trees.height[: len(trees)])
        self._group_heights = k.indices("group_heights", trees.height[padded].reshape(-1, LANES).max(axis=1))
        self._first_leaves = k.indices("first_leaves", starts_of(trees.n_leaves[: len(trees)]))
        self._outputs = k.indices("tree_outputs", trees.first_output)
        self._lopsided = bool(
            np.any(2.0 ** np.minimum(trees.height[: len(trees)], 64) > 16 * trees.n_leaves[: len(trees)])
        )

        self._x_stride = self._n_features if nodes.linear else 0  # only linear leaves read features after binning
        self._x = k.reserve(self._reader.precision, self._n_features + BLOCK_ROWS * self._x_stride)
        self._bins = k.reserve(I32, BLOCK_ROWS * self._n_bins)

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        k = self._k
        x, bins = k.let("x", self._x.within(scratch)), k.let("bins", self._bins.within(scratch))
        for row in k.loop("row", rows.count):
            first = rows.first + row * rows.row_stride
            self._read(first, rows.column_stride, x + row * self._x_stride, bins + row * self._n_bins)
        in_groups = k.let("in_groups", rows.count & -LANES)
        with k.when(in_groups > 0):
            k.run(self._add_row_groups, x, bins, margins, in_groups)
        for row in k.loop("row", rows.count, start=in_groups):
            k.run(self._add_trees, x + row * self._x_stride, bins + row * self._n_bins, margins + row, STRIDE)

    @cached_property
    def _add_row_groups(self) -> Function:
        k = self._k

        @k.function(**self._row_parameters, n_rows=INDEX)
        def add_row_groups(x: Value, bins: Value, margins: Value, n_rows: Value) -> None:
            """Sends several rows at a time down each tree."""
            for tree in k.loop("tree", len(self._forest.trees)):
                root, height = k.let("root", self._roots.index(tree)), k.let("height", self._heights.index(tree))
                first_leaf = k.let("first_leaf", self._first_leaves.index(tree))
                own = k.let("own", margins + self._outputs.index(tree) * STRIDE)
                for row in k.loop("row", n_rows, step=LANES):
                    row_bins = k.let("row_bins", bins + row * self._n_bins)
                    lanes = [(root, row_bins + lane * self._n_bins) for lane in range(LANES)]
                    for lane, leaf in enumerate(self._descend(lanes, height)):
                        row_x = x + (row + lane) * self._x_stride
                        self._leaves.add(first_leaf + leaf, row_x, 1, own + (row + lane), STRIDE)

        return add_row_groups

    @cached_property
    def _add_trees(self) -> Function:
        k, n_trees = self._k, len(self._forest.trees)

        @k.function(**self._add_trees_parameters)
        def add_trees(x: Value, bins: Value, margins: Value, stride: Value) -> None:
            """Sends one row down several trees at a time."""
            for group in k.loop("group", -(-n_trees // LANES)):
                first = k.let("first", group * LANES)
                lanes = [(self._roots.index(first + lane), bins) for lane in range(LANES)]
                for lane, leaf in enumerate(self._descend(lanes, self._group_heights.index(group))):
                    tree = first + lane
                    with k.when(tree < n_trees):
                        own = margins + self._outputs.index(tree) * stride if self._forest.n_outputs > 1 else margins
                        self._leaves.add(self._first_leaves.index(tree) + leaf, x, 1, own, stride)

        return add_trees

    def _descend(self, lanes: Sequence[tuple[Value, Value]], height: Value) -> list[Value]:
        """The leaf that each lane reaches, given its root and its row's bins."""
        k = self._k
        nodes = [k.variable("node", root) for root, _ in lanes]
        for _ in k.loop("level", height):
            moved = k.variable("moved", 0) if self._lopsided else None
            for node, (_, bins) in zip(nodes, lanes, strict=True):
                bin, cut = bins.index(self._field(node, _Field.SLOT)), self._field(node, _Field.CUT)
                goes_right = self._sets.bit(cut + bin) if self._sets else (bin > cut).to(INDEX)
                step = k.let("step", self._field(node, _Field.STEP))
                k.assign(node, node + step + goes_right * len(_Field))
                if moved is not None:
                    k.assign(moved, moved | step)
            if moved is not None:
                k.leave_loop_if(moved.equals(0))
        return [self._field(node, _Field.LEAF) for node in nodes]

    def _field(self, node: Value, field: _Field) -> Value:
        return (self._nodes + int(field)).index(node)
