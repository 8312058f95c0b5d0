"""What a `Forest` means, in plain NumPy. Passes and generated code answer to this."""

import numpy as np

from treecomp.ir.arrays import Array
from treecomp.ir.forest import Forest
from treecomp.ir.output import LEAST_STEP, Output, Transform
from treecomp.ir.trees import Nodes


@np.errstate(all="ignore")
def margins(forest: Forest, rows: Array) -> Array:
    """The (rows, outputs) margins of float32 or float64 rows."""
    trees, x = forest.trees, _features(forest, rows)
    total = np.tile(forest.base, (len(rows), 1))
    for root, first in enumerate(trees.first_output):
        pending = [(root, np.arange(len(rows)))]
        while pending:
            node, here = pending.pop()
            if not trees.is_split[node]:
                total[here, first : first + trees.leaf_width] += _leaf(trees.nodes, node, x[here])
            elif len(here):
                right = _goes_right(forest, node, x[here, trees.nodes.feature[node]])
                pending += [(trees.left[node], here[~right]), (trees.left[node] + 1, here[right])]
    return total


def _features(forest: Forest, rows: Array) -> Array:
    features, rules = forest.features, forest.rules
    x = rows[:, features.column].astype(rules.precision).astype(np.float64)
    if rules.zero_up_to:
        x[np.abs(x) <= rules.zero_up_to] = 0
    x[(x >= features.missing_from) & (x <= features.missing_to)] = np.nan
    return x


def _goes_right(forest: Forest, node: int, x: Array) -> Array:
    nodes = forest.trees.nodes
    if nodes.by_category[node]:
        passes = np.isin(np.trunc(x) if forest.rules.truncates_codes else np.floor(x), nodes.codes[node])
    else:
        passes = x > nodes.threshold[node]
    return np.where(np.isnan(x), nodes.missing_right[node], passes)


def _leaf(nodes: Nodes, node: int, x: Array) -> Array:
    if not nodes.linear:
        return np.asarray(nodes.value[node])
    features = nodes.linear.features[node]
    value = np.full(len(x), nodes.linear.intercept[node])
    for feature, coefficient in zip(features, nodes.linear.coefficients[node], strict=True):
        value += coefficient * x[:, feature]
    return np.where(np.isnan(x[:, features]).any(axis=1), nodes.value[node], value)[:, None]


@np.errstate(all="ignore")
def scores(output: Output, margins: Array) -> Array:
    """The margins after the output transform."""
    m = (margins / output.divisor * output.scale).astype(np.float64)
    match output.transform:
        case Transform.IDENTITY:
            pass
        case Transform.SIGMOID:
            m = 1 / (1 + np.exp(-m))
        case Transform.EXP:
            m = np.exp(m)
        case Transform.SOFTPLUS:
            m = np.log1p(np.exp(m))
        case Transform.SIGNED_SQUARE:
            m = m * np.abs(m)
        case Transform.STEP:
            m = np.where(m > 0, 1.0, 0.0)
        case Transform.SOFTMAX:
            m = np.exp((m - m.max(axis=1, keepdims=True)).astype(margins.dtype), dtype=np.float64)
            m /= m.sum(axis=1, keepdims=True)
        case Transform.SORT:
            m = np.sort(m, axis=1)
        case Transform.CUMULATIVE_SOFTPLUS:
            m = np.cumsum(np.hstack([m[:, :1], LEAST_STEP + np.logaddexp(0, m[:, 1:])]), axis=1)
    return m.astype(margins.dtype)
