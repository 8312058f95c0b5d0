"""Turns every test into a question about a small integer, the bin.

A feature's bin edges are in rising order, and a value's bin is the count of edges below it. A threshold is one edge. A
category code is the stretch between two, so a set of codes is a set of bins:

    edges         0.5     2.5     7.0                   just below  3       4       5
    bin        0       1       2       3                        0       1       2       3
    x > 2.5    no      no      yes     yes              in {4}  no      no      yes     no

A *binned feature* is a feature with one such list of edges. A feature that has both threshold splits and category
splits makes two binned features.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treecomp.ir import Array, Ensemble, Nodes, Ragged
from treecomp.ir.arrays import places, runs, starts_of
from treecomp.lowering.arrays import distinct, first_occurrences
from treecomp.lowering.shapes import category_splits, threshold_splits


@dataclass(frozen=True, eq=False)
class CategorySets:
    """The distinct category tests."""

    binned_feature: Array
    bins: Ragged  # those that go right, rising
    missing_right: Array

    def __len__(self) -> int:
        return len(self.binned_feature)


@dataclass(frozen=True, eq=False)
class Binning:
    # Per binned feature:
    feature: Array  # rising
    is_categorical: Array
    edges: Ragged
    # Per node, and 0 where it does not apply:
    binned_feature: Array
    edge: Array  # a row goes right if its bin is above this, the number of the threshold among the edges
    category_set: Array

    splits: Array  # the splits that are binned
    sets: CategorySets

    @classmethod
    def of(cls, forest: Ensemble, *, thresholds: bool = True) -> Self:
        """The bins for a forest's category splits and, with `thresholds`, for its other splits too."""
        nodes = forest.trees.nodes
        by_threshold = threshold_splits(forest.trees) if thresholds else np.empty(0, np.int64)
        by_category = category_splits(forest.trees)
        splits = np.concatenate([by_threshold, by_category])
        binned_feature, edge, category_set = np.zeros((3, len(nodes)), np.int64)
        binned, binned_feature[splits] = distinct(
            feature=nodes.feature[splits], is_categorical=nodes.by_category[splits]
        )

        category_set[by_category] = _number_sets(nodes, by_category)
        set_nodes = by_category[first_occurrences(category_set[by_category])]
        codes = nodes.codes.take(set_nodes)
        code_features = binned_feature[set_nodes][codes.owners]
        lower_edges, upper_edges = _edges_around(codes.values, forest.rules.truncates_codes)

        edges, edge_numbers = _distinct_per_list(
            values=np.concatenate([nodes.threshold[by_threshold], lower_edges, upper_edges]),
            owners=np.concatenate([binned_feature[by_threshold], code_features, code_features]),
            n_lists=len(binned.feature),
        )
        edge[by_threshold] = edge_numbers[: len(by_threshold)]
        code_bins = edge_numbers[len(by_threshold) + len(lower_edges) :]  # a bin has the number of its upper edge
        set_bins, _ = _distinct_per_list(code_bins, codes.owners, len(set_nodes))
        return cls(
            feature=binned.feature,
            is_categorical=binned.is_categorical,
            edges=edges,
            binned_feature=binned_feature,
            edge=edge,
            category_set=category_set,
            splits=splits,
            sets=CategorySets(binned_feature[set_nodes], set_bins, nodes.missing_right[set_nodes]),
        )

    def __len__(self) -> int:
        return len(self.feature)

    def take(self, nodes: Array) -> Self:
        """The same bins, for trees that have only these nodes."""
        per_node = {name: getattr(self, name)[nodes] for name in ("binned_feature", "edge", "category_set")}
        return replace(self, **per_node, splits=np.flatnonzero(np.isin(nodes, self.splits, kind="table")))

    @property
    def n_bins_with_missing(self) -> Array:
        """Per binned feature: its bins, and one more after them for missing values."""
        return self.edges.lengths + 2

    def segments(self, binned_feature: Array, first_edge: Array, most_edges: int) -> Ragged:
        """The edges of some segments: for each, those of a binned feature from `first_edge` on, up to `most_edges`."""
        lengths = np.minimum(self.edges.lengths[binned_feature] - first_edge, most_edges)
        positions = runs(self.edges.starts[binned_feature] + first_edge, lengths)
        return Ragged(self.edges.values[positions], starts_of(lengths))


def eytzinger_positions(lengths: Array, depth: Array | int) -> Array:
    """For sorted lists of these lengths: where each item goes in a binary search tree of `depth` levels.

    The tree is in Eytzinger layout, as a binary heap is: the root at 1, and the children of i at 2 i and 2 i + 1.

        item      0  1  2  3  4  5  6
        position  4  2  5  1  6  3  7
    """
    rank = places(lengths) + 1
    lowest_bit = rank & -rank  # 2**(the item's height above the lowest level)
    return np.asarray((2**depth + rank) // (2 * lowest_bit))


def _number_sets(nodes: Nodes, splits: Array) -> list[int]:
    """A number for each category split, which is the same for splits that have the same test."""
    numbers: dict[tuple[int, bool, bytes], int] = {}
    tests = ((nodes.feature[node], nodes.missing_right[node], nodes.codes[node].tobytes()) for node in splits.tolist())
    return [numbers.setdefault(test, len(numbers)) for test in tests]


def _edges_around(codes: Array, truncates: bool) -> tuple[Array, Array]:
    """A value has a code if it is above the lower edge and not above the upper one."""
    lower = np.nextafter(codes + 0.0, -np.inf)
    upper = np.nextafter(codes + 1.0, -np.inf)
    if truncates:  # towards zero, so that -0.5 has the code 0 too
        lower[codes == 0] = -1.0
    return lower, upper


def _distinct_per_list(values: Array, owners: Array, n_lists: int) -> tuple[Ragged, Array]:
    """Each list's distinct values in rising order, and where in its list each given value is."""
    sorted_values, rank = np.unique(values, return_inverse=True)
    pairs, position = distinct(owner=owners, rank=rank)
    lists = Ragged.grouped(sorted_values[pairs.rank], pairs.owner, n_lists)
    return lists, position - lists.starts[owners]
