"""Vector idioms, written once in the kernel's few operations."""

from collections.abc import Sequence

from treecomp.kernel.builder import Builder
from treecomp.kernel.target import Target
from treecomp.kernel.types import U8, U64, Number
from treecomp.kernel.values import Constant, Lookup, Pack, Value, coerce, select, shuffle

# A `Lookup` may read this far from the start of a smaller table, so tables end in as many bytes of padding.
LOOKUP_REACH = 64
# x86 interleaves bytes quickly only within each 16 bytes of a vector.
_SEGMENT = 16


def lookup_pieces(target: Target, element: Number, entries: int) -> int:
    """How many `Lookup`s, or single entries where the target has none, cover a table."""
    return -(-entries // target.lookups.get(element, (1,))[-1])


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


def look_up_by_bytes(k: Builder, planes: Value, entries: int, indices: Value, element: Number) -> list[Value]:
    """The numbers that a vector of byte indices picks, in order, from a table stored as byte 0 of every entry, then
    byte 1, and so on. Byte look-ups serve more rows and hold more entries than wider ones."""
    width, unit_bits = element.size, 8 * _SEGMENT // element.size
    # Interleaving within segments scrambles the lanes, so scramble the indices the opposite way first.
    units = indices.view(Number("u", unit_bits).filling(indices.number.size))
    segments = indices.number.size // _SEGMENT
    order = [part * segments + segment for segment in range(segments) for part in range(width)]
    indices = k.let("scrambled", shuffle(units, units, order).view(indices.number))
    groups = [[k.let("bytes", look_up(k, planes + byte * entries, entries, indices))] for byte in range(width)]
    unit = U8
    while len(groups) > 1:
        type, span = k.target.vector(unit), _SEGMENT // unit.size
        groups = [
            [part for a, b in zip(low, high, strict=True) for part in _interleave(k, a.view(type), b.view(type), span)]
            for low, high in zip(groups[::2], groups[1::2], strict=True)
        ]
        unit = Number("u", 2 * unit.bits)
    return [vector.view(k.target.vector(element)) for vector in groups[0]]


def _interleave(k: Builder, a: Value, b: Value, span: int) -> list[Value]:
    """Lanes of `a` and `b` in turn: from the first half of every `span` lanes, then from the second half."""
    lanes, half = a.number.lanes, span // 2
    first = [start + i + side for start in range(0, lanes, span) for i in range(half) for side in (0, lanes)]
    return [k.let("mixed", shuffle(a, b, [pick + shift for pick in first])) for shift in (0, half)]
