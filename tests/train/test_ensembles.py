import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as theirs
from sklearn import tree as their_trees
from sklearn.datasets import load_diabetes, make_classification
from sklearn.model_selection import RepeatedStratifiedKFold, cross_validate

import treecomp
from tests.train.tables import PLAY, WEATHER, churn, real
from treecomp.train import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)

REAL = ["breast_cancer", "digits", "wine", "OJ", "mlc_churn"]


def validated(estimator, name):
    X, y = real(name)
    folds = RepeatedStratifiedKFold(n_splits=4, n_repeats=1 if len(y) > 1000 else 3, random_state=0)
    return cross_validate(estimator, X, y, cv=folds, return_estimator=True)


@pytest.mark.parametrize("name", REAL)
def test_a_forest_scores_like_scikit_learns_and_its_out_of_bag_score_tracks_that(name):
    ours = validated(RandomForestClassifier(oob_score=True, random_state=0), name)
    score = ours["test_score"].mean()
    assert score > validated(theirs.RandomForestClassifier(random_state=0), name)["test_score"].mean() - 0.01
    assert np.mean([forest.oob_score_ for forest in ours["estimator"]]) == pytest.approx(score, abs=0.02)


@pytest.mark.parametrize("name", REAL)
def test_adaboost_scores_like_scikit_learns(name):
    ours, oracle = (validated(kind(random_state=0), name) for kind in (AdaBoostClassifier, theirs.AdaBoostClassifier))
    assert ours["test_score"].mean() > oracle["test_score"].mean() - 0.01


@pytest.mark.parametrize("n_classes", [2, 4])
def test_adaboost_with_exact_search_is_scikit_learns(n_classes):
    X, y = make_classification(800, 8, n_informative=5, n_classes=n_classes, flip_y=0.2, random_state=0)
    X = X.astype(np.float32)
    weights = np.random.default_rng(0).random(800)
    options = {"n_estimators": 15, "learning_rate": 0.7}
    ours = AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), max_bins=None, **options).fit(X, y, weights)
    oracle = theirs.AdaBoostClassifier(their_trees.DecisionTreeClassifier(max_depth=2), **options).fit(X, y, weights)
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, name), getattr(oracle, name))
    for name in "staged_predict", "staged_predict_proba", "staged_decision_function":
        assert_allclose(list(getattr(ours, name)(X)), list(getattr(oracle, name)(X)), atol=1e-12)
    assert_allclose(list(ours.staged_score(X, y)), list(oracle.staged_score(X, y)))
    assert_array_equal(list(ours.staged_predict_proba(X))[-1], treecomp.compile(ours).predict_proba(X))


def test_adaboost_stops_at_a_perfect_tree():
    model = AdaBoostClassifier(DecisionTreeClassifier(algorithm="id3")).fit(WEATHER, PLAY)
    assert (len(model.estimators_), model.estimator_errors_.tolist(), model.score(WEATHER, PLAY)) == (1, [0], 1)


def test_adaboost_stops_at_a_tree_no_better_than_chance_and_fails_if_that_is_the_first():
    assert len(AdaBoostClassifier().fit([[0], [0], [0]], [0, 0, 1]).estimators_) == 1
    with pytest.raises(treecomp.InputError, match="first tree is no better than chance"):
        AdaBoostClassifier().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


def test_adaboost_can_draw_rows_by_weight():
    X, y = churn()
    model = AdaBoostClassifier(resample=True, random_state=0).fit(X, y)
    root = model.estimators_[1].tree_
    assert root.n_node_samples[0] < root.weighted_n_node_samples[0] == len(y)
    assert model.score(*churn(seed=1)) > 0.85


def test_a_bag_averages_its_trees_or_counts_their_votes():
    X, y = churn()
    tree = DecisionTreeClassifier(algorithm="c45", max_depth=2)
    soft, hard = (BaggingClassifier(tree, 7, voting=voting, random_state=0).fit(X, y) for voting in ("soft", "hard"))
    assert_allclose(soft.predict_proba(X), np.mean([member.predict_proba(X) for member in soft.estimators_], axis=0))
    assert_allclose(
        hard.predict_proba(X)[:, 1], np.mean([member.predict(X) == "stays" for member in hard.estimators_], axis=0)
    )


def test_max_features_is_drawn_at_each_split():
    X, y = real("wine")
    bag = BaggingClassifier(max_features=1, bootstrap=False, random_state=0).fit(X, y)
    assert len({member.tree_.feature[0] for member in bag.estimators_}) > 3
    assert all(np.count_nonzero(member.feature_importances_) > 3 for member in bag.estimators_)


@pytest.mark.parametrize(
    ("options", "cover", "distinct"), [({}, 442, 279), ({"max_samples": 0.5, "bootstrap": False}, 221, 221)]
)
def test_each_tree_gets_its_sample(options, cover, distinct):
    roots = [
        member.tree_
        for member in BaggingRegressor(random_state=0, **options).fit(*load_diabetes(return_X_y=True)).estimators_
    ]
    assert {root.weighted_n_node_samples[0] for root in roots} == {cover}
    assert np.mean([root.n_node_samples[0] for root in roots]) == pytest.approx(distinct, rel=0.03)


def test_an_out_of_bag_prediction_owes_nothing_to_its_own_target():
    X, y = load_diabetes(return_X_y=True)
    plain, changed = (
        RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, own) for own in (y, np.r_[1e4, y[1:]])
    )
    assert plain.oob_prediction_[0] == changed.oob_prediction_[0]
    assert 0.3 < plain.oob_score_ < 0.5


def test_rows_that_every_tree_saw_have_no_out_of_bag_prediction():
    with pytest.warns(UserWarning, match="use more trees"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(*real("wine"))
    assert 0.2 < np.isnan(forest.oob_decision_function_).mean() < 0.6
    assert forest.oob_score_ > 0.8


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {"rare": 9}])
def test_class_weights_even_out_the_classes(class_weight):
    forest = RandomForestClassifier(200, class_weight=class_weight, random_state=0)
    forest.fit(np.zeros((1000, 1)), ["rare"] * 100 + ["usual"] * 900)
    assert_allclose(forest.predict_proba_one([0]), 0.5, atol=0.01)


def test_without_a_seed_an_ensemble_follows_numpys():
    def fitted(seed):
        np.random.seed(seed)
        return RandomForestClassifier(5).fit(*churn()).feature_importances_.tolist()

    assert fitted(1) == fitted(1) != fitted(2)
