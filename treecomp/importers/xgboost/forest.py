"""XGBoost's model document as an `Ensemble`."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers.fields import Json, float32s, integers, refuse_unknown
from treecomp.importers.options import with_stand_in
from treecomp.importers.xgboost import releases
from treecomp.importers.xgboost.columns import read_columns
from treecomp.importers.xgboost.objectives import booster_output, classifier_output, starting_margins, with_labels
from treecomp.importers.xgboost.releases import Version
from treecomp.importers.xgboost.trees import read_trees
from treecomp.ir import Aggregation, Array, EarlyStop, Ensemble, InputRules, Repeats
from treecomp.ir.arrays import require
from treecomp.ir.limits import Limit
from treecomp.ir.origin import Library, Origin
from treecomp.ir.output import Exponential

_LEARNER_FIELDS = {
    "attributes",
    "feature_names",
    "feature_types",
    "gradient_booster",
    "learner_model_param",
    "objective",
}
_PARAMETER_FIELDS = {"base_score", "boost_from_average", "num_class", "num_feature", "num_target"}
_BOOSTER_FIELDS = {"name", "model", "gbtree", "weight_drop"}
_MODEL_FIELDS = {"cats", "gbtree_model_param", "iteration_indptr", "tree_info", "trees", "weight_drop"}


@dataclass(frozen=True)
class Wrapper:
    """What a scikit-learn wrapper adds to its booster. A wrapper also stops at the best iteration."""

    is_classifier: bool
    classes: Any
    missing: float | None
    best_ntree_limit: int | None  # trees per output, up to the best iteration; before 1.6 a round's size is not saved


@dataclass(frozen=True)
class _Ensemble:
    """The trees as the document has them."""

    trees: list[Json]
    output_of_tree: Array
    dart_weights: Array | None


def from_document(document: Json) -> Ensemble:
    if "learner" not in document:  # a snapshot, which has the training settings beside the model
        document = document["Model"]
    return to_forest(document, _saved_wrapper(document["learner"]["attributes"]))


def _saved_wrapper(attributes: Json) -> Wrapper | None:
    if "scikit_learn" not in attributes:
        return None
    saved = json.loads(attributes["scikit_learn"])
    return Wrapper(
        is_classifier=saved.get("_estimator_type") == "classifier" or "n_classes_" in saved,
        classes=saved.get("classes_"),
        missing=None if saved.get("missing") is None else float(saved["missing"]),
        best_ntree_limit=saved.get("best_ntree_limit", attributes.get("best_ntree_limit")),
    )


def to_forest(document: Json, wrapper: Wrapper | None) -> Ensemble:
    learner = document["learner"]
    version = tuple(integers(document["version"], "version").tolist())
    if "gradient_booster" in learner and "learner_train_param" in learner:
        raise ModelError("this holds XGBoost's settings, not its trees; write the model with save_model")
    parameters = learner["learner_model_param"]
    objective = learner["objective"]["name"]
    refuse_unknown(learner, _LEARNER_FIELDS, "the learner")
    refuse_unknown(parameters, _PARAMETER_FIELDS, "learner_model_param")
    n_outputs = max(1, int(parameters["num_class"]), int(parameters.get("num_target", 1)))
    Limit.OUTPUTS.check(n_outputs)

    model = _tree_model(learner["gradient_booster"])
    ensemble = _ensemble(learner["gradient_booster"], model)
    early_stop = _early_stop(learner["attributes"], ensemble)
    round_starts = _round_starts(model, wrapper, early_stop, n_outputs)

    base = starting_margins(objective, _base_score(parameters, n_outputs), version)
    features, trees = read_trees(ensemble.trees, ensemble.output_of_tree, version)
    columns = read_columns(learner, model, version)
    output_of = classifier_output if wrapper and wrapper.is_classifier else booster_output
    output = with_labels(output_of(objective, n_outputs, version), wrapper.classes if wrapper else None)
    is_dart = ensemble.dart_weights is not None
    starts_at_base = version >= (releases.DART_SUM_STARTS_AT_BASE if is_dart else releases.SUM_STARTS_AT_BASE)
    forest = Ensemble(
        columns=columns,
        features=features,
        trees=trees,
        base=base if starts_at_base else np.zeros_like(base),
        aggregation=Aggregation(bias=None if starts_at_base else base, offset_replaces_start=True),
        rules=_input_rules(version),
        output=replace(output, exponential=Exponential.C_LIBRARY),
        description=f"XGBoost {_release_name(version)}, {objective}",
        early_stop=early_stop,
        origin=Origin(Library.XGBOOST, round_starts),
    )
    if wrapper:
        forest = with_stand_in(forest, wrapper.missing)
    if ensemble.dart_weights is not None:
        rounds_in_place = releases.DART_PREDICTS_IN_PLACE <= version < releases.DART_ROUNDS_ALIKE_IN_PLACE
        predicts_in_place = wrapper is not None
        forest = _weighted(forest, ensemble.dart_weights, through_base=rounds_in_place and predicts_in_place)
    return _up_to_round(forest, early_stop.best_iteration + 1) if wrapper and early_stop else forest


def require_trees(booster_name: str) -> None:
    if booster_name not in ("gbtree", "dart"):
        raise ModelError(f'booster "{booster_name[:100]}" has no trees to compile; train with booster="gbtree"')


def _tree_model(booster: Json) -> Json:
    """The part that holds the trees."""
    require_trees(booster["name"])
    gbtree = booster["gbtree"] if booster["name"] == "dart" else booster
    model: Json = gbtree["model"]
    refuse_unknown(booster, _BOOSTER_FIELDS, "gradient_booster")
    refuse_unknown(model, _MODEL_FIELDS, "the tree model")
    return model


def _ensemble(booster: Json, model: Json) -> _Ensemble:
    weights = _dart_weights(booster, model)
    trees = model["trees"]
    output_of_tree = integers(model["tree_info"], "tree_info")
    counts = {len(trees), len(output_of_tree), int(model["gbtree_model_param"]["num_trees"])}
    if weights is not None:
        counts.add(len(weights))
    require(len(counts) == 1, "its counts of trees disagree")
    return _Ensemble(trees, output_of_tree, weights)


def _dart_weights(booster: Json, model: Json) -> Array | None:
    """They have moved twice between releases."""
    is_in_booster = booster["name"] == "dart" or "weight_drop" in booster
    weights = booster["weight_drop"] if is_in_booster else model.get("weight_drop")
    if weights is None or not len(weights):
        return None
    return float32s(weights, "weight_drop")


def _early_stop(attributes: Json, ensemble: _Ensemble) -> EarlyStop | None:
    best_iteration = attributes.get("best_iteration")
    if best_iteration is None:
        return None
    return EarlyStop(int(best_iteration), saved_trees=len(ensemble.trees))


def _round_starts(model: Json, wrapper: Wrapper | None, early_stop: EarlyStop | None, n_outputs: int) -> Array:
    if "iteration_indptr" in model:
        return integers(model["iteration_indptr"], "iteration_indptr")
    trees_per_output = int(model["gbtree_model_param"].get("num_parallel_tree", 0))
    if not trees_per_output and wrapper and early_stop and wrapper.best_ntree_limit:
        trees_per_output = int(wrapper.best_ntree_limit) // max(1, early_stop.best_iteration + 1)
        require(trees_per_output > 0, "its best iteration has no trees")
    n_trees = len(model["trees"])
    return np.append(np.arange(0, n_trees, n_outputs * max(1, trees_per_output)), n_trees)


def _up_to_round(forest: Ensemble, n_rounds: int) -> Ensemble:
    round_starts = forest.origin.round_starts
    assert round_starts is not None
    require(n_rounds > 0, "its best iteration is negative")
    require(n_rounds < len(round_starts), "its best iteration is past its last")
    used, spare = np.split(np.arange(len(forest.trees)), [round_starts[n_rounds]])
    origin = replace(forest.origin, spare_trees=forest.trees.take(spare) if len(spare) else None)
    return replace(forest, trees=forest.trees.take(used), origin=origin)


def _base_score(parameters: Json, n_outputs: int) -> Array:
    """It is saved as text, which holds one number or a list."""
    saved = np.ravel(json.loads(parameters["base_score"]))
    base_score = float32s(saved, "base_score")
    require(len(base_score) in (1, n_outputs), f"it has {n_outputs} outputs but {len(base_score)} base scores")
    return np.broadcast_to(base_score, n_outputs)


def _input_rules(version: Version) -> InputRules:
    return InputRules(
        masks_frame_codes=version >= releases.RECODES_FRAMES,
        absent=np.nan,
        repeats=Repeats.LAST,
        precision=np.float32,
    )


def _release_name(version: Version) -> str:
    return ".".join(map(str, version)) if version >= releases.STATES_VERSION else "before 1.0"


def _weighted(forest: Ensemble, weights: Array, through_base: bool) -> Ensemble:
    """DART scales each tree. With `through_base`, a leaf is first added to the base and taken off it again."""
    trees = forest.trees
    value = trees.nodes.value
    if through_base:
        output_of_node = trees.first_output[trees.tree]
        base = forest.base[output_of_node, None]
        value = base + value - base
    weight_of_node = weights[trees.tree, None]
    return replace(forest, trees=trees.with_nodes(value=value * weight_of_node))
