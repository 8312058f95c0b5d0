"""Each loss's value, gradient and Hessian for every row, times the row's weight."""

import numpy as np

from treecomp.ir import Array
from treecomp.train.kernels.arithmetic import exp, log
from treecomp.train.kernels.jit import kernel

SQUARED, QUANTILE, HUBER, POISSON, LOGISTIC, EXPONENTIAL = range(6)
BLOCK = 512


@kernel
def pointwise(
    kind: int, shape: float, y: Array, margins: Array, weights: Array, gradients: Array, hessians: Array, losses: Array
) -> float:
    """The summed loss. `shape` is the quantile, or where Huber's loss turns straight. `losses` has room for a block."""
    losses[:] = 0.0
    for start in range(0, len(y), BLOCK):
        t, m, w, g, h = y[start : start + BLOCK], margins[start:], weights[start:], gradients[start:], hessians[start:]
        if kind == SQUARED:
            for i in range(len(t)):
                g[i], h[i] = w[i] * (m[i] - t[i]), w[i]
                losses[i] += w[i] * (m[i] - t[i]) * (m[i] - t[i]) / 2
        elif kind == QUANTILE:
            for i in range(len(t)):
                g[i], h[i] = w[i] * ((1 - shape) * (m[i] > t[i]) - shape * (m[i] < t[i])), w[i]
                losses[i] += g[i] * (m[i] - t[i])
        elif kind == HUBER:
            for i in range(len(t)):
                clipped = min(max(m[i] - t[i], -shape), shape)
                g[i], h[i] = w[i] * clipped, w[i]
                losses[i] += g[i] * (m[i] - t[i] - clipped / 2)
        elif kind == POISSON:  # half the deviance
            for i in range(len(t)):
                mean = exp(m[i])
                g[i], h[i] = w[i] * (mean - t[i]), w[i] * mean
                losses[i] += w[i] * (mean - t[i] + (t[i] * (log(t[i]) - m[i]) if t[i] > 0 else 0.0))
        elif kind == LOGISTIC:
            for i in range(len(t)):
                odds = exp(-abs(m[i]))
                likelier = 1 / (1 + odds)
                g[i] = w[i] * (1 - t[i] - odds * likelier if m[i] > 0 else odds * likelier - t[i])
                h[i] = w[i] * odds * likelier * likelier
                losses[i] += w[i] * (log(1 + odds) + max(m[i], 0.0) - t[i] * m[i])
        else:
            for i in range(len(t)):
                h[i] = w[i] * exp((1 - 2 * t[i]) * m[i])
                g[i] = (1 - 2 * t[i]) * h[i]
                losses[i] += h[i]
    return float(np.sum(losses))


@kernel
def softmax(y: Array, margins: Array, weights: Array, gradients: Array, hessians: Array, scratch: Array) -> float:
    """The summed log loss of (classes, rows) margins. `scratch` has three lines of a block.

    The margins have one degree of freedom too many, so each tree would step too far without Friedman's factor.
    """
    losses, tops, totals, factor = scratch[0], scratch[1], scratch[2], len(margins) / (len(margins) - 1)
    losses[:] = 0.0
    for start in range(0, len(y), BLOCK):
        t, w = y[start : start + BLOCK], weights[start:]
        tops[:], totals[:] = -np.inf, 0.0
        for label in range(len(margins)):
            m = margins[label, start:]
            for i in range(len(t)):
                tops[i] = max(tops[i], m[i])
        for label in range(len(margins)):
            m, g = margins[label, start:], gradients[label, start:]
            for i in range(len(t)):
                g[i] = exp(m[i] - tops[i])
                totals[i] += g[i]
                losses[i] += w[i] * (tops[i] - m[i]) * (t[i] == label)
        for i in range(len(t)):
            losses[i] += w[i] * log(totals[i])
            totals[i] = 1 / totals[i]
        for label in range(len(margins)):
            g, h = gradients[label, start:], hessians[label, start:]
            for i in range(len(t)):
                share = g[i] * totals[i]
                g[i], h[i] = w[i] * (share - (t[i] == label)), w[i] * factor * share * (1 - share)
    return float(np.sum(losses))
