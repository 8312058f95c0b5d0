"""Vector idioms, written once in the kernel's few operations."""

import functools
import math
from collections.abc import Sequence
from itertools import batched
from operator import or_

import numpy as np

from treecomp.kernel.builder import Builder
from treecomp.kernel.target import Target
from treecomp.kernel.types import F32, U8, U32, U64, Number, Pointer
from treecomp.kernel.values import Constant, Lookup, Pack, Value, coerce, select, shuffle

# A `Lookup` may read this far from the start of a smaller table, so tables end in as many bytes of padding.
LOOKUP_REACH = 64
# x86 interleaves bytes quickly only within each 16 bytes of a vector.
_SEGMENT = 16
# Costs, in shuffles.
_COST_OF_LOAD = 1.5  # one lane of a gather
_COST_OF_LOOKUP = 1
_COST_OF_JOIN = 1.5  # the test and the select that choose between two pieces of a table
_MOST_PIECES = 4  # past this many look-ups and selects, loading lane by lane is quicker
# The rounds of an 8 by 8 bit transpose: how far bits move, and a mask of those that the others change places with.
_BIT_SWAPS = ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F))


def lookup_pieces(target: Target, element: Number, entries: int) -> int:
    """How many `Lookup`s, or single entries where the target has none, cover a table."""
    return math.ceil(entries / max(_lookup_sizes(target, element)))


def is_quicker_to_gather(target: Target, element: Number, entries: int) -> bool:
    return lookup_pieces(target, element, entries) > _MOST_PIECES


def look_up(k: Builder, table: Value, entries: int, indices: Value) -> Value:
    """`table[indices]` in each lane, without touching memory lane by lane."""
    type = table.element.times(indices.number.lanes)
    if entries == 1:
        return coerce(table[0], type)
    sizes = _lookup_sizes(k.target, table.element)
    piece_size = max(sizes)
    if entries <= piece_size:
        smallest_fit = min(size for size in sizes if size >= entries)
        return Lookup(type, table, smallest_fit, indices)

    # Look in every piece with the low bits of the index. Each higher bit then chooses between pairs of the results.
    within_piece = indices & (piece_size - 1)
    found = [look_up(k, table + start, piece_size, within_piece) for start in range(0, entries, piece_size)]
    bit = piece_size
    while len(found) > 1:
        in_first = (indices & bit).equals(0)
        pairs = batched(found, 2, strict=False)
        found = [k.let("entry", select(in_first, *pair)) if len(pair) == 2 else pair[0] for pair in pairs]
        bit *= 2
    return found[0]


