"""What `auto` picks where the choice is clear."""

import numpy as np

from tests.forests import Split, forest_of
from treecomp.kernel.target import AVX2, PORTABLE
from treecomp.lowering.strategies.lanes import Layout
from treecomp.lowering.strategies.planner import choose
from treecomp.lowering.strategies.walk import WalkPlan


def choice(n_trees, depth, target=AVX2, width=1):
    rng = np.random.default_rng(0)

    def grow(depth):
        if not depth:
            return rng.normal(size=width)
        return Split(rng.integers(8), float(rng.integers(50)), grow(depth - 1), grow(depth - 1))

    forest = forest_of(*(grow(depth) for _ in range(n_trees)), n_columns=8, width=width, base=[0.0] * width)
    return choose(forest, "auto", target)


def test_many_small_trees_take_the_lanes_for_a_few_rows_and_are_sliced_whole_for_more():
    plan = choice(300, 4)
    assert isinstance(plan.by_row, Layout)
    assert 4 < plan.stages[0].least_rows < 32
    assert plan.stages[-1].slicing == "bitsliced"
    assert not plan.stages[-1].twig_levels.any()


def test_a_cpu_without_byte_shuffles_walks_and_slices_bits():
    plan = choice(300, 4, PORTABLE)
    assert isinstance(plan.by_row, WalkPlan)
    assert [stage.slicing for stage in plan.stages] == ["bitsliced"]


def test_deep_trees_have_their_last_levels_walked():
    plan = choice(30, 11)
    assert [stage.slicing for stage in plan.stages] == ["bytesliced", "bitsliced"]
    assert all(stage.twig_levels.min() >= 2 for stage in plan.stages)


def test_a_huge_tree_is_always_walked():
    assert choice(1, 17).describe() == "walk"
