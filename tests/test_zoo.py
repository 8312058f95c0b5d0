"""Models and answers written by each release of each library."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import treecomp
from tests.forests import ZOO, assert_same_bits, squeezed
from tests.frames import as_arrow, as_polars
from treecomp.ir import interpreter

CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(ZOO.glob("*/case.json"))}
MATCHING = [name for name, case in CASES.items() if case["expect"] == "match"]
REFUSALS = {
    "cat12_embedding": "embedding features",
    "cat12_text": "text features",
    "xgb34_gblinear": '"gblinear" has no trees',
}


def rows_of(name):
    path = ZOO / name / CASES[name]["input"]
    return np.load(path) if path.suffix == ".npy" else pd.read_parquet(path)


def check_margins(name, found):
    wrapper = ZOO / name / "raw_wrapper.npy"
    expected = np.load(wrapper if wrapper.exists() else ZOO / name / "raw.npy")
    if name == "cat12_json":  # CatBoost's own JSON loader rounds some leaves wrongly
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-15)
    else:
        assert_same_bits(found, expected)


def check_scores(found, expected):
    """The zoo's were made with Linux's `exp` and `log1p`. Elsewhere both we and the libraries call the system's own."""
    if sys.platform == "linux" or expected.dtype.kind != "f":
        assert_same_bits(found, expected)
    else:
        np.testing.assert_allclose(found, expected, rtol=0, atol=4 * np.spacing(np.abs(expected).max()))


def check_output(name, model, X):
    expected = np.load(ZOO / name / "out.npy")
    if (ZOO / name / "raw_wrapper.npy").exists():  # both are plain regressions
        check_margins(name, model.predict(X))
    elif name == "cat12_json":  # whose margins differ too
        np.testing.assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-15)
    elif CASES[name]["library"] == "catboost" and model.classes_ is not None:
        check_scores(model.predict_proba(X), expected)
    else:
        check_scores(model.predict(X), expected)


def test_the_zoo_is_whole():
    assert (len(MATCHING), sorted(CASES.keys() - MATCHING)) == (101, sorted(REFUSALS))


@pytest.mark.parametrize("name", MATCHING)
def test_compiled_models_give_the_librarys_answers(name, build):
    model, X = build(ZOO / name / CASES[name]["model"]), rows_of(name)
    check_margins(name, model.predict_raw(X))
    check_output(name, model, X)
    if (ZOO / name / "raw_csr.npy").exists():
        assert_same_bits(model.predict_raw(sparse.csr_matrix(X)), np.load(ZOO / name / "raw_csr.npy"))
    if isinstance(X, pd.DataFrame):
        if name == "xgb21_cat_frame":  # it stores no labels, and only pandas has codes of its own
            labels = {column: X[column].cat.categories for column in X.select_dtypes("category")}
            model = build(model.forest, categories=labels)
        for frame in as_polars(X), as_arrow(X):
            check_margins(name, model.predict_raw(frame))


@pytest.mark.parametrize("name", [name for name in MATCHING if CASES[name]["input"] == "X.npy"])
def test_the_interpreter_gives_the_librarys_margins(name):
    forest = treecomp.load(ZOO / name / CASES[name]["model"])
    check_margins(name, squeezed(interpreter.margins(forest, rows_of(name))))


@pytest.mark.parametrize("name", [name for name in MATCHING if (ZOO / name / "export.json").exists()])
def test_json_exports_give_the_same_answers(name):
    model = treecomp.compile(ZOO / name / "export.json")
    check_margins(name, model.predict_raw(rows_of(name)))
    check_output(name, model, rows_of(name))


@pytest.mark.parametrize("name", REFUSALS)
def test_what_cannot_be_reproduced_is_refused(name):
    with pytest.raises(treecomp.ModelError, match=REFUSALS[name]):
        treecomp.load(ZOO / name / CASES[name]["model"])
