"""Finds the bins of a block of values in one segment, by a binary search with rows in the vector lanes.

A segment's edges are padded with infinities to 2**depth - 1 pivots and stored level by level, so each step is one table
look-up. A NaN fails every `x <= pivot`, and so ends in the last bin, which no number reaches.

A CPU may shuffle many more bytes than floats. Deep searches then compare *keys*, which are integers in the order of the
floats, a byte at a time: a vector holds the same byte of many keys, and the pivots are stored in such *planes* too.
"""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np

from treecomp.ir import Array
from treecomp.ir.arrays import places, starts_of
from treecomp.ir.ordering import Ordering
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.target import Target
from treecomp.kernel.types import I8, INDEX, U8, Number, Pointer, number_of
from treecomp.kernel.values import Constant, Value, select
from treecomp.kernel.vectors import (
    LOOKUP_REACH,
    gather,
    in_order_of_rows,
    is_quicker_to_gather,
    look_up,
    narrow_to_bytes,
    split_into_planes,
)
from treecomp.lowering.arrays import bits_for, round_down
from treecomp.lowering.bins.edges import eytzinger_positions
from treecomp.lowering.bins.row_keys import keys_of
from treecomp.lowering.strategies.sliced.segments import Segments

_MOST_LEVELS = 8
_BINS = Pointer(U8, writable=True)


def define_search(k: Builder, segments: Segments, type: Number) -> Function:
    depths = k.indices("segment_depths", segments.depth)
    tree_starts = starts_of(2**segments.depth)
    pivot_starts = k.indices("pivot_starts", tree_starts)
    search_trees = np.full(tree_starts[-1], np.inf)
    owner = segments.edges.owners
    position_in_tree = eytzinger_positions(segments.edges.lengths, segments.depth[owner])
    search_trees[tree_starts[owner] + position_in_tree] = segments.edges.values
    pivots = round_down(search_trees, type)

    by_planes = np.array([_searches_planes(k.target, type, depth) for depth in range(_MOST_LEVELS + 1)])[segments.depth]
    ways = []  # each a table, the count of its entries for a pivot, and the search
    if not by_planes.all():
        table = k.table("pivots", np.pad(pivots, (0, LOOKUP_REACH)))
        ways.append((table, 1, _define_search_of_floats(k, type, np.unique(segments.depth[~by_planes]).tolist())))
    if by_planes.any():
        table = k.table("pivot_planes", np.pad(_as_planes(pivots, segments.depth), (0, LOOKUP_REACH)))
        ways.append(
            (table, type.size, _define_search_of_planes(k, type, np.unique(segments.depth[by_planes]).tolist()))
        )
    way_numbers = k.indices("segment_ways", by_planes * (len(ways) - 1))

    @k.function(segment=INDEX, x=Pointer(type), n_rows=INDEX, bins=_BINS)
    def search(segment: Value, x: Value, n_rows: Value, bins: Value) -> None:
        """Finds each value's bin in one segment."""
        for number, (table, entries, function) in enumerate(ways):
            with k.when(way_numbers.index(segment).equals(number)):
                k.run(function, table + pivot_starts.index(segment) * entries, depths.index(segment), x, n_rows, bins)

    return search


