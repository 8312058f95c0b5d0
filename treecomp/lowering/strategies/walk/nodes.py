"""The table that a walk goes through, and its one step:

    node = left[node] + (bins[slot[node]] > test[node])

A node is two words: its test, and its link, which has its left child in the high bits and its slot in the low ones. A
leaf links to itself, and reads a slot that is always 0, so a walk that has arrived stays put while others go on. In
place of a test, a leaf holds its entry among the leaves' values.

If the forest has category sets, every test is a position in a bitset, and the step is:

    node = left[node] + bit[test[node] + bins[slot[node]]]
"""

from typing import NamedTuple

import numpy as np

from treecomp.ir import Array, Trees
from treecomp.ir.arrays import starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.types import INDEX, U64
from treecomp.kernel.values import Name, Value
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.bins.row_bins import RowBins
from treecomp.lowering.bins.set_bits import SetBits
from treecomp.lowering.shapes import category_splits

_TEST, _LINK = 0, 1
_NODE_WORDS = 2
_NODES_PER_LINE = 8  # with words of 32 bits
_LEAST_SLOT_BITS = 8  # a whole byte is read without a mask
_FEW_DESCENDANTS = 4  # which can share their parent's cache line


class Tests(NamedTuple):
    """What each node compares. The last slot is the one that is always 0."""

    of_node: Array
    slot_of_node: Array
    n_slots: int
    sets: SetBits | None = None


def node_positions(trees: Trees, shares: Array) -> Array:
    """Siblings lie side by side, and the likelier one's children come next, so a path stays in few cache lines."""
    n_roots = len(trees)
    n_descendants = 2 * trees.n_leaves - 2
    position = np.empty(len(trees.nodes), np.int64)
    first_descendant = np.empty_like(position)
    position[:n_roots] = starts_of(_room_for(1 + n_descendants[:n_roots]))[:-1] + 1
    first_descendant[:n_roots] = position[:n_roots] + 1
    urgency = np.where(n_descendants <= _FEW_DESCENDANTS, 1, shares)
    for splits, children in trees.levels:
        lefts = slice(children.start, children.stop, 2)
        rights = slice(children.start + 1, children.stop, 2)
        pair = first_descendant[splits]
        position[lefts] = pair
        position[rights] = pair + 1
        right_goes_first = urgency[lefts] < urgency[rights]
        first_descendant[lefts] = pair + 2 + n_descendants[rights] * right_goes_first
        first_descendant[rights] = pair + 2 + n_descendants[lefts] * ~right_goes_first
    return position


def _room_for(n_nodes: Array) -> Array:
    """One more than a tree's nodes puts each left child at an even place, so that no pair is split between lines.

    A large tree takes an odd count of cache lines, or the roots of equal trees would all fall in a few cache sets.
    """
    odd_lines = ceil_div(n_nodes + 1, _NODES_PER_LINE) | 1
    return np.where(n_nodes < 4 * _NODES_PER_LINE, n_nodes + 1, odd_lines * _NODES_PER_LINE)


class NodeTable:
    def __init__(self, k: Builder, trees: Trees, position: Array, tests: Tests, leaf_entries: Array) -> None:
        self._k = k
        self._sets = tests.sets
        self.n_slots = tests.n_slots
        self._zero_slot = tests.n_slots - 1
        self._slot_bits = max(_LEAST_SLOT_BITS, self._zero_slot.bit_length())

        left_position = position.copy()
        left_position[trees.splits] = position[len(trees) :: 2]
        link = left_position << self._slot_bits | np.where(trees.is_split, tests.slot_of_node, self._zero_slot)
        test = tests.of_node.astype(np.uint64)
        test[trees.leaves] = leaf_entries
        fits_32_bits = max(int(link.max(initial=0)), int(test.max(initial=0))) < 2**32
        words = np.zeros((position.max(initial=0) + 1, _NODE_WORDS), np.uint32 if fits_32_bits else np.uint64)
        words[:, _TEST][position] = test
        words[:, _LINK][position] = link
        self._words = k.table("nodes", words)
        self.n_bytes = words.nbytes

    def advance(self, node: Name, bins: Value, prefetches: bool) -> None:
        """Move down a level, unless at a leaf."""
        link = self._k.let("link", self._word(node, _LINK).to(INDEX))
        left_child = self._k.let("left_child", link >> self._slot_bits)
        if prefetches:  # both children, which share a cache line, so that it need not wait for the test
            self._k.prefetch(self._words + left_child * _NODE_WORDS)
        bin = bins[self._slot(link)]
        test = self._word(node, _TEST)
        if self._sets:
            goes_right = self._sets.bit(test.to(INDEX) + bin.to(INDEX))
        else:
            compared = U64 if U64 in (test.type, bin.type) else test.number
            goes_right = (test.to(compared) < bin.to(compared)).to(INDEX)
        self._k.assign(node, left_child + goes_right)

    def is_split(self, node: Value) -> Value:
        return self._slot(self._word(node, _LINK).to(INDEX)).differs(self._zero_slot)

    def entry(self, leaf: Value) -> Value:
        return self._word(leaf, _TEST).to(INDEX)

    def _slot(self, link: Value) -> Value:
        return link & ((1 << self._slot_bits) - 1)

    def _word(self, node: Value, which: int) -> Value:
        return (self._words + which)[node * _NODE_WORDS]


def tests_as_sets(k: Builder, trees: Trees, bins: RowBins, leaf_entries: Array) -> Tests:
    """So that all steps are alike, the bitset opens with a run of zeros and a run of ones.

    A threshold's bits start so far before the ones that only the bins above its edge reach them. A leaf reads bin 0, so
    its entry points at a zero.
    """
    binning = bins.binning
    n_zeros = max(bins.highest_bin, int(leaf_entries.max())) + 1
    sets = SetBits(k, binning, leading=np.arange(n_zeros + bins.highest_bin) >= n_zeros)
    first_bit = n_zeros - 1 - binning.edge
    by_category = category_splits(trees)
    first_bit[by_category] = sets.starts[binning.category_set[by_category]]
    return Tests(first_bit, bins.slot_of_node, bins.n_slots, sets)
