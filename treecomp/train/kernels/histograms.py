"""Sums a node's gradients by bin.

Gradients are rounded to integers, so sums are exact: no order of adding, no count of threads and no subtraction of one
histogram from another changes a bit. A slot is four int32s, (gradient, Hessian, count, unused), which one vector
instruction adds a row to. Each feature's slots are then made running sums, which is what a search needs, and which can
still be subtracted.

The work is cut into parts, each a group of up to eight byte columns, whose 32 KB of slots stay in the first-level
cache, or a stripe of sparse features.
"""

from typing import NamedTuple

import numpy as np

from treecomp.ir import Array
from treecomp.train.kernels.bundling import CODES
from treecomp.train.kernels.intrinsics import add_pair, add_previous, likely, prefetch
from treecomp.train.kernels.jit import inline, inner, int64

GRADIENT, HESSIAN, COUNT, LANES = 0, 1, 2, 4
GROUP = 8
_LARGEST_SUM = 2.0**30  # rounding adds at most 1 for each row, of which there are fewer than that
_AHEAD = 24  # rows that are fetched before they are needed


class Layout(NamedTuple):
    features: Array  # of FEATURE
    packed: Array  # (groups, rows): a byte for each of a group's columns
    stripe_starts: Array  # (stripes, rows + 1), into `stripe_slots`
    stripe_slots: Array
    part_slots: Array  # where each part's slots start; the groups come first
    part_starts: Array  # where its features start in `part_features`
    part_features: Array


class Sums(NamedTuple):
    gradient: int
    hessian: int
    n_rows: int


@inner
def quantise(gradients: Array, hessians: Array, rows: Array, seed: int, pairs: Array) -> tuple[float, float]:
    """Write each row's pair, and give what one unit of each half is worth.

    Rounding is at random, so a gradient that is tiny beside the others still counts on average.
    """
    gradient_sum = hessian_sum = 1e-290
    for row in rows:
        gradient_sum, hessian_sum = gradient_sum + abs(gradients[row]), hessian_sum + hessians[row]
    gradient_scale, hessian_scale, halves = (
        _LARGEST_SUM / gradient_sum,
        _LARGEST_SUM / hessian_sum,
        pairs.view(np.int32),
    )
    for row in range(len(pairs)):
        # Multiples of the golden ratio spread evenly over the fractions. Rows that are not in `rows` may overflow.
        fraction = np.uint32(np.uint32(row + seed) * np.uint32(0x9E3779B9)) * 2.0**-32
        halves[2 * row + GRADIENT] = np.int32(np.floor(gradients[row] * gradient_scale + fraction))
        halves[2 * row + HESSIAN] = np.int32(np.floor(hessians[row] * hessian_scale + fraction))
    return 1 / gradient_scale, 1 / hessian_scale


@inner
def sums_of(pairs: Array, rows: Array) -> Sums:
    total = 0
    for row in rows:  # adding both halves at once; the low one is offset, so that it never borrows from the high one
        total += pairs[row] ^ 2**31
    total -= len(rows) * 2**31
    low = int64(np.int32(total))
    return Sums(low, (total - low) >> 32, len(rows))


@inner
def build(layout: Layout, part: int, in_use: Array, pairs: Array, rows: Array, total: Sums, histogram: Array) -> None:
    """Fill one part of a histogram. `in_use` has a flag for each feature."""
    first, members = (
        layout.part_slots[part],
        layout.part_features[layout.part_starts[part] : layout.part_starts[part + 1]],
    )
    own = histogram[LANES * first : LANES * layout.part_slots[part + 1]]
    for i in range(len(own)):
        own[i] = 0
    if part < len(layout.packed):
        columns = 0
        for number in members:
            columns |= int64(in_use[number]) << ((layout.features[number].slot - first) // CODES)
        _add_group(layout.packed[part], columns, pairs, rows, own)
    else:
        starts, slots = layout.stripe_starts[part - len(layout.packed)], layout.stripe_slots
        for row in rows:
            pair = pairs[row]
            for slot in slots[starts[row] : starts[row + 1]]:
                add_pair(histogram, LANES * int64(slot), (pair,))
    for number in members:
        if in_use[number]:
            feature = layout.features[number]
            own = histogram[LANES * feature.slot : LANES * (feature.slot + feature.n_bins)]
            if feature.skips_usual:
                _fill_usual(own, LANES * feature.usual, total)
            for bin in range(1, feature.n_bins):
                add_previous(own, LANES * bin, ())


@inline
def _add_group(words: Array, columns: int, pairs: Array, rows: Array, histogram: Array) -> None:
    last = len(rows) - 1
    for i in range(len(rows) if columns else 0):
        later = rows[np.uint64(min(i + _AHEAD, last))]
        prefetch(words, later, ())
        prefetch(pairs, later, ())
        word, pair = words[rows[i]], pairs[rows[i]]
        for column in range(GROUP):
            if likely(columns >> column & 1 != 0):
                add_pair(histogram, LANES * (column * CODES + (word >> (8 * column) & 255)), (pair,))


@inline
def _fill_usual(bins: Array, usual: int, total: Sums) -> None:
    gradient, hessian, count = total
    for at in range(0, len(bins), LANES):
        gradient, hessian, count = (
            gradient - bins[at + GRADIENT],
            hessian - bins[at + HESSIAN],
            count - bins[at + COUNT],
        )
    bins[usual + GRADIENT], bins[usual + HESSIAN], bins[usual + COUNT] = gradient, hessian, count


@inline
def subtract(layout: Layout, part: int, parent: Array, child: Array) -> None:
    """Turn one part of a parent's histogram into that of its other child."""
    start, stop = LANES * layout.part_slots[part], LANES * layout.part_slots[part + 1]
    whole, some = parent[start:stop], child[start:stop]
    for i in range(len(whole)):
        whole[i] -= some[i]
