"""A row's bins as bytes, which a shuffle can hand to the lanes.

A byte counts up to 255 edges, so a feature with more is divided into *segments* of that many, and each is searched by
itself. A segment has a byte for each way that its splits send missing values: they take bin 0 in one, and 255 in the
other.
"""

from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Ragged, Trees
from treecomp.kernel.builder import Builder
from treecomp.kernel.types import INDEX, U8
from treecomp.kernel.values import Value, is_nan
from treecomp.lowering.arrays import distinct, round_down, round_up
from treecomp.lowering.bins.edges import Binning, eytzinger_positions

_MOST_EDGES = 255  # of a segment
_SEARCHES_AT_ONCE = 8  # so that their steps overlap
_MISSING_LEFT, _MISSING_RIGHT = 0, 1


@dataclass(frozen=True, eq=False)
class RowBytes:
    search_depth: int  # the same for every segment
    # Per segment that some split reads:
    feature: Array
    edges: Ragged
    # Per byte of a row:
    segment: Array
    missing_right: Array
    # Per split, which sends a row right if that byte is above that edge:
    byte_of_split: Array
    edge_of_split: Array

    @property
    def count(self) -> int:
        return len(self.segment)


def plan_row_bytes(trees: Trees, binning: Binning, splits: Array) -> RowBytes:
    """For these threshold splits."""
    segment_in_feature, edge_in_segment = np.divmod(binning.edge[splits], _MOST_EDGES)
    bytes_, byte_of_split = distinct(
        binned_feature=binning.binned_feature[splits],
        segment=segment_in_feature,
        missing_right=trees.nodes.missing_right[splits],
    )
    segments, segment_of_byte = distinct(binned_feature=bytes_.binned_feature, number=bytes_.segment)
    most_edges = int(binning.edges.lengths[~binning.is_categorical].max(initial=0))
    return RowBytes(
        search_depth=min(most_edges, _MOST_EDGES).bit_length(),
        feature=binning.feature[segments.binned_feature],
        edges=binning.segments(segments.binned_feature, segments.number * _MOST_EDGES, _MOST_EDGES),
        segment=segment_of_byte,
        missing_right=bytes_.missing_right,
        byte_of_split=byte_of_split,
        edge_of_split=edge_in_segment,
    )


def find_bytes(k: Builder, plan: RowBytes, x: Value, row_bytes: Value) -> None:
    """Emit a binary search of each segment. `row_bytes` has room for a spare byte after its `count`."""
    depth = plan.search_depth
    tree_size = 2**depth
    at_once = max(1, min(_SEARCHES_AT_ONCE, len(plan.edges)))
    n_searches = round_up(len(plan.edges), at_once)

    search_trees = np.full((n_searches, tree_size), np.inf)
    search_trees[plan.edges.owners, eytzinger_positions(plan.edges.lengths, depth)] = plan.edges.values
    byte_numbers = np.full((n_searches, 2), plan.count)  # a result that no split reads goes to the spare byte
    byte_numbers[plan.segment, np.where(plan.missing_right, _MISSING_RIGHT, _MISSING_LEFT)] = np.arange(plan.count)
    all_pivots = k.table("pivots", round_down(search_trees, x.element))
    features = k.indices("segment_features", np.resize(plan.feature, n_searches))
    all_destinations = k.indices("segment_bytes", byte_numbers)

    for first in k.loop("first", n_searches, step=at_once):
        values = [k.let("value", x[(features + i).index(first)]) for i in range(at_once)]
        pivots = k.let("pivots", all_pivots + first * tree_size)
        nodes = [k.variable("node", 1) for _ in values]
        for _ in k.loop("level", depth):
            for i, node in enumerate(nodes):
                is_above = (pivots + i * tree_size)[node] < values[i]
                k.assign(node, node + node + is_above.to(INDEX))
        for i, node in enumerate(nodes):
            bin = k.let("bin", node - tree_size)
            destinations = k.let("destinations", all_destinations + (first + i) * 2)
            # A NaN is above no edge, so its bin is 0, and one less than that is 255 as a byte.
            bin_or_highest = bin - is_nan(values[i]).to(INDEX)
            k.store(row_bytes + destinations.index(_MISSING_LEFT), bin.to(U8))
            k.store(row_bytes + destinations.index(_MISSING_RIGHT), bin_or_highest.to(U8))
