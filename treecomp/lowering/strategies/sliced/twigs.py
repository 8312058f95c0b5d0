"""Walks each row from the leaf of the crown that it reached through the twig there, and adds the twig's leaf.

A twig is padded to a full tree and laid out in order, as for a binary search, so a step needs no link:

    position      0   1   2   3   4   5   6   7           position = 8 * the leaf index
    split             C   B   D   A   F   E   G           for half in 4, 2, 1:
    leaf          0   1   2   3   4   5   6   7               position += half * goes_right(split[position + half])

Below a leaf that comes early, all the leaves are copies of it, so the outcome of the tests there does not matter.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treecomp.ir import Array, Ensemble, Trees
from treecomp.ir.arrays import runs, starts_of
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, I8, INDEX, U8, U32, Pointer, Type, number_of
from treecomp.kernel.values import Pack, Value
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.blocks import BLOCK_ROWS, STRIDE
from treecomp.lowering.idioms import add_to, floor_to_multiple
from treecomp.lowering.strategies.sliced.crowns import Cut
from treecomp.lowering.strategies.sliced.slots import BAND_ROWS, SIGN, Slots
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS, NO_LEAF, LeafTables

_GROUP = 8  # rows that go in step
_MOST_PREFETCHED_LINES = 2  # of a twig's splits, and of its leaves
_EDGE_BITS = 8  # a split's word has its edge in these, and above them where its slot starts
_POSITIONS_PER_LINE = CACHE_LINE // U32.size
MOST_SLOTS = 2 ** (U32.bits - _EDGE_BITS) // BAND_ROWS


@dataclass(frozen=True, eq=False)
class TwigLayout:
    starts: Array  # per tree: its first position, which starts a cache line
    # Per position, as nodes of the whole trees:
    split: Array
    leaf: Array


def plan_twigs(trees: Trees, cut: Cut, tables: LeafTables) -> TwigLayout:
    """A tree gets a twig for each leaf index, up to the last that has a leaf."""
    entries = tables.leaves
    used = np.flatnonzero(entries.values != NO_LEAF)
    last_used = used[np.searchsorted(used, entries.starts[1:]) - 1]
    n_twigs = last_used + 1 - entries.starts[:-1]
    sizes = n_twigs << cut.twig_levels
    starts = starts_of(ceil_div(sizes, _POSITIONS_PER_LINE) * _POSITIONS_PER_LINE)

    split, leaf = np.zeros((2, starts[-1]), np.int32)
    left_or_itself = np.where(trees.is_split, trees.left, np.arange(len(trees.nodes))).astype(np.int32)
    for n_levels in np.unique(cut.twig_levels).tolist():
        chosen = np.flatnonzero(cut.twig_levels == n_levels)
        crown_leaves = entries.values[runs(entries.starts[chosen], n_twigs[chosen])]
        nodes = cut.whole_node[crown_leaves, None]  # an index that no row has gets some other twig
        splits = np.zeros((len(nodes), 2**n_levels), np.int32)
        for half in _halves(n_levels):
            splits[:, half :: 2 * half] = nodes
            left = left_or_itself[nodes]
            nodes = np.stack([left, left + trees.is_split[nodes]], axis=2).reshape(len(nodes), -1)
        positions = runs(starts[chosen], sizes[chosen])
        split[positions] = splits.ravel()
        leaf[positions] = nodes.ravel()
    return TwigLayout(starts, split, leaf)


def _halves(n_levels: int) -> list[int]:
    return [2**level for level in reversed(range(n_levels))]


class _TreeTwigs(NamedTuple):
    splits: Value
    values: Value
    positions: Value  # per row: where its twig starts


class TwigAdder:
    """It is used as a `TableAdder` is. It walks one tree late, and meanwhile prefetches the twigs of the next.

    Twigs of no levels are just leaves, and need no `slots`.
    """

    def __init__(self, k: Builder, forest: Ensemble, cut: Cut, tables: LeafTables, slots: Slots | None) -> None:
        trees = forest.trees
        layout = plan_twigs(trees, cut, tables)
        self._k = k
        self._slots = slots
        self._width = trees.leaf_width
        self._has_tall = tables.has_tall
        self._index_region = k.reserve(U8, 2 * BLOCK_ROWS)
        self._position_region = k.reserve(U32, 2 * BLOCK_ROWS)  # trees take turns at its halves

        words = np.empty(0, np.uint32)
        if slots:
            of_node = slots.plan.slot * BAND_ROWS << _EDGE_BITS | slots.plan.edge ^ SIGN
            words = of_node.astype(np.uint32)[layout.split]
        self._splits = k.table("twig_splits", words)
        self._values = k.table("twig_values", trees.nodes.value[layout.leaf])
        self._starts = k.indices("twig_starts", layout.starts)
        self._levels = k.indices("twig_levels", cut.twig_levels)
        self._index_masks = k.indices("index_masks", 2**tables.bits - 1)
        self._margin_offsets = k.indices("tree_outputs", trees.first_output * STRIDE)
        self._types: dict[str, Type] = {
            "n_rows": INDEX,
            "margins": Pointer(number_of(forest.base.dtype), writable=True),
            "scratch": BUFFER,
        }

        @k.function(tree=INDEX, **self._types, returns=None)
        def add_twigs(tree: Value, n_rows: Value, margins: Value, scratch: Value) -> None:
            """Adds the tree before this one, and this one too if it is the last."""
            self._find_positions(tree, n_rows, scratch)
            is_last = tree.equals(len(trees) - 1).to(INDEX)
            for walked in k.loop("walked", tree + is_last, start=tree - (tree > 0).to(INDEX)):
                for n_levels in np.unique(cut.twig_levels).tolist():
                    with k.when(self._levels.index(walked).equals(n_levels)):
                        k.run(self._define_walk(n_levels), walked, tree, n_rows, margins, scratch)

        self._add_twigs = add_twigs

    def indices_of(self, tree: Value, scratch: Value) -> Value:
        """A byte for each row. A tall table's higher bits follow, `BLOCK_ROWS` further on."""
        return self._index_region.within(scratch)

    def add(self, tree: Value, n_rows: Value, margins: Value, scratch: Value) -> None:
        self._k.run(self._add_twigs, tree, n_rows, margins, scratch)

    def _positions_of(self, tree: Value, scratch: Value) -> Value:
        return self._k.let("positions", self._position_region.within(scratch) + (tree & 1) * BLOCK_ROWS)

    def _twigs_of(self, tree: Value, scratch: Value) -> _TreeTwigs:
        k = self._k
        start = k.let("start", self._starts.index(tree))
        splits = k.let("splits", self._splits + start) if self._slots else self._splits
        return _TreeTwigs(
            splits, k.let("values", self._values + start * self._width), self._positions_of(tree, scratch)
        )

    def _find_positions(self, tree: Value, n_rows: Value, scratch: Value) -> None:
        k = self._k
        lanes = k.target.vector(U32).lanes
        indices = k.let("indices", self.indices_of(tree, scratch))
        positions = self._positions_of(tree, scratch)
        n_levels = k.let("n_levels", self._levels[tree].to(U32))
        for row in k.loop("row", floor_to_multiple(n_rows + (_GROUP - 1), _GROUP), step=lanes):
            index = (indices + row).load(U8.times(lanes)).to(U32)
            if self._has_tall:  # of a tree that is not tall, the higher byte is stale
                higher = (indices + BLOCK_ROWS + row).load(U8.times(lanes)).to(U32)
                index = (index | higher << INDEX_BITS) & self._index_masks[tree].to(U32)
            k.store(positions + row, index << n_levels)

    def _define_walk(self, n_levels: int) -> Function:
        k = self._k
        lanes = min(_GROUP, k.target.vector(self._values.element).lanes)

        @k.function(f"walk_twigs_{n_levels}", tree=INDEX, next_tree=INDEX, **self._types, returns=None)
        def walk_twigs(tree: Value, next_tree: Value, n_rows: Value, margins: Value, scratch: Value) -> None:
            twigs = self._twigs_of(tree, scratch)
            upcoming = self._twigs_of(next_tree, scratch)
            sums = k.let("sums", margins + self._margin_offsets.index(tree))
            for row in k.loop("row", n_rows, step=_GROUP):
                for i in range(_GROUP):
                    self._prefetch(upcoming, (upcoming.positions + i).index(row), n_levels)
                positions = [k.let("position", (twigs.positions + i).index(row)) for i in range(_GROUP)]
                if self._slots and n_levels:
                    positions = self._descend(twigs.splits, positions, self._slots.at(scratch, row), n_levels)
                for output in k.loop("output", self._width):
                    leaves = [twigs.values[position * self._width + output] for position in positions]
                    for first in range(0, _GROUP, lanes):
                        in_lanes = Pack(self._values.element.times(lanes), tuple(leaves[first : first + lanes]))
                        add_to(k, sums + (output * STRIDE + row + first), in_lanes)

        return walk_twigs

    def _prefetch(self, twigs: _TreeTwigs, position: Value, n_levels: int) -> None:
        k = self._k
        position = k.let("position", position)
        parts = [(twigs.values, self._width), (twigs.splits, 1)] if self._slots else [(twigs.values, self._width)]
        for table, width in parts:
            offsets = range(0, width << n_levels, CACHE_LINE // table.element.size)
            for offset in offsets[:_MOST_PREFETCHED_LINES]:
                k.prefetch(table + offset + position * width)

    def _descend(self, splits: Value, positions: list[Value], first_bin: Value, n_levels: int) -> list[Value]:
        """Where neighbouring rows end, from where they start."""
        k = self._k
        bins = k.let("bins", first_bin.view(Pointer(I8)))

        def step(position: Value, row: int, half: int) -> Value:
            split = k.let("split", (splits + half)[position])
            bin = (bins + row)[(split >> _EDGE_BITS).to(INDEX)]
            return k.let("position", position + (split.to(I8) < bin).to(INDEX) * half)

        for half in _halves(n_levels):
            positions = [step(position, row, half) for row, position in enumerate(positions)]
        return positions
