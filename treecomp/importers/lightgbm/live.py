"""A `Booster` or a scikit-learn wrapper in memory: the text that it saves, and what that leaves out."""

from dataclasses import replace
from typing import Any

import numpy as np

from treecomp.errors import ModelError
from treecomp.importers.estimators import NOT_FITTED
from treecomp.importers.lightgbm.forest import to_forest
from treecomp.importers.lightgbm.text import parse_text
from treecomp.ir import Decision, Ensemble, Transform


def from_live(model: Any) -> Ensemble:
    if hasattr(type(model), "booster_"):
        return _from_wrapper(model)
    if not hasattr(type(model), "dump_model"):
        raise ModelError("this is not a model; pass a Booster or one of LightGBM's scikit-learn estimators")
    return _from_booster(model)


def _from_booster(booster: Any) -> Ensemble:
    forest = to_forest(parse_text(booster.model_to_string().encode()))  # which, like predict, stops at the best round
    output = forest.output
    # The text keeps six digits of the sigmoid's slope. A booster that is still training predicts with all of them.
    is_training = hasattr(booster, "train_set")
    if is_training and output.transform is Transform.SIGMOID and output.scale != 1:
        slope = float(booster.params.get("sigmoid", output.scale))
        return replace(forest, output=replace(output, scale=slope))
    return forest


def _from_wrapper(model: Any) -> Ensemble:
    if not hasattr(model, "booster_"):
        raise ModelError(NOT_FITTED)
    if model.get_params().get("pred_early_stop"):
        raise ModelError("pred_early_stop skips trees from row to row; set it to False")
    forest = _from_booster(model.booster_)
    output = forest.output
    # With a custom objective, even a classifier predicts margins.
    if hasattr(model, "predict_proba") and not callable(model.objective_):
        decision = Decision.SCORE_ABOVE if forest.n_outputs == 1 else Decision.LARGEST_SCORE
        n_classes = max(2, forest.n_outputs)  # one that saw a single label never predicts the second
        output = replace(output, decision=decision, classes=np.resize(model.classes_, n_classes))
    # A wrapper has scikit-learn check its rows, which casts Python objects before the booster can.
    rules = replace(forest.rules, objects_as=np.float64)
    return replace(forest, rules=rules, output=output)
