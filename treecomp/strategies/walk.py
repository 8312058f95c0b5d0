"""Walks a table of nodes without branching on the data, several walks at a time so that their loads overlap.

    node += step[node] + (bins[slot[node]] > cut[node])

A leaf has no step and a cut that no bin passes, so a walk that has arrived stays put while the others go on.

A lone row goes down several trees at once. A block goes down one tree at a time, which keeps that tree in the cache,
and a few levels at a time. Rows that have arrived leave the list in between, so none waits for a deeper one.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from treecomp.ir import Forest
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import INDEX, Pointer
from treecomp.kernel.values import Name, Value, select
from treecomp.strategies.blocks import BLOCK_ROWS, STRIDE, Rows
from treecomp.strategies.one_by_one import OneByOne
from treecomp.strategies.row_bins import SetBits
from treecomp.strategies.rulers import Rulers

LANES = 8
_LEVELS_A_PASS = 3
_CACHED_BYTES = 2**20  # a larger table comes from memory for each block, and walks would wait on every step
_MOST_LINES_AHEAD = 32  # for each group of rows


class _Field(IntEnum):
    """A node's entries in the table."""

    SLOT = 0
    CUT = 1  # in a forest with category sets: where the split's answers start among the set bits
    STEP = 2  # from this node's entries to its left child's
    LEAF = 3  # its entry, counted from the tree's lowest


