"""Freshly trained XGBoost models against XGBoost."""

import json

import numpy as np
import pytest
import xgboost

import treecomp
from tests.forests import BLOCK_EDGES, ZOO, assert_few_ulp, assert_same_bits, hard_rows
from tests.importers.training import CATEGORY_COLUMNS, pick, table, target

OBJECTIVES = {
    **dict.fromkeys(["reg:squarederror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"], "real"),
    **dict.fromkeys(["reg:squaredlogerror", "count:poisson", "reg:gamma", "reg:tweedie"], "positive"),
    **dict.fromkeys(["survival:cox", "survival:aft"], "positive"),
    **dict.fromkeys(["reg:logistic", "binary:logistic", "binary:logitraw", "binary:hinge"], "binary"),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], "binary"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "classes"),
}
X, SIGNAL = table(np.random.default_rng(1))


def finite_rows(forest, n_rows=1100):
    """A DMatrix refuses infinities."""
    return np.clip(hard_rows(forest, n_rows), -3e38, 3e38)


def train(objective, rng):
    rows, signal = table(rng)
    y, method = target(OBJECTIVES[objective], signal), pick(rng, "hist", "hist", "approx", "exact")
    params = {
        "objective": objective,
        "tree_method": method,
        "max_depth": pick(rng, 1, 3, 6, 12),
        "eta": rng.uniform(0.05, 0.6),
        "gamma": pick(rng, 0, 0.5),
        "max_bin": pick(rng, 8, 256, 1024),
        "min_child_weight": pick(rng, 0.01, 1),
        "nthread": 1,
        **pick(rng, {}, {"base_score": rng.uniform(0.01, 0.99)}),
    }
    if objective not in ("reg:absoluteerror", "reg:quantileerror"):
        params |= pick(rng, {}, {"booster": "dart", "rate_drop": 0.3}, {"num_parallel_tree": 3, "subsample": 0.7})
    if objective == "reg:quantileerror":
        params["quantile_alpha"] = [0.45, 0.5, 0.55]
    if OBJECTIVES[objective] == "classes":
        params["num_class"] = 3
    if objective in ("reg:squarederror", "binary:logistic") and rng.random() < 0.6:
        y = np.stack([y, y[::-1]], axis=1)
    vector_leaves = method == "hist" and (y.ndim == 2 or "num_class" in params) and "booster" not in params
    if vector_leaves and rng.random() < 0.7:
        params["multi_strategy"] = "multi_output_tree"
    types = None
    if method != "exact" and "multi_strategy" not in params and rng.random() < 0.6:
        types = ["c" if j in CATEGORY_COLUMNS else "q" for j in range(rows.shape[1])]
    data = xgboost.DMatrix(rows, y, feature_types=types, enable_categorical=True)
    if objective == "survival:aft":
        data.set_info(label_lower_bound=y, label_upper_bound=y)
    return xgboost.train(params, data, pick(rng, 1, 5, 12))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", range(4))
def test_random_boosters_give_xgboosts_bits(objective, seed, tmp_path):
    rng = np.random.default_rng([seed, *objective.encode()])
    booster = train(objective, rng)
    booster.save_model(path := tmp_path / pick(rng, "model.json", "model.ubj"))
    strategy = pick(rng, "auto", "bitsliced", "walk", "branches")
    model = treecomp.compile(pick(rng, booster, path), strategy=strategy, backend=pick(rng, "llvm", "llvm", "c"))
    rows = finite_rows(model.forest)
    margins = booster.predict(xgboost.DMatrix(rows), output_margin=True)
    for count in (*BLOCK_EDGES, len(rows)):
        assert_same_bits(model.predict_raw(rows[:count]), margins[:count])
    assert_few_ulp(model.predict(rows), booster.predict(xgboost.DMatrix(rows)))
    if "weight_drop" not in booster.save_raw("json").decode():  # DART rounds otherwise in place
        rows = hard_rows(model.forest, 600)
        assert_same_bits(model.predict_raw(rows), booster.inplace_predict(rows, predict_type="margin"))


@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson"])
def test_base_scores_go_through_the_link_to_the_last_bit(objective):
    data = xgboost.DMatrix(X[:4], [0, 1, 0, 1])
    for base_score in np.random.default_rng(0).uniform(0.001, 0.999, 300):
        booster = xgboost.train({"objective": objective, "base_score": base_score, "eta": 0, "nthread": 1}, data, 1)
        assert treecomp.load(booster).base[0] == booster.predict(xgboost.DMatrix(X[:1]), output_margin=True)[0]


BINARY, CLASSES = target("binary", SIGNAL), target("classes", SIGNAL)
WRAPPERS = {
    "regressor": (xgboost.XGBRegressor, {}, SIGNAL),
    "dart": (xgboost.XGBRegressor, {"booster": "dart", "rate_drop": 0.3}, SIGNAL),
    "multi-class dart": (xgboost.XGBClassifier, {"booster": "dart", "rate_drop": 0.3}, CLASSES),
    "forest": (xgboost.XGBRFClassifier, {}, CLASSES),
    "binary": (xgboost.XGBClassifier, {}, BINARY),
    "hinge": (xgboost.XGBClassifier, {"objective": "binary:hinge"}, BINARY),
    "logitraw": (xgboost.XGBClassifier, {"objective": "binary:logitraw"}, BINARY),
    "multi-class": (xgboost.XGBClassifier, {}, CLASSES),
    "softmax": (xgboost.XGBClassifier, {"objective": "multi:softmax"}, CLASSES),
    "softprob of two": (xgboost.XGBClassifier, {"objective": "multi:softprob", "num_class": 2}, BINARY),
    "multi-label": (xgboost.XGBClassifier, {}, np.stack([BINARY, BINARY[::-1], CLASSES == 1], axis=1)),
    "early stopping": (xgboost.XGBClassifier, {"early_stopping_rounds": 2, "learning_rate": 1.5}, CLASSES),
}


