import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost

import treecomp
from tests.forests import ZOO
from tests.importers.training import table
from tests.test_zoo import CASES, MATCHING, rows_of

README = (Path(__file__).parent.parent.parent / "README.md").read_text()


def test_the_readmes_commands_work_in_order(run):
    Path("rows.csv").rename("customers.csv")
    commands = [
        line.split("#")[0].removeprefix("treecomp ")
        for line in re.findall(r"^treecomp .*churn\.treecomp.*", README, re.MULTILINE)
    ]
    assert [command.split()[0] for command in commands] == ["train", "inspect", "check", "predict", "compile"]
    trained, inspected, checked, _, compiled = map(run, commands)
    assert "Confusion matrix" in trained
    assert "basic, free, pro" in inspected
    assert "Rows that differ: 0" in checked
    assert "Flash bytes" in compiled


@pytest.mark.parametrize("estimator", ["boosting", "forest", "bagging", "adaboost", "tree"])
def test_every_estimator_trains_and_is_measured_on_unseen_rows(run, estimator, customers):
    report = json.loads(
        run(f"train rows.csv --target left --ignore id --estimator {estimator} --cv 3 -o new.treecomp --json")
    )
    assert 0.65 < report["metrics"]["accuracy"] < 0.95
    counts = np.array([row[1:] for row in report["confusion_matrix"]["rows"]])
    assert (counts.sum(), counts.trace() / 300) == (300, report["metrics"]["accuracy"])
    assert sum(report["importances"].values()) == pytest.approx(1)
    model = treecomp.compile("new.treecomp")
    assert model.forest.columns.names == ("plan", "region", "months", "spend")
    assert model.score(customers, customers["left"]) > report["metrics"]["accuracy"]


def test_a_numeric_target_is_a_regression_and_parameters_can_be_set(run):
    options = "--ignore id --categorical spend --estimator bagging --set estimator__max_depth=2 --set max_bins=none"
    report = json.loads(run(f"train rows.csv --target months {options} -o new.treecomp --json"))
    assert (report["estimator"], report["measured_on"], list(report["metrics"])) == (
        "BaggingRegressor",
        "60 held-out rows",
        ["rmse", "mae", "r2"],
    )
    assert "spend" in report["categorical"]
    assert json.loads(run("inspect new.treecomp --json"))["size"]["depth"] == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target gone", "has no column 'gone'"),
        ("--target spend", "the target 'spend' is missing in row"),
        ("--target months --estimator adaboost", "is for classification"),
        ("--target left --set depth=3", "--set takes NAME=VALUE, not 'depth=3'"),
        ("--target left --set max_depth=deep", "'max_depth' parameter"),
        ("--target left --cv 1000", "n_splits=1000"),
    ],
)
def test_a_mistake_in_training_gets_one_line(run, options, message):
    said = run(f"train rows.csv -o new.treecomp {options}", status=1)
    assert message in said
    assert (said.count("\n"), Path("new.treecomp").exists()) == (1, False)


def test_inspect_describes_and_draws(run):
    report = json.loads(run("inspect --json", path := ZOO / "cat12_ctr_combinations/model.cbm"))
    assert (report["source"], report["importance_measure"], sum(report["importances"].values())) == (
        "CatBoost",
        "splits",
        pytest.approx(1),
    )
    assert "bitsliced from" in report["strategy"]
    assert run("inspect --tree 2 --format dot --max-depth 1", path) == treecomp.to_dot(path, 2, max_depth=1)


# Each of these versions has rules that the installed one shares.
CHECKED = [name for name in MATCHING if re.match("xgb21|xgb3[01]|lgb|cat12", name) and name != "cat12_json"]


@pytest.mark.parametrize("name", CHECKED[::3])
def test_check_finds_the_librarys_bits_on_rows_made_from_the_model(run, name):
    report = json.loads(run("check --json", ZOO / name / CASES[name]["model"]))
    assert (
        report["compared_with"][:3].lower() in ("xgb", "lig", "cat"),
        report["rows"],
        report["rows_that_differ"],
    ) == (True, 20_000, 0)


def test_check_takes_a_file_of_rows_and_fails_on_a_difference(run, monkeypatch):
    rows_of("cat12_ctr").to_parquet("zoo.parquet")
    assert "Rows that differ: 0" in run("check", ZOO / "cat12_ctr/model.cbm", "zoo.parquet")
    monkeypatch.setattr("treecomp.CompiledModel.predict_raw", lambda model, X: np.zeros((len(X), 2)))
    assert "Rows that differ: 300" in run("check model.treecomp rows.csv", status=1)


def test_bench_times_both(run, monkeypatch):
    monkeypatch.setattr("treecomp.cli.checking._SECONDS", 0)
    report = json.loads(run("bench --json --cpu portable", ZOO / "lgb47_binary/model.txt"))
    assert [row[0] for row in report["microseconds_a_call"]["rows"]] == [1, 100, 20_000]
    assert report["compared_with"].startswith("LightGBM")
    assert report["cpu"] == "portable"


def test_help_loads_nothing_heavy():
    program = "import sys, treecomp.cli; print(sys.modules.keys() & {'numpy', 'llvmlite', 'duckdb'})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize(
    "name",
    [
        "cat12_json/model.json",
        "cat12_depthwise/export.json",
        "cat12_scale_bias/export.json",
        "cat12_ctr/export.json",
        "cat12_multiclass/export.json",
    ],
)
def test_check_gives_catboost_the_digits_that_its_json_reader_loses(run, name):
    assert json.loads(run("check --json", ZOO / name))["rows_that_differ"] == 0


def test_inspect_says_which_trees_of_an_early_stopped_file_are_used(run):
    X, signal = table(np.random.default_rng(0))
    wrapper = xgboost.XGBRegressor(learning_rate=1, early_stopping_rounds=5, n_jobs=1)
    wrapper.fit(X[:400], signal[:400], eval_set=[(X[400:], signal[400:])], verbose=False).save_model("wrapper.json")
    wrapper.get_booster().save_model("booster.json")
    best = wrapper.best_iteration
    for name, used in ("wrapper", f"the first {best + 1} of {best + 6}"), ("booster", f"all {best + 6}"):
        report = json.loads(run(f"inspect --json {name}.json"))
        assert (report["best_iteration"], report["trees_used"].split(",")[0]) == (best, used)
