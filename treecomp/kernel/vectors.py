"""Vector idioms, written once in the kernel's few operations."""

import functools
import math
from collections.abc import Sequence
from operator import or_

import numpy as np

from treecomp.kernel.builder import Builder
from treecomp.kernel.target import Target
from treecomp.kernel.types import F32, U8, U64, Number
from treecomp.kernel.values import Constant, Lookup, Pack, Value, coerce, select, shuffle

# A `Lookup` may read this far from the start of a smaller table, so tables end in as many bytes of padding.
LOOKUP_REACH = 64
# x86 interleaves bytes quickly only within each 16 bytes of a vector.
_SEGMENT = 16
_SHUFFLES_A_LOAD = 2  # what one lane of a gather costs
_MOST_PIECES = 4  # past this many look-ups and selects, loading lane by lane is quicker


def lookup_pieces(target: Target, element: Number, entries: int) -> int:
    """How many `Lookup`s, or single entries where the target has none, cover a table."""
    return -(-entries // target.lookups.get(element, (1,))[-1])


def is_quicker_to_gather(target: Target, element: Number, entries: int) -> bool:
    return lookup_pieces(target, element, entries) > _MOST_PIECES


def look_up(k: Builder, table: Value, entries: int, indices: Value) -> Value:
    """`table[indices]` in each lane, without touching memory lane by lane. `entries` is a power of two."""
    type = table.element.times(indices.number.lanes)
    if entries == 1:
        return coerce(table[0], type)
    sizes = k.target.lookups.get(table.element, (1,))
    if entries <= sizes[-1]:
        return Lookup(type, table, min(size for size in sizes if size >= entries), indices)
    size = sizes[-1]
    within = indices & (size - 1)
    pieces = [look_up(k, table + start, size, within) for start in range(0, entries, size)]
    while len(pieces) > 1:
        in_first = (indices & size).equals(0)
        pieces = [k.let("entry", select(in_first, a, b)) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        size *= 2
    return pieces[0]


def gather(table: Value, indices: Value, lanes: int) -> Value:
    """`table[indices[i]]` in lane i, by scalar loads, which beat the gather instruction on many CPUs."""
    return Pack(table.element.times(lanes), tuple(table[indices.index(lane)] for lane in range(lanes)))


def narrow_to_bytes(k: Builder, vectors: Sequence[Value]) -> Value:
    """The lanes of all the vectors, which are below 256 and as many as a vector has bytes, in order."""
    merged = functools.reduce(or_, (vector << 8 * byte for byte, vector in enumerate(vectors)))
    bytes_ = k.let("bytes", merged.view(k.target.vector(U8)))
    return shuffle(bytes_, bytes_, np.arange(bytes_.number.lanes).reshape(-1, len(vectors)).T.ravel().tolist())


def transpose_bits(k: Builder, vectors: Sequence[Value]) -> list[Value]:
    """Bit b of each byte of vector v becomes bit v of that byte of vector b. Absent vectors, up to 8, are zero."""
    words = k.target.vector(U64)
    rows = [vector.view(words) for vector in vectors] + [Constant(words, 0)] * (8 - len(vectors))
    for distance, low_bits in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        for a in (a for a in range(8) if not a & distance):
            b = a + distance
            swapped = k.let("swapped", ((rows[a] >> distance) ^ rows[b]) & low_bits)
            rows[a], rows[b] = k.let("bits", rows[a] ^ (swapped << distance)), k.let("bits", rows[b] ^ swapped)
    return rows


def transpose(k: Builder, vectors: Sequence[Value]) -> list[Value]:
    """Lane j of vector i becomes lane i of vector j, for as many vectors as each has lanes."""
    rows, half = list(vectors), len(vectors) // 2
    for _ in range(half.bit_length()):
        rows = [part for i in range(half) for part in _interleave(k, rows[i], rows[i + half], len(rows))]
    return rows


def look_up_by_planes(k: Builder, planes: Value, entries: int, indices: Value, element: Number) -> list[Value]:
    """The numbers that a vector of byte indices picks, in order.

    The table holds the lowest part of every entry, then the next part, and so on, each part being what `planes` points
    to. Narrow parts let one look-up serve more rows and more entries, but must then be interleaved.
    """
    part, bytes_ = planes.element, indices.number
    n_planes, index_type = element.size // part.size, k.target.vector(part).unsigned
    # Each byte of a lane is looked up in turn, and interleaving works within segments. Both reorder the rows, so
    # reorder the indices the opposite way first.
    sources = np.arange(bytes_.lanes).reshape(-1, n_planes, _SEGMENT // element.size, part.size).transpose(3, 1, 0, 2)
    order = np.argsort(sources.ravel())
    run = Number("u", 8 * (_SEGMENT // element.size if part == U8 else 1))  # neighbours that stay together
    runs = indices.view(k.target.vector(run))
    scrambled = k.let("scrambled", shuffle(runs, runs, (order[:: run.size] // run.size).tolist()).view(index_type))
    found = []
    for byte in range(part.size):
        own = scrambled if part == U8 else k.let("index", (scrambled >> 8 * byte) & 0xFF)
        groups = [[k.let("part", look_up(k, planes + plane * entries, entries, own))] for plane in range(n_planes)]
        unit = part
        while len(groups) > 1:
            type, span = k.target.vector(unit), _SEGMENT // unit.size
            groups = [
                [
                    half
                    for a, b in zip(low, high, strict=True)
                    for half in _interleave(k, a.view(type), b.view(type), span)
                ]
                for low, high in zip(groups[::2], groups[1::2], strict=True)
            ]
            unit = Number("u", 2 * unit.bits)
        found += [vector.view(k.target.vector(element)) for vector in groups[0]]
    return found


def plane_type(target: Target, element: Number, entries: int) -> Number | None:
    """The part for which `look_up_by_planes` takes the fewest shuffles, or None if loading lane by lane is quicker."""

    def shuffles(part: Number) -> float:
        n_planes = element.size // part.size
        return element.size * (2.5 * lookup_pieces(target, part, entries) - 1.5 + math.log2(n_planes))

    best = min((part for part in (U8, F32) if part in target.lookups), key=shuffles, default=None)
    return best if best and shuffles(best) <= _SHUFFLES_A_LOAD * target.vector_bytes else None


def _interleave(k: Builder, a: Value, b: Value, span: int) -> list[Value]:
    """Lanes of `a` and `b` in turn: from the first half of every `span` lanes, then from the second half."""
    lanes, half = a.number.lanes, span // 2
    first = [start + i + side for start in range(0, lanes, span) for i in range(half) for side in (0, lanes)]
    return [k.let("mixed", shuffle(a, b, [pick + shift for pick in first])) for shift in (0, half)]
