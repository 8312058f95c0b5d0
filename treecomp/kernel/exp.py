"""The exponential function, to within one ulp. Unlike the C library's, it works on vectors."""

import math
from dataclasses import dataclass

from treecomp.kernel.builder import Builder
from treecomp.kernel.values import Constant, Value, larger, smaller


@dataclass(frozen=True)
class _Format:
    mantissa_bits: int
    exponent_bias: int
    limit: float  # beyond this magnitude the result is zero or infinite
    ln2_high: float  # short enough that its product with any exponent is exact
    ln2_low: float
    degree: int


_FORMATS = {
    32: _Format(23, 127, 105.0, 0.693359375, -2.1219444005469057e-4, 7),
    64: _Format(52, 1023, 750.0, 0.6931471803691238, 1.9082149292705877e-10, 13),
}


def exp(k: Builder, x: Value) -> Value:
    """With x = n ln 2 + r and n whole, exp(x) is 2**n times the Taylor series of the small r."""
    type, form = x.number, _FORMATS[x.number.bits]
    x = k.let("exponent", x)
    x = k.let("exponent", smaller(x, form.limit))
    x = k.let("exponent", larger(x, -form.limit))
    # A sum this large has no fraction, so its low bits hold n + 2 * bias, which is positive.
    rounder = 2.0**form.mantissa_bits + 2 * form.exponent_bias
    rounded = k.let("rounded", x * math.log2(math.e) + rounder)
    n = k.let("n", rounded - rounder)
    r = k.let("r", x - n * form.ln2_high - n * form.ln2_low)
    series: Value = Constant(type, 1 / math.factorial(form.degree))
    for power in range(form.degree - 1, 1, -1):
        series = k.let("series", series * r + 1 / math.factorial(power))
    # 2**n is applied in two halves, since alone it may overflow or be subnormal.
    biased = k.let("biased", rounded.view(type.unsigned) & (8 * (form.exponent_bias + 1) - 1))
    half = k.let("half", biased >> 1)
    first, second = ((part << form.mantissa_bits).view(type) for part in (half, biased - half))
    return k.let("power", (r * r * series + r + 1.0) * first * second)
