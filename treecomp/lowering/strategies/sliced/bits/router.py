"""The code that carries out a `Routing`: it combines a block's masks into each row's index in a leaf table."""

import functools
from collections.abc import Callable
from operator import xor

import numpy as np

from treecomp.ir import Array
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import INDEX, U8, U64, Pointer
from treecomp.kernel.values import Operand, Value
from treecomp.kernel.vectors import transpose_bits
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.idioms import loop_over_list
from treecomp.lowering.strategies.sliced.bits.masks import MASK_WORDS, MASKS, loop_over_parts
from treecomp.lowering.strategies.sliced.bits.routing import Routing
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS, MASKS_PER_STEP, Form

type MaskAt = Callable[[int], Value]  # loads one part of the mask at a position in a table's list

_TEST = 2  # among a step's masks, that of its split; the others were made just before
_STEPS_AHEAD = 16  # of the one that is taken, is the step whose test's mask is prefetched
_CACHED_BYTES = 2**20  # of masks, which need no prefetching
_RUN_BITS = 5  # a tall table's leaves are taken in runs of 2 to this power
_LONGEST_XOR_CHAIN = 7  # a longer one is split in three, so that the chains overlap


class Router:
    def __init__(self, k: Builder, routing: Routing, n_leaves: Array) -> None:
        self._k = k
        self._vector = k.target.vector(U64)
        self._has_steps = len(routing.steps.values) > 0
        self._steps = k.indices("steps", np.pad(routing.steps.values * MASK_WORDS, ((0, _STEPS_AHEAD), (0, 0))))
        self._prefetches = routing.n_masks * MASK_WORDS * U64.size > _CACHED_BYTES
        self._n_leaves = k.indices("leaf_counts", n_leaves)
        self._step_starts = k.indices("step_starts", routing.steps.starts)
        self._first_results = k.indices("step_results", routing.first_result * MASK_WORDS)
        self._table_masks = k.indices("table_masks", routing.table_masks.values * MASK_WORDS)
        self._mask_starts = k.indices("table_mask_starts", routing.table_masks.starts)

    def take_steps(self, group: Value, masks: Value) -> None:
        if not self._has_steps:
            return
        k = self._k
        result = k.variable("result", masks + self._first_results.index(group))
        for step in loop_over_list(k, "step", self._step_starts, group):
            offsets = [(self._steps + i).index(step * MASKS_PER_STEP) for i in range(MASKS_PER_STEP)]
            sources = [k.let("source", masks + offset) for offset in offsets]
            if self._prefetches:
                upcoming_steps = self._steps + _STEPS_AHEAD * MASKS_PER_STEP
                k.prefetch(masks + (upcoming_steps + _TEST).index(step * MASKS_PER_STEP))
            for word in range(0, MASK_WORDS, self._vector.lanes):
                a, b, c = ((source + word).load(self._vector) for source in sources)
                k.store(result + word, a | (b & c))
            k.assign(result, result + MASK_WORDS)

    def find_indices(self, form: Form, n_bits: int, table: Value, masks: Value, n_rows: Value, indices: Value) -> None:
        """Write each row's leaf index as a byte, and any higher bits as another, `BLOCK_ROWS` further on."""
        self._k.run(self._define_route(form, n_bits), table, masks, n_rows, indices)

    def _define_route(self, form: Form, n_bits: int) -> Function:
        k = self._k
        vector = self._vector
        name = f"route_{form.name.lower()}_{n_bits}"

        @k.function(name, table=INDEX, masks=MASKS, n_rows=INDEX, indices=Pointer(U8, writable=True))
        def route(table: Value, masks: Value, n_rows: Value, indices: Value) -> None:
            offsets = k.let("offsets", self._table_masks + self._mask_starts.index(table))
            for row, word in loop_over_parts(k, n_rows):
                part = k.let("part_masks", masks + word)
                if form is Form.ORDERED and n_bits > INDEX_BITS:
                    bits = _tall_ordered_bits(k, n_bits, self._n_leaves.index(table), part, offsets)
                else:
                    bits = _INDEX_BITS_OF[form](k, n_bits, functools.partial(_load_mask, k, part, offsets))
                for byte, lowest_bit in enumerate(range(0, n_bits, INDEX_BITS)):
                    byte_bits = bits[lowest_bit : lowest_bit + INDEX_BITS]
                    for i, index_bytes in enumerate(transpose_bits(k, byte_bits)):
                        k.store(indices + row + (byte * BLOCK_ROWS + i * vector.size), index_bytes)

        return route


def _load_mask(k: Builder, part: Value, offsets: Value, position: Operand) -> Value:
    return (part + offsets.index(position)).load(k.target.vector(U64))


def _symmetric_bits(k: Builder, n_bits: int, mask_at: MaskAt) -> list[Value]:
    return [k.let("mask", mask_at(level)) for level in range(n_bits)]


def _complete_bits(k: Builder, n_bits: int, mask_at: MaskAt) -> list[Value]:
    bits: list[Value] = []

    def next_bit_below(node: int, depth: int) -> Value:
        """For each row, its bit in the mask that it meets on the next level, if its path goes through `node`."""
        if depth == len(bits):
            return k.let("mask", mask_at(node))
        left = next_bit_below(2 * node, depth + 1)
        right = next_bit_below(2 * node + 1, depth + 1)
        return k.let("mask", left ^ ((left ^ right) & bits[depth]))  # `right` where the bit is 1, else `left`

    for _ in range(n_bits):
        bits.append(next_bit_below(node=1, depth=0))
    return bits


def _ordered_bits(k: Builder, n_bits: int, mask_at: MaskAt) -> list[Value]:
    def parity(masks: list[Value]) -> Value:
        if len(masks) <= _LONGEST_XOR_CHAIN:
            return k.let("parity", functools.reduce(xor, masks))
        return parity([parity(masks[i::3]) for i in range(3)])

    def gray_code_bit(bit: int) -> Value:
        with_so_many_trailing_zeros = range(2**bit, 2**n_bits, 2 ** (bit + 1))
        return parity([mask_at(i) for i in with_so_many_trailing_zeros])

    return [gray_code_bit(bit) for bit in range(n_bits)]


def _tall_ordered_bits(k: Builder, n_bits: int, n_leaves: Value, part: Value, offsets: Value) -> list[Value]:
    """Each run of leaves adds to the low bits as a small tree would. The runs' first masks make the high ones."""
    bits = [k.variable("bit", 0, k.target.vector(U64)) for _ in range(n_bits)]
    for first in k.loop("first", n_leaves, step=2**_RUN_BITS):
        mask_at = functools.partial(_load_mask, k, part, k.let("run", offsets + first))
        for bit, of_run in zip(bits, _ordered_bits(k, _RUN_BITS, mask_at), strict=False):
            k.assign(bit, bit ^ of_run)
    for number, bit in enumerate(bits[_RUN_BITS:], _RUN_BITS):
        for leaf in k.loop("leaf", n_leaves, start=2**number, step=2 ** (number + 1)):
            k.assign(bit, bit ^ _load_mask(k, part, offsets, leaf))
    return list(bits)


_INDEX_BITS_OF = {Form.SYMMETRIC: _symmetric_bits, Form.COMPLETE: _complete_bits, Form.ORDERED: _ordered_bits}
