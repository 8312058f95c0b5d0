"""Generated code against the interpreter, on seeded random forests."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import treecomp
from tests.forests import (
    BLOCK_EDGES,
    LABELS,
    Split,
    assert_same_bits,
    check_against_interpreter,
    forest_of,
    hard_rows,
    hash_of,
    random_forest,
    squeezed,
)
from treecomp.backends.host import runnable_targets
from treecomp.ir import (
    Aggregation,
    Categories,
    Coding,
    Columns,
    Features,
    InputRules,
    KeyedTable,
    KeyPart,
    PartKind,
    interpreter,
)
from treecomp.ir.keyed import key_of


def check(model):
    for dtype in (np.float32, np.float64):
        rows = hard_rows(model.forest, 1500, dtype=dtype)
        expected = squeezed(interpreter.margins(model.forest, rows))
        for laid_out in (rows, np.asfortranarray(rows)):
            for count in (len(rows), *BLOCK_EDGES):
                assert_same_bits(model.predict_raw(laid_out[:count]), expected[:count])


@pytest.mark.parametrize("seed", range(20))
def test_every_strategy_gives_the_interpreters_bits(seed, build):
    check(build(random_forest(seed)))


@pytest.mark.parametrize("target", runnable_targets(), ids=lambda target: target.name)
@pytest.mark.parametrize(("backend", "seed"), [("c" if seed < 106 else "llvm", seed) for seed in range(100, 125)])
def test_every_instruction_set_gives_the_interpreters_bits(target, backend, seed):
    check(treecomp.compile(random_forest(seed), backend=backend, strategy="bitsliced", cpu=target.name))


@pytest.mark.parametrize("seed", range(5))
def test_sparse_rows_give_the_bits_of_the_dense_rows_that_they_stand_for(seed, build):
    forest, absent = random_forest(seed), [0.0, np.nan][seed % 2]
    model = build(replace(forest, rules=replace(forest.rules, absent=absent)))
    untouched = replace(forest, rules=replace(forest.rules, zero_up_to=0))
    for dtype in (np.float32, np.float64):
        rows = hard_rows(forest, 1100, dtype=dtype)
        stored = np.random.default_rng(seed).random(rows.shape) < 0.6
        matrix = sparse.csr_array((rows[stored], np.nonzero(stored)), rows.shape)
        expected = squeezed(interpreter.margins(untouched, np.where(stored, rows, absent)))
        for count in (len(rows), *BLOCK_EDGES):
            assert_same_bits(model.predict_raw(matrix[:count]), expected[:count])


@pytest.mark.parametrize("n_trees", [1, 2, 7, 33])
def test_a_weighted_median_is_the_interpreters(n_trees, build):
    rng = np.random.default_rng(n_trees)
    stumps = [Split(rng.integers(6), rng.normal(), *rng.normal(size=2)) for _ in range(n_trees)]
    check(
        build(forest_of(*stumps, n_columns=6, aggregation=Aggregation(median_weights=rng.choice([0.1, 0.3], n_trees))))
    )


def test_keyed_tables_of_every_kind_of_part_are_the_interpreters(build):
    rng, known = np.random.default_rng(0), np.array([hash_of(label) for label in LABELS[:4]])
    parts = (
        KeyPart(PartKind.HASH, 1),
        KeyPart(PartKind.ABOVE, 0, 0.0),
        KeyPart(PartKind.NOT_UP_TO, 2, 0.0),
        KeyPart(PartKind.HASH_EQUALS, 3, float(known[0])),
    )
    combinations = np.array(list(itertools.product(known, *[[0, 1]] * 3)))
    keys = np.sort(key_of(combinations.T, len(combinations)))
    keyed = (
        KeyedTable(parts, keys, rng.normal(size=(len(keys) + 1, 2))),
        KeyedTable.of_codes(KeyPart(PartKind.VALUE, 2), np.array([-1, 0, np.inf, *range(5, 9000)]), np.nan),
    )
    forest = forest_of(
        *(Split(rng.integers(4), rng.normal(), *rng.normal(size=2), rng.random() < 0.5) for _ in range(60)),
        columns=Columns(4, categories=dict.fromkeys([1, 3], Categories(Coding.HASHES))),
        features=Features.plain([0, 4, 5, 6]),
        keyed=keyed,
        rules=InputRules(other_types_as=np.float64, objects_as=np.float64),
        aggregation=Aggregation(3.0, 0.7, [0.1]),
    )
    model = build(forest)
    for count in (1, 9, 1100):
        check_against_interpreter(model, hard_rows(forest, count))
