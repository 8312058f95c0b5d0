"""Freshly trained LightGBM models against LightGBM."""

import json

import lightgbm
import numpy as np
import pytest

import treecomp
from tests.forests import BLOCK_EDGES, assert_few_ulp, assert_same_bits, hard_rows
from tests.importers.training import CATEGORY_COLUMNS, pick, table, target

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

OBJECTIVES = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], "real"),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "positive"),
    **dict.fromkeys(["binary", "cross_entropy", "cross_entropy_lambda", "lambdarank", "rank_xendcg"], "binary"),
    **dict.fromkeys(["multiclass", "multiclassova"], "classes"),
}
QUIET = {"verbose": -1, "num_threads": 1}
X, SIGNAL = table(np.random.default_rng(1))


def train(objective, rng):
    rows, signal = table(rng, 1500)
    params = {
        "objective": objective,
        "num_leaves": pick(rng, 2, 7, 31, 300),
        "min_data_in_leaf": pick(rng, 1, 20),
        "min_data_per_group": 5,
        "max_bin": pick(rng, 7, 255, 1000),
        "sigmoid": pick(rng, 1, 0.7),
        "reg_sqrt": OBJECTIVES[objective] == "real" and rng.random() < 0.3,
        "num_class": 3 if OBJECTIVES[objective] == "classes" else 1,
        **pick(rng, {}, {}, {"zero_as_missing": True}, {"use_missing": False}),
        **pick(rng, {}, {"boosting": "dart"}, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.7}),
        **QUIET,
    }
    params["linear_tree"] = objective != "regression_l1" and "zero_as_missing" not in params and rng.random() < 0.3
    categories = pick(rng, [], CATEGORY_COLUMNS)
    data = lightgbm.Dataset(
        rows, target(OBJECTIVES[objective], signal), group=[50] * 30, categorical_feature=categories
    )
    return lightgbm.train(params, data, pick(rng, 1, 5, 12))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(5))
def test_random_boosters_give_lightgbms_bits(objective, seed, tmp_path):
    rng = np.random.default_rng([seed, *objective.encode()])
    booster = train(objective, rng)
    booster.save_model(tmp_path / "model.txt")
    (tmp_path / "model.json").write_text(json.dumps(booster.dump_model()))
    source = pick(rng, booster, booster.dump_model(), tmp_path / "model.txt", tmp_path / "model.json")
    strategy = pick(rng, "auto", "bitsliced", "walk", "branches")
    model = treecomp.compile(source, strategy=strategy, backend=pick(rng, "llvm", "llvm", "c"))
    for dtype in (np.float32, np.float64):
        rows = hard_rows(model.forest, 1100, dtype=dtype)
        margins = booster.predict(rows, raw_score=True)
        for count in (*BLOCK_EDGES, len(rows)):
            assert_same_bits(model.predict_raw(rows[:count]), margins[:count])
        assert_few_ulp(model.predict(rows), booster.predict(rows))


def squared_error(y, margin):
    return margin - y, np.ones_like(y)


WRAPPERS = {
    "regressor": (lightgbm.LGBMRegressor, {}, SIGNAL),
    "text labels": (lightgbm.LGBMClassifier, {}, np.array(["yes", "no"])[target("binary", SIGNAL)]),
    "booleans": (lightgbm.LGBMClassifier, {}, SIGNAL > 0),
    "multi-class": (lightgbm.LGBMClassifier, {}, target("classes", SIGNAL) * 10 - 5),
    "one against all": (lightgbm.LGBMClassifier, {"objective": "multiclassova"}, target("classes", SIGNAL)),
    "custom objective": (lightgbm.LGBMClassifier, {"objective": squared_error}, SIGNAL > 0),
}


@pytest.mark.parametrize("kind", WRAPPERS)
def test_a_wrapper_predicts_as_itself(kind):
    estimator, params, y = WRAPPERS[kind]
    wrapper = estimator(n_estimators=8, verbose=-1, n_jobs=1, **params).fit(X, y)
    model = treecomp.compile(wrapper)
    rows = np.vstack([X, hard_rows(model.forest, 500)])
    assert_same_bits(model.predict_raw(rows), wrapper.predict(rows, raw_score=True))
    assert model.predict(rows).dtype == wrapper.predict(rows).dtype
    np.testing.assert_array_equal(model.predict(rows), wrapper.predict(rows))
    if model.classes_ is not None:
        np.testing.assert_allclose(model.predict_proba(rows), wrapper.predict_proba(rows), rtol=1e-15, atol=4e-16)


def test_a_booster_that_is_still_training_keeps_its_best_iteration_and_its_exact_sigmoid():
    y = target("binary", SIGNAL)
    booster = lightgbm.train(
        {"objective": "binary", "sigmoid": 0.123456789, "learning_rate": 1, "early_stopping_round": 3, **QUIET},
        lightgbm.Dataset(X[:400], y[:400]),
        valid_sets=[lightgbm.Dataset(X[400:], y[400:])],
        keep_training_booster=True,
    )
    assert booster.num_trees() > booster.best_iteration
    assert_few_ulp(treecomp.compile(booster).predict(X), booster.predict(X))


def test_trees_with_different_missing_modes_and_leaves_share_a_model():
    first = lightgbm.train({"zero_as_missing": True, **QUIET}, lightgbm.Dataset(X, SIGNAL), 3)
    params = {"linear_tree": True, "zero_as_missing": False, **QUIET}
    booster = lightgbm.train(params, lightgbm.Dataset(X, SIGNAL), 3, init_model=first)
    model = treecomp.compile(booster)
    rows = hard_rows(model.forest, 2000)
    assert_same_bits(model.predict_raw(rows), booster.predict(rows, raw_score=True))


@pytest.mark.parametrize("convert", [np.int64, np.float64, np.float32, np.ndarray.tolist])
def test_integers_are_cast_to_float32_as_lightgbm_casts_them(convert):
    rows = 2**24 + np.arange(200)[:, None]
    params = {"min_data_in_leaf": 1, "min_data_in_bin": 1, "num_leaves": 200, **QUIET}
    booster = lightgbm.train(params, lightgbm.Dataset(rows.astype(float), np.arange(200)), 2)
    assert_same_bits(treecomp.compile(booster).predict(convert(rows)), booster.predict(convert(rows)))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lightgbm.LGBMClassifier(), "LGBMClassifier: the model is not fitted"),
        (lightgbm.Dataset(X), "Dataset: this is not a model"),
        (lightgbm.CVBooster(), "CVBooster: this is not a model"),
    ],
    ids=["unfitted", "data", "cross-validation"],
)
def test_objects_that_hold_no_trees_are_refused(source, cause):
    with pytest.raises(treecomp.ModelError, match=cause):
        treecomp.load(source)
