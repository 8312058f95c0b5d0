"""What each XGBoost objective does to the base score and to the margin."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from treecomp.c_library import c_library
from treecomp.importers.fields import damaged_or_newer
from treecomp.importers.xgboost import releases
from treecomp.importers.xgboost.releases import Version
from treecomp.ir import Array, Decision, Output, Transform
from treecomp.ir.arrays import require

_TRANSFORMS = {
    **dict.fromkeys(
        (
            *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror"),
            *("reg:quantileerror", "rank:pairwise", "rank:ndcg", "rank:map", "binary:logitraw"),
            *("gpu:reg:linear", "gpu:binary:logitraw"),
        ),
        Transform.IDENTITY,
    ),
    **dict.fromkeys(("binary:logistic", "reg:logistic", "gpu:binary:logistic", "gpu:reg:logistic"), Transform.SIGMOID),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), Transform.EXP),
    **dict.fromkeys(("multi:softprob", "multi:softmax"), Transform.SOFTMAX),
    "binary:hinge": Transform.STEP,
    "reg:expectileerror": Transform.CUMULATIVE_SOFTPLUS,
}
_EPSILON = np.float32(1e-6)


@np.errstate(all="ignore")
def starting_margins(objective: str, base_score: Array, version: Version) -> Array:
    """The base score is stored on the scale of the output, so undo the transform, in float32 as XGBoost does."""
    match _transform_of_base(objective, version):
        case Transform.SIGMOID:
            if version >= releases.CLIPS_LOGISTIC_BASE:
                base_score = np.clip(base_score, _EPSILON, 1 - _EPSILON)
            margins = -_libm("logf", 1 / base_score - 1)
        case Transform.EXP:
            margins = _libm("logf", base_score)
        case Transform.CUMULATIVE_SOFTPLUS:
            gaps = np.maximum(np.diff(base_score) - _EPSILON, _EPSILON)
            inverse_softplus = gaps + _libm("logf", -_libm("expm1f", -gaps))
            margins = np.concatenate([base_score[:1], inverse_softplus])
        case _:
            margins = base_score
    require(~np.isnan(margins), f"its base score is impossible for {objective}")
    return margins


def booster_output(objective: str, n_outputs: int, version: Version) -> Output:
    """What `Booster.predict` gives: scores, except under the two objectives that give a class as a float."""
    transform = _transform(objective, version)
    if objective == "multi:softmax":
        return Output(transform, decision=Decision.LARGEST_MARGIN, classes=np.arange(n_outputs, dtype=np.float32))
    if objective == "binary:hinge":
        return Output(transform, decision=Decision.SCORE_ABOVE, classes=np.arange(2, dtype=np.float32))
    if transform is Transform.SOFTMAX:
        return Output(transform, decision=Decision.LARGEST_SCORE)
    if transform is Transform.SIGMOID:
        return Output(transform, decision=Decision.SCORE_ABOVE)
    return Output(transform)


def classifier_output(objective: str, n_outputs: int, version: Version) -> Output:
    """What `XGBClassifier.predict` gives."""
    transform = _transform(objective, version)
    if objective == "multi:softmax":
        decision = Decision.LARGEST_MARGIN
        classes: Array = np.arange(n_outputs, dtype=np.int32)
    elif transform is Transform.SOFTMAX and n_outputs != 2:
        decision = Decision.LARGEST_SCORE
        classes = np.arange(n_outputs)
    else:  # the wrapper takes any two columns for two labels, even those of multi:softprob
        decision = Decision.SCORE_ABOVE
        classes = np.arange(2, dtype=np.int64 if n_outputs == 1 else np.float64)
    return Output(transform, decision=decision, classes=classes)


def with_labels(output: Output, labels: Any) -> Output:
    """Only wrappers before 1.6 encode labels. Later ones have their numbers for classes."""
    if output.classes is None or labels is None or np.array_equal(labels, output.classes):
        return output
    return replace(output, classes=np.asarray(labels))


def _transform(objective: str, version: Version) -> Transform:
    if objective not in _TRANSFORMS:
        raise damaged_or_newer(f'the objective "{objective}" is unknown')
    if objective == "reg:quantileerror" and version >= releases.SORTS_QUANTILES:
        return Transform.SORT
    return _TRANSFORMS[objective]


def _transform_of_base(objective: str, version: Version) -> Transform:
    """What was applied to the starting margin to give the stored base score."""
    transform = _transform(objective, version)
    if version < releases.STATES_VERSION:
        return Transform.IDENTITY
    if objective == "binary:logitraw" and version < releases.LOGITRAW_BASE_IS_MARGIN:
        return Transform.SIGMOID
    return transform


def _libm(name: str, values: Array) -> Array:
    """A float32 function of the C library, which XGBoost calls. NumPy's can differ in the last bit."""
    function = _c_function(name)
    return np.array([function(value) for value in values.tolist()], np.float32)


@functools.cache
def _c_function(name: str) -> Callable[[float], float]:
    return ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_float)((name, c_library()))
