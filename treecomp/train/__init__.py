"""Estimators in scikit-learn's style. A fitted one holds a `Forest`, and is a source for `compile` and `export`."""

from treecomp.train.adaboost import AdaBoostClassifier
from treecomp.train.bagging import BaggingClassifier, BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from treecomp.train.boosting.estimators import GradientBoostingClassifier, GradientBoostingRegressor
from treecomp.train.trees import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = [
    "AdaBoostClassifier",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