def gather(k: Builder, table: Value, indices: Value, lanes: int) -> Value:
    """`table[indices[i]]` in lane i, by scalar loads, which beat the gather instruction on many CPUs."""
    if indices.element != U8 or lanes % U32.size:
        return Pack(table.element.times(lanes), tuple(table[indices.index(lane)] for lane in range(lanes)))
    # Loads are the limit, so bytes are read four at a time.
    words = [k.let("indices", indices.view(Pointer(U32)).index(word)) for word in range(lanes // U32.size)]
    offsets = [(word >> shift if shift else word) & 0xFF for word in words for shift in range(0, U32.bits, 8)]
    return Pack(table.element.times(lanes), tuple(table[offset] for offset in offsets))


def narrow_to_bytes(k: Builder, vectors: Sequence[Value]) -> Value:
    """The lanes of all the vectors, which are below 256 and as many as a vector has bytes, in order."""
    shifted = [vector << (8 * byte) for byte, vector in enumerate(vectors)]
    merged = k.let("bytes", functools.reduce(or_, shifted).view(k.target.vector(U8)))
    by_lane_then_vector = np.arange(merged.number.lanes).reshape(-1, len(vectors))
    return shuffle(merged, merged, by_lane_then_vector.T.ravel().tolist())


def transpose_bits(k: Builder, vectors: Sequence[Value]) -> list[Value]:
    """Bit b of each byte of vector v becomes bit v of that byte of vector b. Absent vectors, up to 8, are zero.

    Each round exchanges blocks of bits between pairs of vectors, by a delta swap.
    """
    words = k.target.vector(U64)
    rows = [vector.view(words) for vector in vectors]
    rows += [Constant(words, 0)] * (8 - len(vectors))
    for distance, mask in _BIT_SWAPS:
        pairs = [(row, row + distance) for row in range(8) if not row & distance]
        for a, b in pairs:
            difference = k.let("swapped", ((rows[a] >> distance) ^ rows[b]) & mask)
            rows[a] = k.let("bits", rows[a] ^ (difference << distance))
            rows[b] = k.let("bits", rows[b] ^ difference)
    return rows


def transpose(k: Builder, vectors: Sequence[Value]) -> list[Value]:
    """Lane j of vector i becomes lane i of vector j, in each square of as many lanes as there are vectors."""
    rows = list(vectors)
    half = len(rows) // 2
    n_rounds = half.bit_length()
    for _ in range(n_rounds):
        rows = _interleave_all(k, rows[:half], rows[half:], span=len(rows))
    return rows


def split_into_planes(k: Builder, vectors: Sequence[Value]) -> list[Value]:
    """A vector of the lowest byte of every number, then of the next, and so on. `in_order_of_rows` undoes their order.

    There are as many vectors as a number has bytes.
    """
    byte_vector = k.target.vector(U8)
    per_segment = _SEGMENT // len(vectors)
    by_plane = np.arange(byte_vector.lanes).reshape(-1, per_segment, len(vectors)).swapaxes(1, 2).ravel().tolist()
    runs = k.target.vector(Number("u", 8 * per_segment))  # of one plane's bytes, from the numbers of a segment
    as_bytes = [vector.view(byte_vector) for vector in vectors]
    grouped = [k.let("grouped", shuffle(vector, vector, by_plane).view(runs)) for vector in as_bytes]
    return [plane.view(byte_vector) for plane in transpose(k, grouped)]


def in_order_of_rows(k: Builder, plane: Value, element: Number) -> Value:
    """A vector of bytes that are in the order that `split_into_planes` gives such numbers, put back in theirs."""
    runs = plane.view(k.target.vector(Number("u", 8 * _SEGMENT // element.size)))
    by_vector = np.arange(runs.number.lanes).reshape(-1, element.size).T.ravel().tolist()
    return shuffle(runs, runs, by_vector).view(plane.type)


def look_up_by_planes(k: Builder, planes: Value, entries: int, indices: Value, element: Number) -> list[Value]:
    """The numbers that a vector of byte indices picks, in order.

    The table holds the lowest part of every entry, then the next part, and so on, each part being what `planes` points
    to. Narrow parts let one look-up serve more rows and more entries, but must then be interleaved.
    """
    part = planes.element
    n_planes = element.size // part.size
    scrambled = _scrambled(k, indices, part, element)
    found = []
    for byte in range(part.size):  # a lane as wide as a part holds that many indices
        part_indices = scrambled if part == U8 else k.let("index", (scrambled >> (8 * byte)) & 0xFF)
        parts = [
            k.let("part", look_up(k, planes + plane * entries, entries, part_indices)) for plane in range(n_planes)
        ]
        found += [vector.view(k.target.vector(element)) for vector in _joined_planes(k, parts, part)]
    return found


def plane_type(target: Target, element: Number, entries: int) -> Number | None:
    """The part for which `look_up_by_planes` takes the fewest shuffles, or None if loading lane by lane is quicker."""
    costs = _lookup_costs(target, element, entries)
    return min(costs, key=costs.__getitem__)


def lookup_cost(target: Target, element: Number, entries: int) -> float:
    """Of one entry, in shuffles, by the quickest way."""
    return min(_lookup_costs(target, element, entries).values())


def _lookup_costs(target: Target, element: Number, entries: int) -> dict[Number | None, float]:
    costs: dict[Number | None, float] = {}
    for part in (part for part in (U8, F32) if part in target.lookups):
        n_pieces = lookup_pieces(target, part, entries)
        n_interleaves = math.log2(element.size // part.size)
        per_vector = _COST_OF_LOOKUP * n_pieces + _COST_OF_JOIN * (n_pieces - 1) + n_interleaves
        costs[part] = per_vector / target.vector(element).lanes
    return costs | {None: _COST_OF_LOAD}


def _lookup_sizes(target: Target, element: Number) -> tuple[int, ...]:
    return target.lookups.get(element, (1,))


def _scrambled(k: Builder, indices: Value, part: Number, element: Number) -> Value:
    """The indices in the order that `look_up_by_planes` undoes, in lanes as wide as a part.

    It looks up each byte of a lane in turn, and interleaves within segments. Both of those reorder the rows.
    """
    n_planes = element.size // part.size
    elements_per_segment = _SEGMENT // element.size
    # An index's place is (segment, vector after interleaving, element of that segment, byte of its lane).
    places = np.arange(indices.number.lanes).reshape(-1, n_planes, elements_per_segment, part.size)
    place_of_result = places.transpose(3, 1, 0, 2).ravel()
    order = np.argsort(place_of_result)

    # Neighbours that stay together are shuffled as one wider lane.
    run_bytes = elements_per_segment if part == U8 else 1
    runs = indices.view(k.target.vector(Number("u", 8 * run_bytes)))
    run_order = order[::run_bytes] // run_bytes
    index_type = k.target.vector(part).unsigned
    return k.let("scrambled", shuffle(runs, runs, run_order.tolist()).view(index_type))


def _joined_planes(k: Builder, parts: list[Value], part: Number) -> list[Value]:
    """Vectors of elements, from a vector of each of their parts. Each round doubles the width of the parts."""
    planes = [[vector] for vector in parts]
    while len(planes) > 1:
        type = k.target.vector(part)
        viewed = [[vector.view(type) for vector in plane] for plane in planes]
        span = _SEGMENT // part.size
        planes = [_interleave_all(k, low, high, span) for low, high in batched(viewed, 2, strict=True)]
        part = Number("u", 2 * part.bits)
    return planes[0]


def _interleave_all(k: Builder, firsts: list[Value], seconds: list[Value], span: int) -> list[Value]:
    mixed = []
    for first, second in zip(firsts, seconds, strict=True):
        mixed += _interleave(k, first, second, span)
    return mixed


def _interleave(k: Builder, a: Value, b: Value, span: int) -> list[Value]:
    """Lanes of `a` and `b` in turn: from the first half of every `span` lanes, then from the second half."""
    lanes = a.number.lanes
    half = span // 2
    low_picks = []
    for start in range(0, lanes, span):
        for lane in range(start, start + half):
            low_picks += [lane, lanes + lane]
    high_picks = [pick + half for pick in low_picks]
    return [k.let("mixed", shuffle(a, b, picks)) for picks in (low_picks, high_picks)]
