"""The fast kernels answer to naive versions."""

import itertools

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from treecomp.train import DecisionTreeClassifier, DecisionTreeRegressor
from treecomp.train.bins import bin_table
from treecomp.train.kernels.arithmetic import x_log2_x
from treecomp.train.kernels.sorting import sort, sorter_for
from treecomp.train.kernels.table import table_of


def impurity(y, weights, criterion):
    """Times the weight."""
    if criterion == "squared_error":
        return np.sum(weights * (y - np.average(y, weights=weights)) ** 2)
    shares = np.bincount(y, weights)[np.unique(y)] / weights.sum()
    return weights.sum() * (1 - np.sum(shares**2) if criterion == "gini" else -np.sum(shares * np.log2(shares)))


def every_division(x, is_category):
    values = np.unique(x[~np.isnan(x)])
    if is_category:
        sides = [
            np.isin(x, subset) for size in range(len(values) + 1) for subset in itertools.combinations(values, size)
        ]
    else:
        sides = [x <= value for value in values]
    return [side | (np.isnan(x) & missing) for side in sides for missing in (False, True)]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_the_root_has_the_best_gain_of_all_divisions(criterion, seed):
    rng, is_category, many = np.random.default_rng(seed), seed % 2, seed % 4 == 3
    x = rng.integers(10 if many else 6 if is_category else 700, size=900).astype(float)
    y = (rng.integers(2 if many else 4, size=1000)[x.astype(int)] * (rng.random(900) < 0.6)).astype(int)
    x[rng.random(900) < 0.1 * (seed % 3)] = np.nan
    weights, least = rng.uniform(0.1, 3, 900), 1 if many else int(rng.integers(1, 300))
    gains = [
        impurity(y, weights, criterion) - sum(impurity(y[part], weights[part], criterion) for part in (side, ~side))
        for side in every_division(x, is_category)
        if least <= side.sum() <= len(x) - least
    ]
    kind = DecisionTreeRegressor if criterion == "squared_error" else DecisionTreeClassifier
    stump = kind(criterion=criterion, max_depth=1, min_samples_leaf=least, categorical_features=[0] * is_category)
    stump.fit(x[:, None], y, weights)
    side = stump.apply(x[:, None]) == 1
    made = impurity(y, weights, criterion) - sum(impurity(y[part], weights[part], criterion) for part in (side, ~side))
    assert_allclose([stump.tree_.gain[0], made], max(gains))


@numba.njit
def sorted_by_kernel(sorter, count):
    sort(sorter, count)


@pytest.mark.parametrize("count", [0, 1, 16, 17, 1000, 50_000])
def test_sorting_is_numpys_stable_sort(count):
    rng = np.random.default_rng(count)
    spread = rng.normal(size=count) * 10.0 ** rng.integers(-320, 300, count)
    for values in (
        rng.normal(size=count),
        rng.integers(-3, 3, count),
        spread[spread != 0],
        1 + rng.random(count) * 1e-14,
    ):
        sorter, size = sorter_for(count), len(values)
        sorter.values[:size], sorter.items[:size] = values, np.arange(size)
        sorted_by_kernel(sorter, size)
        assert_array_equal(sorter.items[:size], np.argsort(values, kind="stable"))
        assert_array_equal(sorter.values[:size], np.sort(values))


def test_the_logarithm_is_numpys():
    x = np.append(10 ** np.random.default_rng(0).uniform(-200, 200, 2000), [1, 2, 3])
    compiled = numba.njit(lambda x: x_log2_x(x))
    assert_allclose([compiled(value) for value in x], x * np.log2(x), rtol=1e-15)
    assert compiled(0.0) == compiled(-1e-17) == 0


@pytest.mark.parametrize("max_bins", [2, 16, 255])
def test_bins_count_the_edges_below_and_hold_equal_shares(max_bins):
    rng = np.random.default_rng(0)
    X = np.c_[rng.lognormal(size=5100), rng.normal(size=5100) * (rng.random(5100) < 0.3), rng.integers(2, size=5100)]
    X[:50, 1] = np.nan
    bins = bin_table(table_of(X), np.ones(len(X)), max_bins, threads=2)
    of_sparse = bin_table(table_of(sparse.csc_array(X)), np.ones(len(X)), max_bins, threads=2)
    found = bins.of_values.reshape(3, -1)
    for feature, x in enumerate(X.T):
        edges = bins.edges[bins.starts[feature] :][: bins.counts[feature]]
        assert_array_equal(found[feature], np.where(np.isnan(x), len(edges) + 1, np.searchsorted(edges, x)))
        assert_array_equal(edges, of_sparse.edges[of_sparse.starts[feature] :][: of_sparse.counts[feature]])
    assert_array_equal(of_sparse.of_values, found[X.T != 0])
    assert_allclose(np.bincount(found[0]), len(X) / max_bins, atol=1)
    assert bins.counts[1] >= 0.9 * max_bins - 1  # the zeros, 70% of the rows, take only one