def _searches_planes(target: Target, type: Number, depth: int) -> bool:
    return U8 in target.lookups and is_quicker_to_gather(target, type, 2**depth // 2)


def _sign_bits(type: Number) -> int:
    """Of each byte. They are flipped, since x86 before AVX-512 compares only signed bytes."""
    return int.from_bytes(b"\x80" * type.size)


def _as_planes(pivots: Array, depths: Array) -> Array:
    """Each level of each tree becomes the lowest byte of each of its keys, then the next byte, and so on."""
    keys = Ordering(pivots.dtype).of(pivots + 0) ^ _sign_bits(number_of(pivots.dtype))  # -0.0 becomes 0.0
    position = places(2**depths)
    level_size = 2 ** (bits_for(position + 1) - 1).clip(0)
    in_level = position % level_size
    level_start = np.arange(len(keys)) - in_level
    planes = np.empty(keys.nbytes, np.uint8)
    for byte, plane in enumerate(keys[:, None].view(np.uint8).T):
        planes[level_start * keys.itemsize + byte * level_size + in_level] = plane
    return planes


def _each_level(k: Builder, depth: Value, depths: list[int]) -> Iterator[int]:
    """Unroll the levels of a search whose `depth` is one of `depths`. One copy of the code serves them all."""
    with ExitStack() as open_blocks:
        for level in range(max(depths)):
            if level in depths:
                open_blocks.enter_context(k.when(depth > level))
            yield level


def _define_search_of_floats(k: Builder, type: Number, depths: list[int]) -> Function:
    vector = k.target.vector(type)
    n_vectors = type.size  # searched side by side: their steps overlap, and their bins fill one vector of bytes
    offsets = range(0, n_vectors * vector.lanes, vector.lanes)

    def gathers(level: int) -> bool:
        return is_quicker_to_gather(k.target, type, 2**level)

    @k.function(pivots=Pointer(type), depth=INDEX, x=Pointer(type), n_rows=INDEX, bins=_BINS)
    def search_floats(pivots: Value, depth: Value, x: Value, n_rows: Value, bins: Value) -> None:
        spilled = k.array("spilled", vector.unsigned, n_vectors) if gathers(max(depths) - 1) else None

        def pivot_at(level: int, node: Value, offset: int) -> Value:
            level_pivots = pivots + 2**level
            if spilled is None or not gathers(level):
                return look_up(k, level_pivots, 2**level, node)
            k.store(spilled + offset, node)  # a gather reads its indices from memory
            return gather(k, level_pivots, spilled + offset, vector.lanes)

        for row in k.loop("row", n_rows, step=offsets.stop):
            values = [k.let("value", (x + row + offset).load(vector)) for offset in offsets]
            # A node is numbered within its level, so below the last level its number is the bin.
            nodes = [k.variable("node", 0, vector.unsigned) for _ in offsets]
            for level in _each_level(k, depth, depths):
                for value, node, offset in zip(values, nodes, offsets, strict=True):
                    pivot = pivot_at(level, node, offset)
                    left = k.let("left", node + node)
                    k.assign(node, select(value <= pivot, left, left + 1))
            k.store(bins + row, narrow_to_bytes(k, nodes))

    return search_floats


def _define_search_of_planes(k: Builder, type: Number, depths: list[int]) -> Function:
    vector = k.target.vector(type)
    byte_vector = k.target.vector(U8)
    signed_bytes = k.target.vector(I8)

    @k.function(pivots=Pointer(U8), depth=INDEX, x=Pointer(type), n_rows=INDEX, bins=_BINS)
    def search_planes(pivots: Value, depth: Value, x: Value, n_rows: Value, bins: Value) -> None:
        def is_above(key_planes: list[Value], level: int, node: Value) -> Value:
            """All ones or all zeros. From the lowest byte up, each decides unless it equals the pivot's."""
            above: Value | None = None
            for byte, key in enumerate(key_planes):
                plane = pivots + (type.size + byte) * 2**level
                pivot = k.let("pivot", look_up(k, plane, 2**level, node).view(signed_bytes))
                is_larger = select(key > pivot, Constant(byte_vector, 0xFF), 0)
                above = k.let("above", is_larger if above is None else select(key.equals(pivot), above, is_larger))
            assert above is not None
            return above

        for row in k.loop("row", n_rows, step=byte_vector.lanes):
            values = [(x + row + i * vector.lanes).load(vector) for i in range(type.size)]
            keys = [k.let("key", keys_of(k, value, if_missing=-1) ^ _sign_bits(type)) for value in values]
            key_planes = [plane.view(signed_bytes) for plane in split_into_planes(k, keys)]
            node = k.variable("node", 0, byte_vector)
            for level in _each_level(k, depth, depths):
                k.assign(node, node + node - is_above(key_planes, level, node))
            k.store(bins + row, in_order_of_rows(k, node, type))

    return search_planes
