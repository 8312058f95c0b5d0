"""A packaged model answers as the compiled one does, with nothing but NumPy."""

import importlib
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import treecomp
from tests.forests import ZOO, assert_same_bits
from tests.frames import as_arrow, as_polars
from tests.test_zoo import CASES, MATCHING, rows_of
from treecomp.cli import main

PLAN = 'plan """\n{{ é }}'
SMALL = ZOO / "cat12_logloss/model.cbm"


def unpacked(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture
def imported(tmp_path, monkeypatch):
    def package_and_import(source, **options):
        wheel = treecomp.package(source, tmp_path, name="packed", **options)
        monkeypatch.syspath_prepend(unpacked(wheel, tmp_path / "site"))
        return importlib.import_module("packed")

    yield package_and_import
    for module in [name for name in sys.modules if name.partition(".")[0] == "packed"]:
        del sys.modules[module]


def customers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"spend": rng.lognormal(size=300), PLAN: rng.choice(["free", "it's \\ pro"], 300)})
    steps = make_column_transformer((StandardScaler(), ["spend"]), (OneHotEncoder(), [PLAN]))
    y = np.where((X[PLAN] == "free") & (X["spend"] < 1), "leaves", "stays")
    return X, make_pipeline(steps, RandomForestClassifier(5, random_state=0)).fit(X, y)


@pytest.mark.parametrize("name", MATCHING[::11])
def test_a_package_gives_the_compiled_models_bits(name, imported):
    source, X = ZOO / name / CASES[name]["model"], rows_of(name)
    packed, model = imported(source), treecomp.compile(source)
    assert_same_bits(packed.predict_raw(X), model.predict_raw(X))
    np.testing.assert_array_equal(packed.predict(X), model.predict(X), strict=True)
    assert hasattr(packed, "predict_proba") == hasattr(model, "predict_proba")
    if hasattr(model, "predict_proba"):
        assert_same_bits(packed.predict_proba(X), model.predict_proba(X))


def test_a_pipeline_takes_any_table_and_single_records(imported):
    X, pipeline = customers()
    packed = imported(pipeline, threads=2)
    assert (packed.columns, packed.classes.tolist()) == (("spend", PLAN), ["leaves", "stays"])
    assert packed.labels == {PLAN: ("free", "it's \\ pro")}
    for table in X, as_polars(X), as_arrow(X), X.to_dict("records"):
        assert_same_bits(packed.predict_proba(table), pipeline.predict_proba(X))
    many_narrow = pd.concat([X.astype({"spend": np.float32})] * 4000)
    assert_same_bits(packed.predict_proba(many_narrow), pipeline.predict_proba(many_narrow))
    record = X.to_dict("records")[0]
    assert packed.predict_one(record) == pipeline.predict(X)[0]
    assert_same_bits(packed.predict_proba_one(record), pipeline.predict_proba(X)[0])
    with pytest.raises(packed.InputError, match="'gold', a label that the model never saw"):
        packed.predict_one({"spend": 1, PLAN: "gold"})


def test_sparse_rows_are_refused(imported):
    with pytest.raises(ValueError, match="no sparse rows"):
        imported(SMALL, strategy="walk").predict(sparse.csr_matrix(rows_of("cat12_logloss")))


def test_pip_installs_it_and_it_hashes_labels_with_numpy_alone(tmp_path):
    source = ZOO / "cat11_ctr" / CASES["cat11_ctr"]["model"]
    assert CliRunner().invoke(main, ["compile", str(source), "-o", str(tmp_path / "churn.whl")]).exit_code == 0
    (wheel,) = tmp_path.glob("churn-1.0-py3-none-*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "empty"], check=True)
    python = tmp_path / "empty/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", wheel], check=True)
    rows = rows_of("cat11_ctr")[:20].astype(object).to_numpy().tolist()
    program = "import churn, json, sys; print(churn.predict_raw(json.load(sys.stdin)).tolist())"
    printed = subprocess.check_output([python, "-I", "-c", program], input=json.dumps(rows), text=True)
    assert json.loads(printed) == treecomp.compile(source).predict_raw(rows).tolist()


def test_a_wheel_for_another_platform_has_its_tag_and_library_and_always_the_same_bytes(tmp_path):
    first, second = (treecomp.package(SMALL, tmp_path / folder, target="aarch64-macos") for folder in "ab")
    assert first.name == "model-1.0-py3-none-macosx_11_0_arm64.whl"
    assert "model/_treecomp/packaged/kernels.dylib" in zipfile.ZipFile(first).namelist()
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "json"}, "no keyword or module"),
        ({"name": "../up"}, "must be letters"),
        ({"version": "1.0\nRequires-Dist: other"}, "the version must be"),
        ({"target": "cortex-m0"}, "a wheel's target must be one of x86-64"),
        ({"threads": 0}, "threads must be"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(options, message, tmp_path):
    with pytest.raises(treecomp.InputError, match=message):
        treecomp.package(SMALL, tmp_path, **options)
    assert not list(tmp_path.iterdir())
