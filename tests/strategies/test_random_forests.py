"""Generated code against the interpreter, on seeded random forests."""

import numpy as np
import pytest

import treecomp
from tests.forests import BLOCK_EDGES, assert_same_bits, hard_rows, random_forest, squeezed
from treecomp.backends.host import runnable_targets
from treecomp.ir import interpreter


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
def test_every_instruction_set_gives_the_interpreters_bits(target, backend, seed, monkeypatch):
    monkeypatch.setattr("treecomp.predict.model.host_target", lambda: target)
    check(treecomp.compile(random_forest(seed), backend=backend, strategy="bitsliced"))
