"""Models and answers written by each release of each library."""

import json

import numpy as np
import pytest

import treecomp
from tests.forests import ZOO, assert_few_ulp, assert_same_bits, squeezed
from treecomp.ir import interpreter

CASES = {path.parent.name: json.loads(path.read_text()) for path in sorted(ZOO.glob("*/case.json"))}
MATCHING = [name for name, case in CASES.items() if case["expect"] == "match" and case["input"] == "X.npy"]


def margins_of(name):
    wrapper = ZOO / name / "raw_wrapper.npy"
    return np.load(wrapper if wrapper.exists() else ZOO / name / "raw.npy")


@pytest.mark.parametrize("name", MATCHING)
def test_compiled_models_give_the_librarys_answers(name, build):
    model, X = build(ZOO / name / CASES[name]["model"]), np.load(ZOO / name / "X.npy")
    assert_same_bits(model.predict_raw(X), margins_of(name))
    if (ZOO / name / "raw_wrapper.npy").exists():  # both are plain regressions
        assert_same_bits(model.predict(X), margins_of(name))
    elif name == "xgb34_expectiles":  # its scores are sums, so their error is relative to the largest term
        np.testing.assert_allclose(model.predict(X), np.load(ZOO / name / "out.npy"), rtol=5e-7, atol=5e-7)
    else:
        assert_few_ulp(model.predict(X), np.load(ZOO / name / "out.npy"))


@pytest.mark.parametrize("name", MATCHING)
def test_the_interpreter_gives_the_librarys_margins(name):
    forest = treecomp.load(ZOO / name / CASES[name]["model"])
    assert_same_bits(squeezed(interpreter.margins(forest, np.load(ZOO / name / "X.npy"))), margins_of(name))


@pytest.mark.parametrize("name", [name for name in MATCHING if (ZOO / name / "export.json").exists()])
def test_json_exports_give_the_same_margins(name, build):
    assert_same_bits(build(ZOO / name / "export.json").predict_raw(np.load(ZOO / name / "X.npy")), margins_of(name))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["expect"] == "refuse"])
def test_what_cannot_be_reproduced_is_refused(name):
    causes = {"xgb17_legacy_binary": "legacy binary format", "xgb34_gblinear": '"gblinear" has no trees'}
    with pytest.raises(treecomp.ModelError, match=causes[name]):
        treecomp.load(ZOO / name / CASES[name]["model"])
