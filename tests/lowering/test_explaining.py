"""SHAP values against their definition, on forests small enough to try every coalition."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import treecomp
from tests.forests import BLOCK_EDGES, Linear, Split, chain, forest_of, hard_rows, random_forest, squeezed, stump
from treecomp.backends.host import runnable_targets
from treecomp.ir import Aggregation, Features, interpreter
from treecomp.ir.reading import as_read

SEEDS = [
    seed for seed in range(40) for forest in [random_forest(seed)] if forest.columns.count < 8
    if not forest.trees.nodes.linear
][:12]  # fmt: skip


def with_covers(forest, leaf_covers):
    trees = forest.trees
    cover = np.zeros(len(trees.nodes))
    cover[trees.leaves] = leaf_covers
    for splits, children in reversed(trees.levels):
        cover[splits] = cover[children][::2] + cover[children][1::2]
    return replace(forest, trees=trees.with_nodes(cover=cover))


def covered_forest(seed):
    """A fifth of its leaves are empty."""
    forest, rng = random_forest(seed), np.random.default_rng(seed)
    covers = rng.exponential(size=len(forest.trees.leaves)) * (rng.random(len(forest.trees.leaves)) < 0.8)
    covers[forest.trees.first_leaf[: len(forest.trees)]] = 1
    return replace(with_covers(forest, covers), aggregation=Aggregation(3.0, 0.5, rng.normal(size=forest.n_outputs)))


def brute_force(forest, rows):
    trees, nodes, count = forest.trees, forest.trees.nodes, forest.columns.count
    x = forest.features.replaced(as_read(forest.rules, rows[:, forest.features.column]), slice(None))
    known = np.array(list(itertools.product([0, 1], repeat=count)))
    means = {}  # of each node: (coalitions, rows, leaf width)
    for node in reversed(range(len(nodes))):
        if not trees.is_split[node]:
            means[node] = np.broadcast_to(nodes.value[node].astype(float), (len(known), len(rows), trees.leaf_width))
            continue
        left, feature = trees.left[node], nodes.feature[node]
        share = nodes.cover[left + 1] / nodes.cover[node] if nodes.cover[node] else 0.5
        goes_right = interpreter._goes_right(forest, node, x[:, feature])
        right = np.where(known[:, forest.features.column[feature], None], goes_right, share)[..., None]
        means[node] = (1 - right) * means.pop(left) + right * means.pop(left + 1)
    worth = np.zeros((len(known), len(rows), forest.n_outputs)) + forest.base
    for tree, first in enumerate(trees.first_output):
        worth[..., first : first + trees.leaf_width] += means[tree]
    worth = worth / forest.aggregation.divisor * forest.aggregation.scale + forest.aggregation.bias
    weights = np.array([1 / (count * math.comb(count - 1, size)) for size in range(count)])
    values = []
    for without in known.T == 0:
        values.append(np.tensordot(weights[known[without].sum(axis=1)], worth[~without] - worth[without], 1))
    return squeezed(np.stack([*values, worth[0]], axis=-1))


def check(model):
    rows, tolerance = hard_rows(model.forest, 1100), 100 * np.finfo(model.forest.base.dtype).eps
    found = model.explain(rows)
    assert found.dtype == model.forest.base.dtype
    np.testing.assert_allclose(found[:12], brute_force(model.forest, rows[:12]), rtol=0, atol=tolerance)
    np.testing.assert_allclose(found.sum(axis=-1), model.predict_raw(rows), rtol=0, atol=tolerance)
    for count in BLOCK_EDGES[::2]:
        np.testing.assert_array_equal(model.explain(np.asfortranarray(rows)[:count]), found[:count])
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_values_are_the_shapley_values_in_batches_of_any_size(seed):
    check(treecomp.compile(covered_forest(seed), strategy="walk"))


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
def test_every_instruction_set_and_backend_gives_the_same_bits(target, backend):
    forest = next(forest for forest in map(covered_forest, SEEDS) if forest.trees.is_symmetric.any())
    expected = treecomp.compile(forest, strategy="walk").explain(hard_rows(forest, 1100))
    found = treecomp.compile(forest, backend=backend, strategy="walk", cpu=target.name).explain(hard_rows(forest, 1100))
    np.testing.assert_array_equal(found, expected)


def test_a_stump_credits_its_column_with_the_distance_from_the_mean():
    model = treecomp.compile(with_covers(stump(left=0.0, right=4.0, n_columns=2), [3, 1]))
    assert model.explain([[0, 9], [1, 9]]).tolist() == [[-1, 0, 1], [3, 0, 1]]


def test_two_features_of_one_column_are_one_player():
    tree = Split(0, 0.5, 0.0, Split(2, 0.5, 0.0, Split(1, 1.5, 0.0, 8.0)))
    shared = with_covers(forest_of(tree, n_columns=2, features=Features.plain([0, 0, 1])), [4, 2, 1, 1])
    assert treecomp.compile(shared).explain([[2, 1]]).tolist() == [[4.5, 2.5, 1]]


@pytest.mark.parametrize("absent", [0.0, np.nan])
def test_sparse_rows_are_explained_as_the_dense_rows_that_they_stand_for(absent):
    forest = covered_forest(SEEDS[0])
    model = treecomp.compile(replace(forest, rules=replace(forest.rules, absent=absent, zero_up_to=0)), strategy="walk")
    rows = hard_rows(forest, 600)
    stored = np.random.default_rng(0).random(rows.shape) < 0.6
    matrix = sparse.csr_array((rows[stored], np.nonzero(stored)), rows.shape)
    np.testing.assert_array_equal(model.explain(matrix), model.explain(np.where(stored, rows, absent)))


def test_a_path_through_hundreds_of_columns_stays_accurate():
    """Only a row that passes every test gets 1, and each test is passed by 99 in 100, so all columns are alike."""
    depth, node = 400, 1.0
    for column in reversed(range(depth)):
        node = Split(column, 0.5, 0.0, node)
    reaching = 0.99 ** np.arange(depth + 1)
    forest = with_covers(forest_of(node, n_columns=depth), np.append(reaching[:-1] / 100, reaching[-1]))
    found = treecomp.compile(forest, strategy="walk").explain(np.ones((1, depth)))[0]
    np.testing.assert_allclose(found, [*[(1 - reaching[-1]) / depth] * depth, reaching[-1]], rtol=1e-11)


def test_a_very_deep_tree_is_explained():
    model = treecomp.compile(with_covers(chain(5000), 1), strategy="walk")
    np.testing.assert_allclose(model.explain([[4000.0]]), [[1500, 2500]])


def test_a_tree_too_deep_for_the_memory_limit_is_refused(monkeypatch):
    monkeypatch.setattr("treecomp.lowering.shap.tables._MOST_STACK_BYTES", 1000)
    with pytest.raises(treecomp.ModelError, match="too deep to explain: its 50 levels"):
        treecomp.compile(chain(50), strategy="walk").explain([[0]])


@pytest.mark.parametrize(
    ("forest", "cause"),
    [
        (stump(left=Linear(0.0, [(0, 1.0)], 0.0)), "it has linear leaves"),
        (stump(aggregation=Aggregation(median_weights=[1.0])), "it takes a weighted median"),
        (with_covers(stump(), 0), "does not store how many training rows"),
        (with_covers(stump(), [2, -1]), "does not store how many training rows"),
        (with_covers(stump(), np.nan), "does not store how many training rows"),
    ],
)
def test_a_model_whose_values_would_be_wrong_is_refused_but_still_predicts(forest, cause):
    model = treecomp.compile(forest, strategy="walk")
    assert model.predict([[1.0]]).tolist() == [1.0]
    with pytest.raises(treecomp.ModelError, match=cause):
        model.explain([[1.0]])
