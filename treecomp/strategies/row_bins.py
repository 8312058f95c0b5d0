"""Bins and category sets for the strategies that look at one row at a time.

A row has two bins for each ruler, which differ only when the value is missing. The first is then 0, left of every
threshold. The second is one past the last real bin: right of every threshold, and a member of the sets that take
missing values. A split picks its direction for missing values by the bin that it reads.
"""

import numpy as np

from treecomp.ir import Array
from treecomp.ir.arrays import starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import I32, INDEX, Number, Pointer
from treecomp.kernel.values import Value, is_nan, select
from treecomp.strategies.features import round_down
from treecomp.strategies.rulers import Rulers


def bin_slot(ruler: Array, missing_right: Array | bool) -> Array:
    """Where among a row's bins a split finds its own."""
    return np.asarray(2 * ruler + missing_right)


def define_bin_row(k: Builder, rulers: Rulers, precision: Number) -> Function:
    # An infinite cut, which is below no value, ends each ruler, so that a ruler has an entry for each of its bins.
    cuts = k.table("cuts", round_down(np.insert(rulers.cuts.values, rulers.cuts.starts[1:], np.inf), precision))
    starts = k.indices("ruler_starts", rulers.cuts.starts + np.arange(len(rulers) + 1))
    features = k.indices("ruler_features", rulers.feature)

    @k.function(x=Pointer(precision), bins=Pointer(I32, writable=True))
    def bin_row(x: Value, bins: Value) -> None:
        """Counts the cuts below each feature, by a binary search that does not branch on the data."""
        for ruler in k.loop("ruler", len(rulers)):
            value = k.let("value", x[features.index(ruler)])
            own = k.let("own", cuts + starts.index(ruler))
            n_bins = k.let("n_bins", starts.index(ruler + 1) - starts.index(ruler))
            low, span = k.variable("low", 0), k.variable("span", n_bins)
            for _ in k.loop("step", 64):
                k.leave_loop_if(span <= 1)
                half = k.let("half", span >> 1)
                k.assign(low, low + half * (own[low + half - 1] < value).to(INDEX))
                k.assign(span, span - half)
            k.store(bins + ruler * 2, low.to(I32))
            k.store(bins + (ruler * 2 + 1), select(is_nan(value), n_bins, low).to(I32))

    return bin_row


class SetBits:
    """Every category set as a run of bits, one for each bin of its ruler. `leading` bits come before them."""

    def __init__(self, k: Builder, rulers: Rulers, leading: Array) -> None:
        sets = rulers.sets
        lengths = rulers.cuts.lengths[sets.ruler] + 2
        self.starts = len(leading) + starts_of(lengths)
        members = self.starts[sets.bins.owners] + sets.bins.values
        ones = np.concatenate([np.flatnonzero(leading), members, self.starts[1:][sets.missing_right] - 1])
        words = np.zeros(self.starts[-1] // 32 + 1, np.uint32)
        np.bitwise_or.at(words, ones // 32, (1 << ones % 32).astype(np.uint32))
        self._k, self._words = k, k.table("set_bits", words)

    def bit(self, position: Value) -> Value:
        position = self._k.let("bit", position)
        return (self._words.index(position >> 5) >> (position & 31)) & 1