@pytest.mark.parametrize("kind", WRAPPERS)
@pytest.mark.parametrize("saved", [False, True])
def test_a_wrapper_and_its_file_predict_as_the_wrapper_does(kind, saved, tmp_path):
    estimator, params, y = WRAPPERS[kind]
    wrapper = estimator(n_estimators=15, n_jobs=1, **params)
    wrapper.fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])], verbose=False)
    wrapper.save_model(tmp_path / "model.json")
    model = treecomp.compile(tmp_path / "model.json" if saved else wrapper)
    rows = np.vstack([X, hard_rows(model.forest, 500)])
    assert_same_bits(model.predict_raw(rows), wrapper.predict(rows, output_margin=True))
    assert_same_bits(model.predict(rows), wrapper.predict(rows))
    if hasattr(wrapper, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(rows), wrapper.predict_proba(rows), rtol=5e-7, atol=2e-7)
        np.testing.assert_array_equal(model.classes_, wrapper.classes_)
    else:
        assert model.classes_ is None


def test_a_booster_uses_every_tree_after_early_stopping():
    wrapper = xgboost.XGBRegressor(early_stopping_rounds=3, learning_rate=1.5, n_jobs=1)
    booster = wrapper.fit(X[:400], SIGNAL[:400], eval_set=[(X[400:], SIGNAL[400:])], verbose=False).get_booster()
    assert len(treecomp.load(booster).trees) == len(treecomp.load(wrapper).trees) + 3


def test_a_stand_in_for_nan_comes_from_the_wrapper_or_the_caller():
    rows = np.nan_to_num(X + np.where(X[:, :1] == 1, np.nan, 0), nan=-999.1)
    wrapper = xgboost.XGBRegressor(n_estimators=5, missing=-999.1, n_jobs=1).fit(rows, SIGNAL)
    rows[::7, 4] = np.nan
    assert_same_bits(treecomp.compile(wrapper).predict(rows), wrapper.predict(rows))
    assert_same_bits(treecomp.compile(wrapper.get_booster(), missing=-999.1).predict(rows), wrapper.predict(rows))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int32])
def test_integers_are_cast_as_xgboost_casts_them(dtype):
    rows = (2**24 + np.arange(200)[:, None]).astype(dtype)
    wrapper = xgboost.XGBRegressor(n_estimators=3, n_jobs=1).fit(rows, np.arange(200))
    assert_same_bits(treecomp.compile(wrapper).predict(rows), wrapper.predict(rows))


@pytest.mark.parametrize("threshold", ["-Infinity", "Infinity", "7.038531E-26", "0E0", "-3.4028235E38"])
def test_extreme_thresholds_are_read_as_xgboost_reads_them(threshold):
    document = json.loads(xgboost.train({"max_depth": 1}, xgboost.DMatrix(X, SIGNAL), 1).save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][0] = "here"
    content = bytearray(json.dumps(document).replace('"here"', threshold).encode())
    model, booster = treecomp.compile(content), xgboost.Booster(model_file=content)
    rows = hard_rows(model.forest, 500)
    assert_same_bits(model.predict_raw(rows), booster.inplace_predict(rows))


@pytest.mark.parametrize(("version", "right"), [([1, 7, 2], [-5, 3, 32, 1e9]), ([1, 7, 3], [3])])
def test_stray_codes_followed_missing_values_until_1_7_3(version, right):
    data = xgboost.DMatrix([[3], [4]], [1, 0], feature_types=["c"], enable_categorical=True)
    document = json.loads(xgboost.train({"min_child_weight": 0}, data, 1).save_raw("json")) | {"version": version}
    tree = document["learner"]["gradient_booster"]["model"]["trees"][0]
    tree |= {"categories": [3], "default_left": [0, 0, 0], "split_conditions": [0, -9, 9]}
    codes = np.array([-5, 0, 3, 31, 32, 1e9])
    assert codes[treecomp.compile(document).predict(codes[:, None]) > 0].tolist() == right


def test_before_1_6_only_the_wrappers_tree_limit_tells_how_long_a_round_is():
    document = json.loads((ZOO / "xgb13_logistic/model.json").read_text())
    saved = json.dumps({"num_parallel_tree": 2, "best_iteration": 2, "best_ntree_limit": 6})
    document["learner"]["attributes"] = {"best_iteration": "2", "scikit_learn": saved}
    assert len(treecomp.load(document).trees) == 6


def test_real_feature_names_are_kept():
    assert treecomp.load(ZOO / "xgb34_regression/model.json").columns.names[2:5] == ("*/ x /*", "größe", "日本")
    assert treecomp.load(ZOO / "xgb34_cat_codes/model.json").columns.names is None


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (xgboost.XGBClassifier(), "XGBClassifier: the model is not fitted"),
        (xgboost.Booster(), "Booster: the model is not fitted"),
        (xgboost.DMatrix(X), "DMatrix: this is not a model"),
    ],
)
def test_objects_that_hold_no_trees_are_refused(source, cause):
    with pytest.raises(treecomp.ModelError, match=cause):
        treecomp.load(source)
