"""What a model's methods ask of its kernel, and what they make of the replies."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from treecomp.errors import ModelError
from treecomp.ir.arrays import Array
from treecomp.ir.output import Output


class Answer(IntEnum):
    """What a kernel can be asked for."""

    MARGINS = 0
    SCORES = 1
    NO_AND_YES = 2  # one minus the only score, then the score
    CLASSES = 3  # as class numbers
    DECISION_VALUES = 4  # of a combination; an ensemble's are its margins


class Answers(NamedTuple):
    """All that it takes to answer for a model, beside its kernel."""

    description: str
    output: Output
    widths: tuple[int, ...]  # by `Answer`: how many numbers a row gets
    dtypes: tuple[np.dtype[Any], ...]  # by `Answer`: what the kernel writes
    is_combination: bool
    # Under multi:softmax XGBoost gives only classes, and its classifier works the probabilities out in NumPy.
    has_numpy_softmax: bool

    @property
    def prediction(self) -> Answer:
        """What `predict` asks for."""
        if self.output.classes is not None:
            return Answer.CLASSES
        return Answer.MARGINS if self.output.predicts_margins else Answer.SCORES

    @property
    def probability(self) -> Answer:
        """What `predict_proba` asks for."""
        has_one_score = self.widths[Answer.SCORES] == 1
        return Answer.NO_AND_YES if self.output.is_yes_or_no and has_one_score else Answer.SCORES

    @property
    def classes(self) -> Array | list[Array] | None:
        """The labels that `predict` gives, as a list for each target if there are several; None if it gives numbers."""
        output = self.output
        if output.classes is None or not output.class_counts:
            return output.classes
        return np.split(output.classes, np.cumsum(output.class_counts)[:-1])

    def empty(self, n_rows: int, answer: Answer) -> Array:
        """Room for a call's results, which have no axis for outputs if there is only one."""
        width = self.widths[answer]
        labels = self.output.classes if answer is Answer.CLASSES else None
        return np.empty(
            (n_rows, width) if width > 1 else n_rows, self.dtypes[answer] if labels is None else labels.dtype
        )

    def respond(self, method: str, ask: Callable[[Answer], Array]) -> Any:
        output = self.output
        if method == "predict":
            return ask(self.prediction)
        if method == "decision_function" and output.outlier_score is not None:
            return ask(Answer.SCORES) - output.outlier_score
        if method == "decision_function" and self.is_combination:
            return ask(Answer.DECISION_VALUES)
        if method in ("predict_raw", "decision_function"):
            return ask(Answer.MARGINS)
        if not output.gives_probabilities:
            raise ModelError(f"this model ({self.description}) gives no probabilities; use predict")
        scores = _softmax(ask(Answer.MARGINS)) if self.has_numpy_softmax else ask(self.probability)
        if method == "predict_log_proba":
            with np.errstate(divide="ignore"):
                scores = np.log(scores)
        scores = scores if scores.ndim == 2 else scores[:, None]
        if not output.class_counts:
            return scores
        if output.is_multi_label:
            return scores[:, 1::2]
        return np.split(scores, np.cumsum(output.class_counts)[:-1], axis=1)


def first_row(probabilities: Array | list[Array]) -> Any:
    """A model of several targets has an array for each."""
    return [target[0] for target in probabilities] if isinstance(probabilities, list) else probabilities[0]


def _softmax(margins: Array) -> Array:
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
