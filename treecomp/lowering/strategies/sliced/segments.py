"""Divides a feature with more bin edges than a byte can count into *segments*, each of which is searched by itself."""

from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Ragged
from treecomp.ir.arrays import places, starts_of
from treecomp.lowering.arrays import bits_for, ceil_div
from treecomp.lowering.bins.edges import Binning

MOST_EDGES = 254  # of a segment: they make 255 bins, and a NaN has one more
# A category code's bin lies between two edges, so neighbouring segments of a categorical feature share an edge.
MOST_CODE_BINS = MOST_EDGES - 1


@dataclass(frozen=True, eq=False)
class Segments:
    starts: Array  # per binned feature: its first segment; a last entry has the count of segments
    # Per segment:
    feature: Array
    edges: Ragged
    depth: Array  # of its search

    def __len__(self) -> int:
        return len(self.feature)

    @property
    def missing_bin(self) -> Array:
        return np.asarray(2**self.depth - 1)

    def locate(self, binning: Binning, splits: Array) -> tuple[Array, Array]:
        """Of threshold splits: the segment, and the number of the edge within it."""
        segment_in_feature, edge = np.divmod(binning.edge[splits], MOST_EDGES)
        return self.starts[binning.binned_feature[splits]] + segment_in_feature, edge


def plan_segments(binning: Binning) -> Segments:
    advance = np.where(binning.is_categorical, MOST_CODE_BINS, MOST_EDGES)  # from one segment's first edge to the next
    n_shared_edges = binning.is_categorical.astype(np.int64)
    counts = np.maximum(1, ceil_div(binning.edges.lengths - n_shared_edges, advance))
    binned_feature = np.repeat(np.arange(len(binning)), counts)
    edges = binning.segments(binned_feature, places(counts) * advance[binned_feature], MOST_EDGES)
    n_bins_with_missing = edges.lengths + 2
    return Segments(starts_of(counts), binning.feature[binned_feature], edges, bits_for(n_bins_with_missing))
