"""Gradient boosting's estimators: they settle the validation rows, the features and the loss, and keep the result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array, Decision, Output
from treecomp.train.boosting.losses import Loss, loss_named
from treecomp.train.boosting.rounds import Booster
from treecomp.train.boosting.samples import validation_rows
from treecomp.train.boosting.settings import GROWTHS, directions_of
from treecomp.train.boosting.statistics import with_statistics
from treecomp.train.boosting.validation import Validation, target_lines
from treecomp.train.estimator import Regressor
from treecomp.train.examples import Examples, class_weights
from treecomp.train.fitted import Fitted, Method
from treecomp.train.parameters import AMOUNT, FLAG, FUNCTION, NONE, RULES, SHARE, Rule, one_of, whole
from treecomp.train.progress import progress
from treecomp.train.staged import Staged, StagedClassifier

_ROWS_TO_STOP_EARLY = 10_000
_MOST_CATEGORIES_IN_SETS = 10  # for category_encoding="auto"
_AUTO = one_of("auto")
_FRACTION = Rule(lambda x: SHARE.allows(x) and x < 1, "a share between 0 and 1")
_RULES = RULES | {
    **{name: _AUTO | RULES[name] for name in ("max_depth", "max_leaf_nodes", "min_samples_leaf")},
    **dict.fromkeys(("min_child_weight", "min_split_gain", "l1_regularization", "l2_regularization", "tol"), AMOUNT),
    **dict.fromkeys(("alpha", "top_rate", "other_rate", "validation_fraction"), _FRACTION),
    **dict.fromkeys(("bundle_features", "ordered_boosting"), FLAG),
    "category_encoding": one_of("auto", "sets", "statistics"),
    "early_stopping": _AUTO | FLAG,
    "gain": one_of("auto", "newton", "gradient"),
    "growth": one_of("auto", *GROWTHS),
    "max_bins": whole(2, 255),
    "max_features_per_tree": RULES["max_features"],
    "monotonic_cst": Rule(lambda x: isinstance(x, Iterable) and not isinstance(x, str), "a list or a dict") | NONE,
    "n_iter_no_change": whole(1),
    "sampling": one_of("uniform", "goss"),
    "subsample": SHARE,
}


class GradientBoosting(Staged):
    def fit(
        self,
        X: object,
        y: object,
        sample_weight: object = None,
        *,
        X_val: object = None,
        y_val: object = None,
        sample_weight_val: object = None,
    ) -> Self:
        """Train on `X`. `X_val` and `y_val` are a validation set, which takes the place of `validation_fraction`."""
        self._check_parameters()
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise InputError("a validation set needs both X_val and y_val")
        given = None if X_val is None else (X_val, y_val, sample_weight_val)
        self._adopt(*self._train(self._examples(X, y, sample_weight), given))
        return self

    def _train(
        self, examples: Examples, given: tuple[object, object, object] | None = None
    ) -> tuple[Fitted, dict[str, Any]]:
        rng, loss, classes = np.random.default_rng(self._seeds(1)), self._loss_for(examples), examples.classes
        by_column = directions_of(self.monotonic_cst, examples.blank.columns, 0 if classes is None else len(classes))
        stops_early, validation = self._stops_early(examples, loss, has_set=given is not None), None
        if stops_early and not given:
            rows = validation_rows(examples.weights, examples.labels, self.validation_fraction, rng)
            weights = examples.weights.copy()
            validation = Validation(None, rows, target_lines(examples.labels, examples.y)[:, rows], weights[rows])
            weights[rows] = 0
            examples = replace(examples, weights=weights)
        examples = self._encoded(examples, rng)
        if given:
            by_class = (
                np.empty(0)
                if classes is None
                else class_weights(self.class_weight, classes, np.bincount(examples.labels))
            )
            validation = Validation.given(*given, examples, by_class)
        directions = np.append(by_column, np.int8(0))[np.minimum(examples.blank.features.column, len(by_column))]
        with progress(self.verbose, self.n_estimators, "round") as report:
            history = Booster(examples, loss, directions, self, self._threads, rng).run(validation, stops_early, report)
        blank = replace(
            examples.blank, base=history.start, output=_output(loss, classes), description=self._description
        )
        curves = (history.training_loss, history.validation_loss) if loss.has_value else ([], [])
        return Fitted(blank, history.trees, self._threads), {
            "n_estimators_": len(history.trees) // len(history.start),
            "n_iter_": len(history.training_loss),
            "n_trees_per_iteration_": len(history.start),
            "train_loss_": np.array(curves[0]),
            "validation_loss_": np.array(curves[1]),
        }

    def _loss_for(self, examples: Examples) -> Loss:
        if examples.classes is not None:
            if np.count_nonzero(np.bincount(examples.labels, examples.weights)) < 2:
                raise InputError("boosting needs two classes or more, and y has only one class with any weight")
            loss = loss_named(self.loss, 0.0, len(examples.classes))
        else:
            if self.loss == "poisson" and (examples.y.min() < 0 or not (examples.weights @ examples.y).all()):
                raise InputError("loss='poisson' needs targets of zero or more, and some above zero")
            loss = loss_named(self.loss, float(self.alpha), None)
        loss.probe(target_lines(examples.labels, examples.y), examples.weights)
        return loss

    def _stops_early(self, examples: Examples, loss: Loss, has_set: bool) -> bool:
        if self.early_stopping == "auto":
            return loss.has_value and (has_set or examples.table.n_rows > _ROWS_TO_STOP_EARLY)
        if self.early_stopping and not loss.has_value:
            raise InputError("early_stopping needs the loss function to return (gradients, hessians, losses)")
        return bool(self.early_stopping)

    def _encoded(self, examples: Examples, rng: np.random.Generator) -> Examples:
        most = {"auto": _MOST_CATEGORIES_IN_SETS, "sets": np.inf, "statistics": -1}[self.category_encoding]
        columns = np.flatnonzero(examples.n_categories > most)
        return with_statistics(examples, columns, rng) if len(columns) else examples

    def _tree_weights(self) -> Array:
        return np.array([tree.nodes["gain"].sum() for tree in self._fitted.trees])

    def _stages(self, method: Method, X: object) -> Iterator[Array]:
        model = self._fitted
        for count, sums in enumerate(model.running_sums(X), 1):
            if count % model.blank.n_outputs == 0:
                yield model.finish(method, sums, 1.0)


def _output(loss: Loss, classes: Array | None) -> Output:
    if classes is None:
        return loss.link
    decision = Decision.MARGIN_ABOVE if len(classes) == 2 else Decision.LARGEST_MARGIN
    return replace(loss.link, decision=decision, threshold=0.0, classes=classes)


class GradientBoostingClassifier(GradientBoosting, StagedClassifier):
    """Boosted trees, with the methods of XGBoost, LightGBM and CatBoost. docs/boosting.md describes the parameters."""

    _rules: ClassVar[dict[str, Rule]] = _RULES | {"loss": one_of("log_loss", "exponential") | FUNCTION}

    def __init__(
        self,
        *,
        loss: Any = "log_loss",
        n_estimators: int = 500,
        learning_rate: float = 0.05,
        growth: str = "auto",
        gain: str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float = 3.0,
        subsample: float = 1.0,
        sampling: str = "uniform",
        top_rate: float = 0.2,
        other_rate: float = 0.1,
        max_features: float | str | None = 0.5,
        max_features_per_tree: float | str | None = None,
        max_bins: int = 255,
        bundle_features: bool = True,
        categorical_features: Any = "from_dtype",
        category_encoding: str = "auto",
        ordered_boosting: bool = False,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 30,
        tol: float = 1e-7,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())


class GradientBoostingRegressor(GradientBoosting, Regressor):
    """Boosted trees, with the methods of XGBoost, LightGBM and CatBoost. docs/boosting.md describes the parameters."""

    _rules: ClassVar[dict[str, Rule]] = _RULES | {
        "loss": one_of("squared_error", "absolute_error", "huber", "quantile", "poisson") | FUNCTION
    }

    def __init__(
        self,
        *,
        loss: Any = "squared_error",
        alpha: float = 0.9,
        n_estimators: int = 500,
        learning_rate: float = 0.05,
        growth: str = "auto",
        gain: str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: float | str = "auto",
        min_child_weight: float = 1e-3,
        min_split_gain: float = 0.0,
        l1_regularization: float = 0.0,
        l2_regularization: float = 3.0,
        subsample: float = 1.0,
        sampling: str = "uniform",
        top_rate: float = 0.2,
        other_rate: float = 0.1,
        max_features: float | str | None = 0.5,
        max_features_per_tree: float | str | None = None,
        max_bins: int = 255,
        bundle_features: bool = True,
        categorical_features: Any = "from_dtype",
        category_encoding: str = "auto",
        ordered_boosting: bool = False,
        monotonic_cst: Any = None,
        early_stopping: bool | str = "auto",
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 30,
        tol: float = 1e-7,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())
