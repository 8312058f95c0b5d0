"""Both ways of slicing, with every way of cutting trees, on every width of vector."""

from dataclasses import replace

import numpy as np
import pytest

import treecomp
from tests.forests import Split, assert_same_bits, forest_of, hard_rows, random_forest, squeezed
from tests.lowering.test_lanes import mixed_forest
from treecomp.backends.host import runnable_targets
from treecomp.ir import interpreter
from treecomp.kernel.target import AVX512, AVX512_VBMI, NEON
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.strategies import costs, planner
from treecomp.lowering.strategies.walk import plan_walks

# Around half a vector, a vector, a band and four vectors, for every width, and more than a block.
SIZES = (1, 7, 8, 9, 16, 17, 32, 33, 64, 65, 100, 129, 200, 257, 450, 600)
SLICINGS = ("bytesliced", "bitsliced")
# The C compiler spells these CPUs' vectors with what it has, so their code runs anywhere.
IMITATED = [replace(target, cpu_features=()) for target in (AVX512_VBMI, AVX512, NEON)]


def deep_forest(seed, depth, width=1, dtype=np.float32):
    """Nearly full trees, over features with more edges than a byte can count, and one small tree."""
    rng = np.random.default_rng(seed)

    def grow(levels):
        if not levels or rng.random() < 0.04:
            return rng.normal(size=width)
        return Split(rng.integers(5), rng.normal(), grow(levels - 1), grow(levels - 1), rng.random() < 0.5)

    roots = [Split(0, 0.0, grow(levels - 1), grow(levels - 1)) for levels in (depth, 1, depth - 1, depth)]
    return forest_of(*roots, n_columns=5, width=width, base=np.zeros(width, dtype))


FORESTS = {
    "deep": lambda: deep_forest(0, 11),
    "wide leaves": lambda: deep_forest(1, 10, width=3, dtype=np.float64),
    "sets and symmetric trees": lambda: mixed_forest(0, 30, 200),
    "many columns": lambda: mixed_forest(1, 30, 400, n_columns=70, category_share=0),
}


def check(model):
    for dtype in np.float32, np.float64:
        rows = hard_rows(model.forest, max(SIZES), dtype=dtype)
        expected = squeezed(interpreter.margins(model.forest, rows))
        for size in SIZES:
            assert_same_bits(model.predict_raw(rows[-size:]), expected[-size:])


def slice_with(monkeypatch, slicing, which_cut):
    def choose(forest, strategy, target):
        binning = Binning.of(forest)
        choices = planner.twig_choices(costs.SlicingCosts(forest, binning, target), slicing)
        stage = planner.Stage(slicing, choices[which_cut % len(choices)], least_rows=0)
        return planner.Plan(plan_walks(forest.trees), (stage,), binning)

    monkeypatch.setattr("treecomp.lowering.batch.choose", choose)


@pytest.mark.parametrize("which_cut", [0, 1, 3, -1])
@pytest.mark.parametrize("slicing", SLICINGS)
@pytest.mark.parametrize("name", FORESTS)
def test_every_cut_gives_the_interpreters_bits(name, slicing, which_cut, monkeypatch):
    slice_with(monkeypatch, slicing, which_cut)
    check(treecomp.compile(FORESTS[name]()))


@pytest.mark.parametrize("target", [each for each in runnable_targets()[1:] if each.lookups], ids=lambda it: it.name)
@pytest.mark.parametrize("slicing", SLICINGS)
@pytest.mark.parametrize("name", FORESTS)
def test_narrower_vectors_give_the_interpreters_bits(name, slicing, target, monkeypatch):
    slice_with(monkeypatch, slicing, which_cut=2)
    check(treecomp.compile(FORESTS[name](), cpu=target.name))


@pytest.mark.parametrize("target", IMITATED, ids=lambda target: target.name)
@pytest.mark.parametrize("name", ["deep", "sets and symmetric trees"])
def test_other_cpus_code_gives_the_interpreters_bits(name, target, monkeypatch):
    monkeypatch.setattr("treecomp.predict.model.host_target", lambda cpu: target)
    slice_with(monkeypatch, "bytesliced", which_cut=1)
    check(treecomp.compile(FORESTS[name](), backend="c"))


@pytest.mark.parametrize("seed", range(200, 212))
def test_auto_gives_the_same_bits_at_every_size(seed):
    check(treecomp.compile(random_forest(seed)))


def test_a_cpu_that_is_unknown_or_that_this_machine_is_not_is_refused():
    foreign = "avx2" if NEON in runnable_targets() else "neon"
    for cpu, fault in (foreign, f"this machine cannot run code for {foreign}"), ("avx3", "there is no cpu 'avx3'"):
        with pytest.raises(treecomp.InputError, match=f"{fault}; choose from .*portable"):
            treecomp.compile(random_forest(0), cpu=cpu)
