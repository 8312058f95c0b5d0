"""Replaces each value by a byte, its bin: the count of the feature's edges that lie below it."""

from typing import NamedTuple

from treecomp.ir import Array
from treecomp.train.kernels.arithmetic import midpoint, random_below
from treecomp.train.kernels.jit import inline, inner, kernel
from treecomp.train.kernels.sorting import Sorter, sort
from treecomp.train.kernels.table import Table, first_at_least, is_sparse, stored

MOST_BINS = 255  # and one for the missing values
SAMPLE = 2**16  # the most values that a feature's edges are chosen from
BLOCK = 512


class Bins(NamedTuple):
    """A feature with n edges has the bins 0 to n, and n + 1 for its missing values."""

    edges: Array  # (features' edges back to back)
    starts: Array  # of each feature's edges
    counts: Array
    of_values: Array  # feature after feature, for each row or, in a sparse table, for each stored value


@kernel
def choose_edges(table: Table, rows: Array, first: int, stop: int, max_bins: int, sorter: Sorter, bins: Bins) -> None:
    """Choose the edges of the features from `first` to `stop`. A dense table's come from `rows` alone."""
    for feature in range(first, stop):
        n_stored = table.starts[feature + 1] - table.starts[feature] if is_sparse(table) else len(rows)
        n_drawn, count = min(n_stored, SAMPLE), 0
        for i in range(n_drawn):
            low, high = i * n_stored // n_drawn, (i + 1) * n_stored // n_drawn
            pick = low + random_below(i, high - low) if n_drawn < n_stored else i
            if is_sparse(table):
                x = stored(table, table.starts[feature] + pick)
            else:
                x = stored(table, rows[pick] * table.row_stride + feature * table.feature_stride)
            sorter.values[count], sorter.items[count] = x, 1
            count += x == x
        if is_sparse(table) and n_stored < table.n_rows:
            sorter.values[count] = 0.0
            sorter.items[count] = max(1, (table.n_rows - n_stored) * n_drawn // max(1, n_stored))
            count += 1
        sort(sorter, count)
        n_distinct = _merge_equal(sorter.values, sorter.items, count)
        edges = bins.edges[bins.starts[feature] :]
        bins.counts[feature] = _cut(sorter.values[:n_distinct], sorter.items[:n_distinct], max_bins, edges)


@inline
def _merge_equal(values: Array, counts: Array, count: int) -> int:
    last = 0
    for i in range(1, count):
        is_new = values[i] != values[last]
        counts[last + is_new] = counts[i] + (0 if is_new else counts[last])
        last += is_new
        values[last] = values[i]
    return min(count, last + 1)


@inner
def _cut(values: Array, counts: Array, max_bins: int, edges: Array) -> int:
    """A value with a bin's share of the rows gets a bin to itself, and the others share the rest evenly."""
    total = 0
    for count in counts:
        total += count
    heavy, rest, bins_left = total / max_bins if len(values) > max_bins else 0.0, 0.0, max_bins
    for count in counts:
        rest, bins_left = (rest, bins_left - 1) if count >= heavy else (rest + count, bins_left)
    n_edges, filled = 0, 0.0
    for i in range(len(values) - 1):
        filled += counts[i] if counts[i] < heavy else 0.0
        # A bin that a heavy value closes is not full, so there may be none left for the last.
        is_full = bins_left > 1 and filled * bins_left >= rest
        if (counts[i] >= heavy or counts[i + 1] >= heavy or is_full) and n_edges < max_bins - 1:
            edges[n_edges] = midpoint(values[i], values[i + 1])
            n_edges, rest, bins_left, filled = n_edges + 1, rest - filled, bins_left - int(filled > 0), 0.0
    return n_edges


@inline
def bin_of(bins: Bins, feature: int, x: float) -> int:
    start, count = bins.starts[feature], bins.counts[feature]
    return int(first_at_least(bins.edges, start, start + count, x) - start if x == x else count + 1)


@kernel
def assign_bins(table: Table, first: int, stop: int, bins: Bins, values: Array, found: Array) -> None:
    """Bin the rows from `first` to `stop` of a dense table, or those features of a sparse one."""
    if is_sparse(table):
        for feature in range(first, stop):
            for place in range(table.starts[feature], table.starts[feature + 1]):
                bins.of_values[place] = bin_of(bins, feature, stored(table, place))
        return
    for start in range(first, stop, BLOCK):
        count = min(BLOCK, stop - start)
        for feature in range(table.n_features):
            edges, left = bins.edges[bins.starts[feature] :], bins.counts[feature]
            for i in range(count):
                values[i], found[i] = stored(table, (start + i) * table.row_stride + feature * table.feature_stride), 0
            while left:  # all rows take each step of the binary search together, so none waits for its last load
                half = (left + 1) >> 1
                pivots = edges[half - 1 :]
                for i in range(count):
                    found[i] += half * (pivots[found[i]] < values[i])
                left -= half
            own = bins.of_values[feature * table.n_rows + start :]
            for i in range(count):
                own[i] = found[i] if values[i] == values[i] else bins.counts[feature] + 1
