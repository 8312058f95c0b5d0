"""Row-by-row passes that boosting makes outside its trees: drawing a sample, and ordered target statistics."""

import numpy as np

from treecomp.ir import Array
from treecomp.train.kernels.arithmetic import scrambled
from treecomp.train.kernels.jit import int64, kernel
from treecomp.train.kernels.nodes import partition


@kernel
def draw(chances: Array, seed: int, rows: Array, sides: Array, spare: Array) -> int:
    """List the rows that are drawn, each by its chance, and then the others. Gives the count of the first."""
    for row in range(len(rows)):
        rows[row] = row
        sides[row] = int64(scrambled((seed << 31) + row) >> np.uint64(11)) * 2.0**-53 >= chances[row]
    return partition(rows, sides, spare)


@kernel
def favour_large(
    eligible: Array, least: float, chance: float, gradients: Array, hessians: Array, weights: Array, chances: Array
) -> None:
    """Rows whose gradients are larger than `least` get a chance of 1.

    The others get `chance`, and are scaled up by it.
    """
    for row in range(len(weights)):
        size = 0.0
        for output in range(len(gradients)):
            size += abs(gradients[output, row])
        chances[row], factor = eligible[row] * max(chance, size > least), max(1.0, (size <= least) / chance)
        weights[row] *= factor
        for output in range(len(gradients)):
            gradients[output, row] *= factor
            hessians[output, row] *= factor


@kernel
def running_means(
    order: Array, codes: Array, y: Array, weights: Array, sums: Array, totals: Array, means: Array
) -> None:
    """Each row's mean of `y` over the rows of its code before it in `order`.

    `sums` and `totals` start as the prior's.
    """
    for row in order:
        code = codes[row]
        means[row] = sums[code] / totals[code]
        sums[code] += weights[row] * y[row]
        totals[code] += weights[row]
