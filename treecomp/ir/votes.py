"""AdaBoost's weighted vote (SAMME) as a sum of leaves.

A tree gives its weight to its class, and takes as much from the others. Of two classes, the second's sum is enough.
"""

import numpy as np

from treecomp.ir.arrays import Array
from treecomp.ir.output import Aggregation, Decision, Output, Transform


def leaves(chosen: Array, weight: float, n_classes: int) -> Array:
    """The values of nodes that vote for these class numbers."""
    votes = np.where(chosen[:, None] == np.arange(n_classes), weight, -1 / (n_classes - 1) * weight)
    return votes[:, 1:] if n_classes == 2 else votes


def count(classes: Array, total_weight: float) -> tuple[Array, Output, Aggregation]:
    """The base, and how the sums become answers."""
    if len(classes) == 2:
        output = Output(Transform.SIGMOID, decision=Decision.MARGIN_ABOVE, threshold=0.0, classes=classes)
        return np.zeros(1), output, Aggregation(divisor=total_weight, scale=2.0)
    output = Output(Transform.SOFTMAX, len(classes) - 1, decision=Decision.LARGEST_MARGIN, classes=classes)
    return np.zeros(len(classes)), output, Aggregation(divisor=total_weight)
