"""Finds the bins of a block of values in one segment, by a binary search with rows in the vector lanes.

A segment's edges are padded with infinities to 2**depth - 1 pivots and stored level by level, so each step is one table
look-up. A NaN fails every `x <= pivot`, and so ends in the last bin, which no number reaches.

A CPU may shuffle many more bytes than floats. Deep searches then compare *keys*, which are integers in the order of the
floats, a byte at a time: a vector holds the same byte of many keys, and the pivots are stored in such *planes* too.
"""

import numpy as np

from treecomp.ir import Array
from treecomp.ir.arrays import places
from treecomp.ir.ordering import Ordering
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.target import Target
from treecomp.kernel.types import INDEX, U8, Number, Pointer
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
from treecomp.lowering.arrays import round_down
from treecomp.lowering.bins.edges import eytzinger_positions
from treecomp.lowering.bins.row_keys import keys_of
from treecomp.lowering.strategies.sliced.segments import Segments

_BINS = Pointer(U8, writable=True)


def searches_planes(target: Target, type: Number, depth: int) -> bool:
    return U8 in target.lookups and is_quicker_to_gather(target, type, 2 ** (depth - 1))


def define_search(k: Builder, segments: Segments, type: Number) -> Function:
    depths = k.indices("segment_depths", segments.depth)
    number_in_depth = np.empty(len(segments), np.int64)
    number_in_depth[np.argsort(segments.depth, kind="stable")] = places(np.bincount(segments.depth))
    numbers = k.indices("segment_numbers", number_in_depth)

    @k.function(segment=INDEX, x=Pointer(type), n_rows=INDEX, bins=_BINS)
    def search(segment: Value, x: Value, n_rows: Value, bins: Value) -> None:
        """Finds each value's bin in one segment."""
        for depth in np.unique(segments.depth).tolist():
            define = _define_search_of_planes if searches_planes(k.target, type, depth) else _define_search_of_floats
            with k.when(depths.index(segment).equals(depth)):
                k.run(define(k, type, _search_trees(segments, depth, type)), numbers.index(segment), x, n_rows, bins)

    return search


def _search_trees(segments: Segments, depth: int, type: Number) -> Array:
    """A row for each segment of this depth."""
    edges = segments.edges.take(np.flatnonzero(segments.depth == depth))
    trees = np.full((len(edges), 2**depth), np.inf)
    trees[edges.owners, eytzinger_positions(edges.lengths, depth)] = edges.values
    return round_down(trees, type)


def _define_search_of_floats(k: Builder, type: Number, search_trees: Array) -> Function:
    size = search_trees.shape[1]
    depth = size.bit_length() - 1
    all_pivots = k.table("pivots", np.pad(search_trees.ravel(), (0, LOOKUP_REACH)))
    vector = k.target.vector(type)
    n_vectors = type.size  # searched side by side: their steps overlap, and their bins fill one vector of bytes
    offsets = range(0, n_vectors * vector.lanes, vector.lanes)

    def gathers(level: int) -> bool:
        return is_quicker_to_gather(k.target, type, 2**level)

    @k.function(f"search_{depth}", number=INDEX, x=Pointer(type), n_rows=INDEX, bins=_BINS)
    def search_floats(number: Value, x: Value, n_rows: Value, bins: Value) -> None:
        pivots = k.let("pivots", all_pivots + number * size)
        spilled = k.array("spilled", vector.unsigned, n_vectors) if gathers(depth - 1) else None

        def pivot_at(level: int, node: Value, offset: int) -> Value:
            level_pivots = pivots + 2**level
            if spilled is None or not gathers(level):
                return look_up(k, level_pivots, 2**level, node)
            k.store(spilled + offset, node)  # a gather reads its indices from memory
            return gather(k, level_pivots, spilled + offset, vector.lanes)

        for row in k.loop("row", n_rows, step=offsets.stop):
            values = [k.let("value", (x + row + offset).load(vector)) for offset in offsets]
            # A node is numbered within its level, so below the last level its number is the bin.
            nodes: list[Value] = [Constant(vector.unsigned, 0)] * n_vectors
            for level in range(depth):
                for i, offset in enumerate(offsets):
                    pivot = pivot_at(level, nodes[i], offset)
                    left = k.let("left", nodes[i] + nodes[i])
                    nodes[i] = k.let("node", select(values[i] <= pivot, left, left + 1))
            k.store(bins + row, narrow_to_bytes(k, nodes))

    return search_floats


def _define_search_of_planes(k: Builder, type: Number, search_trees: Array) -> Function:
    size = search_trees.shape[1]
    depth = size.bit_length() - 1
    signs = int.from_bytes(b"\x80" * type.size)  # flipped, since x86 before AVX-512 compares only signed bytes
    keys = Ordering(type.dtype).of(search_trees + 0) ^ type.unsigned.dtype.type(signs)
    planes = keys[..., None].view(np.uint8).swapaxes(1, 2)
    all_pivots = k.table("pivot_planes", np.pad(planes.ravel(), (0, LOOKUP_REACH)))
    vector = k.target.vector(type)
    byte_vector = k.target.vector(U8)
    signed_bytes = k.target.vector(Number("i", 8))

    @k.function(f"search_{depth}", number=INDEX, x=Pointer(type), n_rows=INDEX, bins=_BINS)
    def search_planes(number: Value, x: Value, n_rows: Value, bins: Value) -> None:
        first_plane = k.let("first_plane", all_pivots + number * (size * type.size))

        def is_above(key_planes: list[Value], level: int, node: Value) -> Value:
            """All ones or all zeros. From the lowest byte up, each decides unless it equals the pivot's."""
            above: Value | None = None
            for byte, key in enumerate(key_planes):
                pivots = first_plane + (byte * size + 2**level)
                pivot = k.let("pivot", look_up(k, pivots, 2**level, node).view(signed_bytes))
                is_larger = select(key > pivot, Constant(byte_vector, 0xFF), 0)
                above = k.let("above", is_larger if above is None else select(key.equals(pivot), above, is_larger))
            assert above is not None
            return above

        for row in k.loop("row", n_rows, step=byte_vector.lanes):
            values = [(x + row + i * vector.lanes).load(vector) for i in range(type.size)]
            row_keys = [k.let("key", keys_of(k, value, if_missing=-1) ^ signs) for value in values]
            key_planes = [plane.view(signed_bytes) for plane in split_into_planes(k, row_keys)]
            node: Value = Constant(byte_vector, 0)
            for level in range(depth):
                node = k.let("node", node + node - is_above(key_planes, level, node))
            k.store(bins + row, in_order_of_rows(k, node, type))

    return search_planes