class Walk(OneByOne):
    _ROWS_HELD = BLOCK_ROWS

    def __init__(self, k: Builder, forest: Forest, rulers: Rulers) -> None:
        super().__init__(k, forest, rulers)
        trees, nodes, most = forest.trees, forest.trees.nodes, self._bins.most
        cut = np.where(trees.is_split, rulers.test, most)
        self._sets = None
        if len(rulers.sets.ruler):
            # Thresholds become sets too, as windows on a run of zeros and then ones, so that all steps are alike.
            self._sets = SetBits(k, rulers, leading=np.arange(2 * most + 1) > most)
            by_category = trees.is_split & nodes.by_category
            cut = most - cut
            cut[by_category] = self._sets.starts[rulers.test[by_category]]

        order = np.argsort(trees.tree, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(len(order)) * len(_Field)
        fields = np.zeros((len(nodes), len(_Field)), np.int64)
        fields[:, _Field.SLOT] = self._bins.slot
        fields[:, _Field.CUT] = cut
        fields[trees.splits, _Field.STEP] = place[trees.left[trees.splits]] - place[trees.splits]
        entries, first_entries = self._leaves.entries[trees.first_leaf], np.full(len(trees), len(trees.leaves))
        np.minimum.at(first_entries, trees.tree, entries)
        fields[:, _Field.LEAF] = entries - first_entries[trees.tree]
        self._nodes = k.indices("nodes", fields[order])
        self._is_large = self._nodes.data.nbytes > _CACHED_BYTES

        # Lanes that are left over in the last group walk the last tree again, and are not added.
        padded = np.minimum(np.arange(-(-len(trees) // LANES) * LANES), len(trees) - 1)
        self._roots = k.indices("roots", place[padded])
        self._group_heights = k.indices("group_heights", trees.height[padded].reshape(-1, LANES).max(axis=1))
        self._first_leaves = k.indices("first_leaves", first_entries)
        self._outputs = k.indices("tree_outputs", trees.first_output)
        self._heights = k.indices("heights", trees.height[: len(trees)])
        # Few rows arrive before the depth that a balanced tree with as many leaves has.
        balanced = np.ceil(np.log2(trees.n_leaves[: len(trees)])).astype(np.int64)
        is_balanced = trees.height[: len(trees)] <= balanced + _LEVELS_A_PASS
        self._first_passes = k.indices("first_passes", np.where(is_balanced, trees.height[: len(trees)], balanced))
        self._all_balanced = bool(is_balanced.all())

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        k = self._k
        x, bins = self._held(scratch)
        in_groups = k.let("in_groups", rows.count & -LANES)
        with k.when(in_groups > 0):
            for row in k.loop("row", in_groups):
                first = rows.first + row * rows.row_stride
                k.run(self._reader.read_row(first.element), first, rows.column_stride, x + row * self._n_features)
            self._bins.find(x, bins, in_groups, LANES)
            k.run(self._add_row_groups, x, bins, margins, in_groups)
        self._add_rows(rows, in_groups, margins, x, bins)

    def _write_trees(self, x: Value, bins: Value, margins: Value, stride: Value) -> None:
        k, n_trees = self._k, len(self._forest.trees)
        for group in k.loop("group", -(-n_trees // LANES)):
            first = k.let("first", group * LANES)
            nodes = [k.variable("node", self._roots.index(first + lane)) for lane in range(LANES)]
            for _ in k.loop("level", self._group_heights.index(group)):
                steps = self._step(nodes, [bins] * LANES)
                if not self._all_balanced:
                    k.leave_loop_if(sum(steps[1:], steps[0]).equals(0))
            for lane, node in enumerate(nodes):
                tree = first + lane
                with k.when(tree < n_trees):
                    own = margins + self._outputs.index(tree) * stride if self._forest.n_outputs > 1 else margins
                    self._leaves.add(self._first_leaves.index(tree) + self._field(node, _Field.LEAF), x, own, stride)

    @cached_property
    def _add_row_groups(self) -> Function:
        k, n_bins = self._k, self._bins.count

        @k.function(**self._row_parameters, returns=None, n_rows=INDEX)
        def add_row_groups(x: Value, bins: Value, margins: Value, n_rows: Value) -> None:
            """Sends a block of rows down each tree."""
            reached = k.array("reached", INDEX, BLOCK_ROWS)
            for tree in k.loop("tree", len(self._forest.trees)):
                root, levels = k.let("root", self._roots.index(tree)), k.let("levels", self._first_passes.index(tree))
                for row in k.loop("row", n_rows, step=LANES):
                    if self._is_large:
                        self._fetch_next_tree(tree, row)
                    own_bins = k.let("own_bins", bins + row * n_bins)
                    nodes = [k.variable("node", root) for _ in range(LANES)]
                    for _ in k.loop("level", levels):
                        self._step(nodes, [own_bins + lane * n_bins for lane in range(LANES)])
                    for lane, node in enumerate(nodes):
                        k.store(reached + row + lane, node)
                if not self._all_balanced:
                    with k.when(levels < self._heights.index(tree)):
                        k.run(self._finish_walks, bins, reached, n_rows, self._heights.index(tree))
                first_leaf = k.let("first_leaf", self._first_leaves.index(tree))
                own = k.let("own", margins + self._outputs.index(tree) * STRIDE)
                for row in k.loop("row", n_rows):
                    leaf = first_leaf + self._field(reached[row], _Field.LEAF)
                    self._leaves.add(leaf, x + row * self._n_features, own + row, STRIDE)

        return add_row_groups

    def _fetch_next_tree(self, tree: Value, row: Value) -> None:
        """Each group of rows fetches a share of it, from the top down."""
        k, n_trees, per_line = self._k, len(self._forest.trees), CACHE_LINE // self._nodes.element.size
        n_lines = min(_MOST_LINES_AHEAD, -(-len(self._nodes.data) * LANES // (n_trees * per_line * BLOCK_ROWS)))
        root = self._roots.index(select(tree.equals(n_trees - 1), 0, tree + 1))
        share = k.let("share", self._nodes + (root + row * (n_lines * per_line // LANES)))
        for line in range(n_lines):
            k.prefetch(share + line * per_line)

    @cached_property
    def _finish_walks(self) -> Function:
        k, lanes = self._k, LANES // 2  # each lane needs a second register, for its row

        @k.function(bins=Pointer(self._bins.type), reached=Pointer(INDEX, writable=True), n_rows=INDEX, height=INDEX)
        def finish_walks(bins: Value, reached: Value, n_rows: Value, height: Value) -> None:
            """Moves each row from the node that it has reached to its leaf."""
            walking, n_walking = k.array("walking", INDEX, BLOCK_ROWS + lanes), k.variable("n_walking", n_rows)
            for row in k.loop("row", n_rows):
                k.store(walking + row, row)
            for _ in k.loop("round", height, step=_LEVELS_A_PASS):
                kept = k.variable("kept", 0)
                for i in k.loop("i", n_walking):
                    row = k.let("row", walking[i])
                    k.store(walking + kept, row)
                    k.assign(kept, kept + self._field(reached[row], _Field.STEP).differs(0).to(INDEX))
                k.assign(n_walking, kept)
                k.leave_loop_if(kept.equals(0))
                for lane in range(lanes - 1):  # spare lanes repeat the last row
                    k.store(walking + kept + lane, walking[kept - 1])
                for i in k.loop("i", kept, step=lanes):
                    rows = [k.let("row", walking[i + lane]) for lane in range(lanes)]
                    nodes = [k.variable("node", reached[row]) for row in rows]
                    own_bins = [k.let("own_bins", bins + row * self._bins.count) for row in rows]
                    for _ in range(_LEVELS_A_PASS):
                        self._step(nodes, own_bins)
                    for lane, node in enumerate(nodes):
                        k.store(reached + walking[i + lane], node)

        return finish_walks

    def _step(self, nodes: Sequence[Name], bins: Sequence[Value]) -> list[Value]:
        """Move each lane down a level. The steps that this gives are zero in lanes that were at a leaf."""
        k, steps = self._k, []
        for node, own in zip(nodes, bins, strict=True):
            bin, cut = own.index(self._field(node, _Field.SLOT)), self._field(node, _Field.CUT)
            goes_right = self._sets.bit(cut + bin) if self._sets else (bin > cut).to(INDEX)
            steps.append(k.let("step", self._field(node, _Field.STEP)))
            k.assign(node, node + steps[-1] + goes_right * len(_Field))
        return steps

    def _field(self, node: Value, field: _Field) -> Value:
        return (self._nodes + int(field)).index(node)
