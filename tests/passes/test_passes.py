import numpy as np
import pytest

from tests.forests import Linear, Split, assert_same_bits, forest_of, hard_rows, random_forest
from treecomp.ir import interpreter
from treecomp.passes import PASSES, drop_unused_features, merge_equal_siblings, prune_unreachable, simplify


def leaves(forest):
    return forest.trees.nodes.value[forest.trees.leaves].ravel().tolist()


def test_a_split_that_an_ancestor_decided_is_dropped():
    decided = Split(1, 0.0, Split(0, 7.0, 1.0, 2.0), 3.0)
    assert leaves(prune_unreachable(forest_of(Split(0, 5.0, decided, 4.0), n_columns=2))) == [1, 3, 4]


def test_a_side_that_only_missing_values_reach_is_kept():
    inner = Split(0, 7.0, 1.0, 2.0, missing_right=True)
    assert leaves(prune_unreachable(forest_of(Split(0, 5.0, inner, 4.0)))) == [1, 2, 4]
    assert leaves(prune_unreachable(forest_of(Split(0, 5.0, inner, 4.0, missing_right=True)))) == [1, 4]


def test_only_missing_values_are_above_infinity():
    only_missing = Split(0, 0.0, 2.0, 3.0)
    assert leaves(prune_unreachable(forest_of(Split(0, np.inf, 1.0, only_missing, missing_right=True)))) == [1, 2]


def test_equal_siblings_merge_from_the_bottom_up():
    forest = forest_of(Split(0, 0.0, 1.0, Split(0, 1.0, 2.0, Split(0, 2.0, 2.0, 2.0))))
    assert leaves(merge_equal_siblings(forest)) == [1, 2]


def test_zeros_of_different_signs_are_not_equal_siblings():
    assert len(leaves(merge_equal_siblings(forest_of(Split(0, 0.0, 0.0, -0.0))))) == 2


def test_symmetric_trees_stay_whole():
    bottom = Split(0, 9.0, 1.0, 1.0)
    middle = Split(0, 7.0, bottom, bottom)
    assert len(leaves(simplify(forest_of(Split(0, 5.0, middle, middle))))) == 8


def test_unused_features_go_but_their_columns_stay():
    forest = drop_unused_features(forest_of(Split(3, 0.0, Linear(0.0, [(1, 2.0)], 0.0), 1.0), n_columns=5))
    assert (forest.features.column.tolist(), forest.columns.count) == ([1, 3], 5)


@pytest.mark.parametrize("run", PASSES)
@pytest.mark.parametrize("seed", range(40))
def test_passes_change_no_margin(run, seed):
    forest = random_forest(seed)
    rows = hard_rows(forest, 2000)
    assert_same_bits(interpreter.margins(run(forest), rows), interpreter.margins(forest, rows))
