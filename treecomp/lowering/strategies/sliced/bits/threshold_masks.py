"""Makes the masks of a segment's thresholds from its bins, with two bitwise operations for each.

Write a bin as two hexadecimal digits. Then

    bin >= 16 h + l    is    high >= h + 1, or high >= h and low >= l

So a few dozen *digit masks* are made first, for "the low digit is at least l" and "the high digit is at least h", and
every threshold combines three of those.
"""

import numpy as np

from treecomp.ir import Array
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, INDEX, U8, U64, Pointer
from treecomp.kernel.values import Constant, Value
from treecomp.kernel.vectors import transpose_bits
from treecomp.lowering.arrays import group_starts
from treecomp.lowering.strategies.sliced.bits.masks import (
    FIRST_THRESHOLD,
    MASK_WORDS,
    ThresholdTests,
    loop_over_parts,
)
from treecomp.lowering.strategies.sliced.segments import Segments

_DIGIT_BITS = 4
_BASE = 2**_DIGIT_BITS
# Where each run of digit masks starts.
_LOW = 0  # the low digit is at least 0 ... 15
_HIGH = _LOW + _BASE  # the high digit is at least 0 ... 16; missing rows have the last bin, and so go right
_HIGH_IF_PRESENT = _HIGH + _BASE + 1  # the same without the missing rows, which then go left
_N_DIGIT_MASKS = _HIGH_IF_PRESENT + _BASE + 1


def define_threshold_masks(k: Builder, tests: ThresholdTests, segments: Segments, region: Region) -> Function:
    vector = k.target.vector(U64)

    def digit_table(name: str, bins: Array, first_high: Array | int) -> Value:
        """For each bin, where the masks of its high digit and of its low digit are, in words."""
        high, low = np.divmod(bins, _BASE)
        return k.indices(name, np.stack([first_high + high, _LOW + low], axis=1) * vector.lanes)

    test_starts = k.indices("threshold_starts", group_starts(tests.segment, len(segments)))
    first_high = np.where(tests.missing_left, _HIGH_IF_PRESENT, _HIGH)
    test_digits = digit_table("threshold_digits", tests.least_bin, first_high)
    missing_digits = digit_table("missing_digits", segments.missing_bin, _HIGH)

    @k.function(segment=INDEX, bins=Pointer(U8), n_rows=INDEX, scratch=BUFFER)
    def fill_thresholds(segment: Value, bins: Value, n_rows: Value, scratch: Value) -> None:
        """Makes the masks of one segment's thresholds."""
        masks = k.let("masks", region.within(scratch))
        digit_masks = k.array("digit_masks", vector, _N_DIGIT_MASKS)  # of one part
        first_test = k.let("first_test", test_starts.index(segment))
        stop_test = k.let("stop_test", test_starts.index(segment + 1))

        def store_digit_masks(first: int, parts: list[Value]) -> None:
            for number, part in enumerate(parts, first):
                k.store(digit_masks + number * vector.lanes, part)

        def both_digits_reach(digits: Value, entry: Value) -> Value:
            high = (digit_masks + digits.index(entry * 2)).load(vector)
            low = (digit_masks + (digits + 1).index(entry * 2)).load(vector)
            return high & low

        def high_digit_exceeds(digits: Value, entry: Value) -> Value:
            return (digit_masks + vector.lanes + digits.index(entry * 2)).load(vector)

        with k.when(first_test < stop_test):
            for row, word in loop_over_parts(k, n_rows):
                bin_bytes = [k.let("bin", (bins + row + i * vector.size).load(vector)) for i in range(8)]
                bin_bits = transpose_bits(k, bin_bytes)
                store_digit_masks(_LOW, _at_least(k, bin_bits[:_DIGIT_BITS])[:_BASE])
                high_masks = _at_least(k, bin_bits[_DIGIT_BITS:])
                store_digit_masks(_HIGH, high_masks)
                present = k.let("present", ~both_digits_reach(missing_digits, segment))
                store_digit_masks(_HIGH_IF_PRESENT, [mask & present for mask in high_masks])

                for test in k.loop("test", stop_test, start=first_test):
                    goes_right = high_digit_exceeds(test_digits, test) | both_digits_reach(test_digits, test)
                    k.store(masks + FIRST_THRESHOLD * MASK_WORDS + word + test * MASK_WORDS, goes_right)

    return fill_thresholds


def _at_least(k: Builder, bits: list[Value]) -> list[Value]:
    """The rows whose number, given by its bits from the lowest, is at least 0, 1, ... 2**len(bits)."""
    from_one = [bits[0]]  # for the bits so far: at least 1, 2, ... up to the largest number that they hold
    for bit in bits[1:]:
        below_bit = [k.let("at_least", bit | mask) for mask in from_one]
        above_bit = [k.let("at_least", bit & mask) for mask in from_one]
        from_one = [*below_bit, bit, *above_bit]
    no_rows = Constant(bits[0].type, 0)
    return [~no_rows, *from_one, no_rows]
