import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest

import treecomp
from tests.forests import ZOO, Linear, Split, forest_of
from tests.train.tables import churn
from treecomp.ir import Categories, Coding, Columns
from treecomp.train import DecisionTreeClassifier

AWKWARD = ['a"]; x [label="b', r"\input{secret}$&#%_^~", "</text><script>&amp;", "two\nlines", "né"]


@pytest.fixture(scope="module")
def awkward_tree():
    table = pd.DataFrame({AWKWARD[0] + AWKWARD[1]: AWKWARD})
    return DecisionTreeClassifier(algorithm="id3").fit(table, AWKWARD)


def svg_texts(svg):
    return " ".join(text.text for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text"))


def test_text_names_features_categories_and_missing_values():
    columns = Columns(2, ("age", "plan"), {1: Categories(Coding.LABELS, ("free", "basic", "pro"))})
    root = Split(0, 30.5, Split(1, [0, 2], -1.0, Linear(0.5, [(0, -2.0)], 0.0), missing_right=True), 0.25)
    assert treecomp.to_text(forest_of(root, n_columns=2, columns=columns)).splitlines() == [
        "age <= 30.5 or missing",
        "    plan is free, pro or missing -> 0.5, - 2 * age (weight 1)",
        "    plan is any other -> -1 (weight 1)",
        "age > 30.5 -> 0.25 (weight 1)",
    ]


def test_numeric_labels_are_drawn_as_they_were_given():
    X, y = churn()
    assert "store is -7 ->" in treecomp.to_text(DecisionTreeClassifier(algorithm="id3").fit(X[["store"]], y))


def test_max_depth_sums_up_what_lies_below():
    forest = forest_of(Split(0, 1.0, Split(0, 0.0, 1.0, 2.0), 3.0))
    assert treecomp.to_text(forest, max_depth=1).splitlines()[0] == "x[0] <= 1 or missing -> ... 2 leaves (weight 1)"
    with pytest.raises(treecomp.InputError, match="there is no tree 1; the model has 1"):
        treecomp.to_text(forest, 1)


def test_a_multi_way_split_is_one_node_with_a_branch_for_each_label(awkward_tree):
    assert treecomp.to_dot(awkward_tree).count("n0 -> ") == len(AWKWARD) + 1


@pytest.mark.parametrize("path", sorted(ZOO.glob("*/model.*")), ids=lambda path: path.parent.name + path.suffix)
def test_every_imported_model_can_be_drawn(path):
    try:
        forest = treecomp.load(path)
    except treecomp.ModelError:
        pytest.skip("it is refused")
    if not len(forest.trees):
        pytest.skip("it has no trees")
    n_leaves = forest.trees.n_leaves[0]
    assert treecomp.to_text(forest).count("\n") == max(1, 2 * n_leaves - 2)
    assert (
        treecomp.to_svg(forest).count("<polyline") == treecomp.to_tikz(forest).count(r"\draw[gray]") == 2 * n_leaves - 2
    )


def test_labels_stay_text_in_a_notebooks_picture(awkward_tree):
    picture = treecomp.draw(awkward_tree)
    assert all(label.replace("\n", r"\n") in svg_texts(picture._repr_svg_()) for label in AWKWARD)
    assert repr(picture) == treecomp.to_text(awkward_tree)


@pytest.mark.skipif(not shutil.which("dot"), reason="it needs Graphviz")
def test_labels_stay_text_in_graphviz(awkward_tree):
    svg = subprocess.check_output(["dot", "-Tsvg"], input=treecomp.to_dot(awkward_tree), text=True)
    assert all(label.replace("\n", r"\n") in svg_texts(svg) for label in AWKWARD)


def test_labels_stay_text_in_tikz(awkward_tree):
    assert r"{\char92}input{\char123}secret{\char125}{\char36}{\char38}{\char35}{\char37}" in treecomp.to_tikz(
        awkward_tree
    )


def test_a_drawing_grows_no_faster_than_a_deep_tree():
    root = 0.0
    for level in range(5000):
        root = Split(0, float(level), root, 1.0)
    forest = forest_of(root)
    assert max(len(draw(forest)) for draw in (treecomp.to_text, treecomp.to_dot, treecomp.to_svg)) < 5000 * 1500
