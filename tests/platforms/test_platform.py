"""What depends on the system or the CPU. `make platforms` runs this on Windows and on ARM, beside the zoo."""

import json
import os
import platform
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import treecomp
from tests.forests import ZOO, assert_same_bits
from treecomp.backends.host import host_target
from treecomp.predict.shortcut import cpython
from treecomp.train import GradientBoostingClassifier, RandomForestRegressor

ROWS = np.random.default_rng(0).normal(size=(600, 6))
TARGET = ROWS[:, 0] * ROWS[:, 1] + np.sin(3 * ROWS[:, 2])
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")


def assert_as_library(found, expected, multiplies):
    """Where a margin takes a product, the libraries' ARM builds fuse it with the addition, and we keep x86's bits."""
    if IS_ARM and multiplies:
        np.testing.assert_allclose(found, expected, rtol=0, atol=8 * np.spacing(np.abs(expected).max()))
    else:
        assert_same_bits(found, expected)


def test_the_cpus_own_vectors_are_picked():
    assert host_target().name in (["neon"] if IS_ARM else ["avx512vbmi", "avx512", "avx2", "sse4"])


def test_one_row_takes_the_quick_way_in_with_integers_of_any_width():
    assert cpython.IS_KNOWN
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(ROWS * 2**33, TARGET), 10)
    model = treecomp.compile(booster)
    model._predictor._answer_batches = None
    row = [2**33, -(2**32), 2**31, 1, 0.5, None]
    assert model.predict_one(row) == booster.predict(np.array([row], float))[0]


def test_a_kernel_with_a_deep_stack_runs_on_every_thread():
    """Windows commits a stack one page at a time."""
    rows = np.random.default_rng(0).normal(size=(3000, 3000)).astype(np.float32)
    booster = xgboost.train({"max_depth": 2, "colsample_bytree": 0.01}, xgboost.DMatrix(rows[:50], rows[:50, 0]), 600)
    model = treecomp.compile(booster, strategy="lanes", threads=2)
    assert_same_bits(model.predict_raw(rows), booster.inplace_predict(rows, predict_type="margin"))


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "binary:logistic"},
        {"objective": "count:poisson"},
        {"objective": "multi:softprob", "num_class": 2},
        {"rate_drop": 0.3},
    ],
    ids=str,
)
def test_this_platforms_xgboost_gives_the_same_bits(settings):
    booster = xgboost.train(settings, xgboost.DMatrix(ROWS, TARGET > 0), 20)
    model = treecomp.compile(booster)
    rows, is_dart = xgboost.DMatrix(ROWS), "rate_drop" in settings
    assert_as_library(model.predict_raw(ROWS), booster.predict(rows, output_margin=True), is_dart)
    assert_as_library(model.predict(ROWS), booster.predict(rows), is_dart)


@pytest.mark.parametrize("settings", [{"objective": "binary"}, {"linear_tree": True}], ids=str)
def test_this_platforms_lightgbm_gives_the_same_bits(settings):
    booster = lightgbm.train({"verbose": -1, **settings}, lightgbm.Dataset(ROWS, TARGET > 0), 20)
    model = treecomp.compile(booster)
    assert_as_library(model.predict_raw(ROWS), booster.predict(ROWS, raw_score=True), "linear_tree" in settings)
    assert_as_library(model.predict(ROWS), booster.predict(ROWS), "linear_tree" in settings)


@pytest.mark.parametrize("name", ["cat12_scale_bias", "cat12_logloss", "cat12_multiclass"])
def test_this_platforms_catboost_gives_the_same_margins(name):
    library = pytest.importorskip("catboost").CatBoost().load_model(str(ZOO / name / "model.cbm"))
    rows = np.load(ZOO / name / "X.npy")
    margins = treecomp.compile(ZOO / name / "model.cbm").predict_raw(rows)
    assert_as_library(margins, library.predict(rows), multiplies=name == "cat12_scale_bias")


@pytest.mark.skipif(IS_ARM, reason="under QEMU, the C compiler is the host's")
@pytest.mark.skipif(sys.platform == "win32" and "CC" not in os.environ, reason="needs a C compiler, named in CC")
def test_the_c_back_end_builds_and_loads_a_library():
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(ROWS, TARGET), 10)
    assert_same_bits(treecomp.compile(booster, backend="c").predict(ROWS), booster.predict(ROWS))


def test_shap_values_are_the_librarys():
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(ROWS, TARGET), 10)
    np.testing.assert_allclose(
        treecomp.compile(booster).explain(ROWS), booster.predict(ROWS, pred_contrib=True), atol=1e-12
    )


def test_boosting_fits_alike_on_one_thread_and_on_two():
    rows = np.random.default_rng(0).normal(size=(30_000, 6))
    labels = rows[:, 0] * rows[:, 1] > 0
    settings = {"n_estimators": 10, "learning_rate": 0.3, "growth": "leaf_wise", "random_state": 0}
    alone, shared = (GradientBoostingClassifier(**settings, n_jobs=jobs).fit(rows, labels) for jobs in (1, 2))
    assert_same_bits(alone.predict_proba(ROWS), shared.predict_proba(ROWS))
    assert shared.score(rows, labels) > 0.9


def test_a_forest_fits_and_its_file_can_be_replaced_while_a_model_of_it_lives(tmp_path):
    forest = RandomForestRegressor(n_estimators=5, random_state=0).fit(ROWS, TARGET)
    forest.forest_.save(path := tmp_path / "modèle 日本.treecomp")
    model = treecomp.compile(path)
    forest.forest_.save(path)
    assert_same_bits(model.predict(ROWS), forest.predict(ROWS))
    assert forest.score(ROWS, TARGET) > 0.8


def test_the_command_line_takes_any_path_and_prints_any_name(tmp_path):
    def run(*arguments):
        done = subprocess.run([sys.executable, "-m", "treecomp", *arguments], input=b"", capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode("utf-8")

    folder = tmp_path / "données 日本"
    folder.mkdir()
    frame = pd.DataFrame(ROWS, columns=["年齢", "größe", "c", "d", "e", "f"])
    frame.to_csv(rows := folder / "rows.csv", index=False)
    booster = xgboost.train({}, xgboost.DMatrix(frame, TARGET), 5)
    (model := folder / "model.json").write_bytes(booster.save_raw("json"))

    assert "年齢" in run("inspect", model)
    assert json.loads(run("check", model, rows, "--json"))["rows_that_differ"] == 0
    printed = np.loadtxt(run("predict", model, rows).splitlines()[1:], np.float32)
    assert_same_bits(printed, booster.inplace_predict(frame))
    for _ in range(2):
        run("predict", model, rows, "-o", folder / "scores.parquet")
    assert_same_bits(pd.read_parquet(folder / "scores.parquet").to_numpy(np.float32).ravel(), printed)
