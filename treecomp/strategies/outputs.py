"""From margins to scores and classes, in place, for a vector of rows or a single one."""

from collections.abc import Callable
from dataclasses import dataclass

from treecomp.ir import Decision, Output, Transform
from treecomp.ir.output import LEAST_STEP
from treecomp.kernel.builder import Builder
from treecomp.kernel.exp import exp
from treecomp.kernel.target import Target
from treecomp.kernel.types import F32, F64, Number
from treecomp.kernel.values import Constant, Log1p, Operand, Value, coerce, larger, select, smaller

# A float32 sigmoid caps its exponent here, as XGBoost's does, and so never reaches zero.
_FLOAT32_EXPONENT_CAP = 88.7


@dataclass(frozen=True)
class Scores:
    """The outputs of `type.lanes` neighbouring rows."""

    k: Builder
    first: Value
    stride: int
    count: int
    type: Number

    def __getitem__(self, output: Operand) -> Value:
        return self.k.let("score", self._place(output).load(self.type))

    def __setitem__(self, output: Operand, value: Value) -> None:
        self.k.store(self._place(output), value)

    def _place(self, output: Operand) -> Value:
        return self.first + (output * self.stride if isinstance(output, Value) else int(output) * self.stride)


def score_type(target: Target, output: Output, margin: Number) -> Number:
    """As many rows as the transform can take at once."""
    if output.transform in (Transform.SOFTPLUS, Transform.CUMULATIVE_SOFTPLUS):
        return margin
    if output.transform is Transform.SOFTMAX:
        return margin.times(target.vector(F64).lanes)
    return target.vector(margin)


def transform(output: Output, scores: Scores) -> None:
    k = scores.k
    if output.divisor != 1 or output.scale != 1:
        for j in k.loop("output", scores.count):
            scores[j] = scores[j] / output.divisor * output.scale
    if output.transform in _EACH_OUTPUT:
        for j in k.loop("output", scores.count):
            scores[j] = _EACH_OUTPUT[output.transform](k, scores[j])
    elif output.transform is not Transform.IDENTITY:
        _WHOLE_ROW[output.transform](k, scores)


def classify(output: Output, scores: Scores) -> None:
    """Leave each row's class number in its first output or, for yes-or-no decisions, one in each output."""
    k = scores.k
    if output.decision is not Decision.LARGEST_MARGIN:
        transform(output, scores)
    if output.decision is Decision.ABOVE_HALF:
        for j in k.loop("output", scores.count):
            scores[j] = _one_if(scores[j] > 0.5, scores.type)
        return
    best, winner = k.variable("best", scores[0]), k.variable("winner", 0.0, scores.type)
    for j in k.loop("output", scores.count, start=1):
        score = scores[j]
        k.assign(winner, select(score > best, coerce(j.to(scores.type.element), scores.type), winner))
        k.assign(best, larger(best, score))
    scores[0] = winner


def _one_if(condition: Value, type: Number) -> Value:
    return select(condition, Constant(type, 1.0), 0.0)


def _magnitude(x: Value) -> Value:
    return larger(x, x * -1.0)


def _sigmoid(k: Builder, margin: Value) -> Value:
    exponent = k.let("exponent", margin * -1.0)
    if margin.number.element == F32:
        exponent = smaller(exponent, _FLOAT32_EXPONENT_CAP)
    return Constant(margin.type, 1.0) / (exp(k, exponent) + 1.0)


def _softmax(k: Builder, scores: Scores) -> None:
    highest = k.variable("highest", scores[0])
    for j in k.loop("output", scores.count, start=1):
        k.assign(highest, larger(highest, scores[j]))
    total = k.variable("total", 0.0, F64.times(scores.type.lanes))
    for j in k.loop("output", scores.count):
        scores[j] = power = exp(k, scores[j] - highest)
        k.assign(total, total + power.to(F64))
    for j in k.loop("output", scores.count):
        scores[j] = scores[j] / total.to(scores.type.element)


def _sort(k: Builder, scores: Scores) -> None:
    for i in k.loop("low", scores.count - 1):
        for j in k.loop("high", scores.count, start=i + 1):
            a, b = scores[i], scores[j]
            scores[i], scores[j] = smaller(a, b), larger(b, a)


def _cumulative_softplus(k: Builder, scores: Scores) -> None:
    for j in k.loop("output", scores.count, start=1):
        margin = scores[j]
        softplus = larger(margin, 0.0) + Log1p(scores.type, exp(k, _magnitude(margin) * -1.0))
        scores[j] = scores[j - 1] + (softplus + LEAST_STEP)


_EACH_OUTPUT: dict[Transform, Callable[[Builder, Value], Value]] = {
    Transform.SIGMOID: _sigmoid,
    Transform.EXP: exp,
    Transform.SOFTPLUS: lambda k, margin: Log1p(margin.type, exp(k, margin)),
    Transform.SIGNED_SQUARE: lambda k, margin: margin * _magnitude(margin),
    Transform.STEP: lambda k, margin: _one_if(margin > 0.0, margin.number),
}
_WHOLE_ROW = {Transform.SOFTMAX: _softmax, Transform.SORT: _sort, Transform.CUMULATIVE_SOFTPLUS: _cumulative_softplus}
