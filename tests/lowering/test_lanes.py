"""Trees in the lanes, at the edges of what fits in a byte."""

from dataclasses import replace

import numpy as np
import pytest

import treecomp
from tests.forests import Split, check_against_interpreter, forest_of, hard_rows
from treecomp.backends.host import runnable_targets
from treecomp.kernel.target import AVX2
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.strategies.lanes import plan_layout


def mixed_forest(seed, n_trees, most_leaves, n_columns=6, category_share=0.2):
    """Trees of every size up to the most, and symmetric ones that take one lane or two."""
    rng = np.random.default_rng(seed)

    def split(left, right):
        test = rng.choice(30, rng.integers(12)).tolist() if rng.random() < category_share else rng.normal()
        return Split(rng.integers(n_columns), test, left, right, rng.random() < 0.5)

    def grow(n_leaves):
        on_left = rng.integers(1, max(2, n_leaves))
        return rng.normal() if n_leaves == 1 else split(grow(on_left), grow(n_leaves - on_left))

    def symmetric(levels):
        return replace(levels[0], left=symmetric(levels[1:]), right=symmetric(levels[1:])) if levels else rng.normal()

    roots = [grow(most_leaves), *(grow(rng.integers(1, 40)) for _ in range(n_trees))]
    roots += [symmetric([split(0, 0) for _ in range(depth)]) for depth in (3, 8, 9)]
    return forest_of(
        *roots, n_columns=n_columns, base=[0, 0, 0], first_output=rng.integers(3, size=len(roots)).tolist()
    )


def fits(forest):
    return plan_layout(forest, Binning.of(forest), AVX2) is not None


@pytest.mark.parametrize(
    "target", [target for target in runnable_targets() if target.lookups], ids=lambda target: target.name
)
@pytest.mark.parametrize(
    ("n_trees", "n_columns", "category_share"), [(5, 100, 0), (200, 6, 0.2), (20, 160, 0.1), (60, 900, 0)]
)
def test_every_instruction_set_gives_the_interpreters_bits(target, backend, n_trees, n_columns, category_share):
    forest = mixed_forest(0, n_trees, 256, n_columns, category_share)
    assert fits(forest)
    model = treecomp.compile(forest, backend=backend, strategy="lanes", cpu=target.name)
    check_against_interpreter(model, hard_rows(forest, 2000))


def test_a_forest_that_does_not_fit_is_walked():
    forest = mixed_forest(1, 2, 257)
    assert not fits(forest)
    check_against_interpreter(treecomp.compile(forest, strategy="lanes"), hard_rows(forest, 100))


@pytest.mark.parametrize("strategy", ["lanes", "walk"])
def test_a_lone_row_adds_over_a_thousand_trees_in_order(strategy):
    forest = mixed_forest(2, 1100, 9)
    check_against_interpreter(treecomp.compile(forest, strategy=strategy), hard_rows(forest, 15))
