"""How margins become scores, and scores become labels."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from treecomp.ir.arrays import Array, freeze, require

# The least step from one score of CUMULATIVE_SOFTPLUS to the next.
LEAST_STEP = 1e-6


class Transform(Enum):
    IDENTITY = auto()
    SIGMOID = auto()
    EXP = auto()
    SOFTPLUS = auto()  # log(1 + exp(m))
    SIGNED_SQUARE = auto()
    STEP = auto()  # 1 above zero, else 0
    SOFTMAX = auto()
    SORT = auto()  # each row's scores in rising order
    CUMULATIVE_SOFTPLUS = auto()  # m[0], then each score is the one before + LEAST_STEP + softplus(m[j])


class Decision(Enum):
    """How a classifier picks a class. Ties go to the first."""

    ABOVE_HALF = auto()  # a yes or no for each output
    LARGEST_SCORE = auto()
    LARGEST_MARGIN = auto()


@dataclass(frozen=True, eq=False)
class Output:
    """Scores are `transform(margins / divisor * scale)`."""

    transform: Transform = Transform.IDENTITY
    divisor: float = 1.0
    scale: float = 1.0
    decision: Decision | None = None  # None when the model is no classifier
    classes: Array | None = None  # the labels that `predict` gives; None when it gives scores

    def __post_init__(self) -> None:
        require(np.isfinite([self.divisor, self.scale]) & (self.divisor != 0), "its output scale is not a number")
        if self.classes is not None:
            freeze(self, classes=None)
            require(self.decision is not None and self.classes.ndim == 1, "its class labels are not a list")
