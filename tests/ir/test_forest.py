from dataclasses import replace

import numpy as np
import pytest

from tests.forests import Linear, Split, chain, forest_of, stump
from treecomp import ModelError
from treecomp.ir import Columns, Features, KeyPart, PartKind, Trees, interpreter
from treecomp.ir.limits import Limit

TWO_TREES = forest_of(Split(0, 0.5, 1.0, Split(0, 1.5, 2.0, 3.0)), Split(0, 2.5, 10.0, 20.0), base=[100.0])


def test_margins_are_the_base_plus_one_leaf_of_each_tree():
    rows = np.array([[0.0], [1.0], [2.0], [3.0]])
    assert interpreter.margins(TWO_TREES, rows).ravel().tolist() == [111, 112, 113, 123]


def test_nodes_lie_in_level_order():
    trees = TWO_TREES.trees
    assert trees.tree.tolist() == [0, 1, 0, 0, 1, 1, 0, 0]
    assert trees.left[trees.splits].tolist() == [2, 4, 6]
    assert trees.height[:2].tolist() == [2, 1]
    assert trees.nodes.value[trees.leaves].ravel().tolist() == [1, 2, 3, 10, 20]


def test_a_forest_cannot_be_changed_through_its_arrays():
    base = np.zeros(1)
    forest = replace(stump(), base=base)
    base[0] = 1
    assert forest.base[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        forest.trees.nodes.feature[0] = 99


def test_a_forest_prints_its_size():
    assert repr(TWO_TREES) == "<Forest: a forest; 2 trees, 3 splits, 1 column, 1 output>"


@pytest.mark.parametrize(
    ("left", "right", "cause"),
    [(0, 2, "cycle"), (1, 1, "two parents"), (1, 3, "out of range"), (-1, 2, "out of range")],
)
def test_links_must_form_a_tree(left, right, cause):
    with pytest.raises(ModelError, match=cause):
        Trees.linked(stump().trees.nodes, np.array([0]), np.array([left, 0, 0]), np.array([right, 0, 0]), [0])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: forest_of(Split(1, 0.5, 0.0, 1.0)), "feature index is out of range"),
        (lambda: stump(features=Features.plain([1])), "feature index is out of range"),
        (lambda: stump(first_output=[1]), "output is out of range"),
        (lambda: KeyPart(PartKind.HASH, 0, np.inf), "impossible value"),
        (lambda: stump(width=2), "output is out of range"),
        (lambda: stump(threshold=np.nan), "threshold is not a number"),
        (lambda: stump(threshold=[-1]), "category code is out of range"),
        (lambda: stump(left=Linear(0.0, [(1, 1.0)], 0.0)), "leaf's feature is out of range"),
        (lambda: stump(columns=Columns(1, ("a", "b"))), "not as many names"),
        (lambda: stump().trees.with_nodes(feature=[0, 0, -1]), "count of nodes"),
        (lambda: stump().trees.with_nodes(feature=[-1, 0, -1]), "its own ancestor"),
        (lambda: stump().trees.with_nodes(gain=[0]), "differ in length"),
    ],
)
def test_every_index_is_checked(make, cause):
    with pytest.raises(ModelError, match=cause):
        make()


def test_a_tree_past_the_depth_limit_is_refused(monkeypatch):
    monkeypatch.setattr(Limit.DEPTH, "most", 50)
    assert chain(50).trees.height[0] == 50
    with pytest.raises(ModelError, match="levels in a tree, and the limit is 50"):
        chain(51)
