"""A model's answers as named columns, for files and data frames."""

import numpy as np

from treecomp.ir import Array
from treecomp.predict.model import CompiledModel

_STEMS = {"predict": "prediction", "predict_raw": "margin", "predict_proba": "proba"}


def named_answers(model: CompiledModel, X: object, method: str) -> dict[str, Array]:
    """One column is `prediction`, say. Several are `prediction_0` and so on, or by class, as in `proba_LABEL`."""
    found, stem, classes = getattr(model, method)(X), _STEMS[method], model.classes_
    if isinstance(found, list):
        assert isinstance(classes, list)
        labels = [f"{target}_{label}" for target, own in enumerate(classes) for label in own.tolist()]
        found = np.hstack(found)
    elif found.ndim == 1:
        return {stem: found}
    else:
        labels = output_labels(None if method == "predict" else classes, found.shape[1])
    return {f"{stem}_{label}": column for label, column in zip(labels, found.T, strict=True)}


def output_labels(classes: object, count: int) -> list[str]:
    """The classes, if each output has one of its own, and otherwise the outputs' numbers."""
    by_class = isinstance(classes, np.ndarray) and len(classes) == len(set(map(str, classes))) == count
    return list(map(str, np.asarray(classes).tolist() if by_class else range(count)))
