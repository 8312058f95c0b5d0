"""NumPy idioms for planning tables."""

import math
from types import SimpleNamespace
from typing import overload

import numpy as np

from treecomp.ir import Array, ordering
from treecomp.ir.arrays import ranked
from treecomp.kernel.types import Number


@overload
def ceil_div(count: int, size: int) -> int: ...
@overload
def ceil_div(count: Array, size: Array | int) -> Array: ...
def ceil_div(count: Array | int, size: Array | int) -> Array | int:
    """How many groups of `size` hold `count` things."""
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def bits_for(counts: Array) -> Array:
    """The fewest bits that tell `counts` things apart."""
    _, exponents = np.frexp(counts - 1)
    return np.asarray(exponents, np.int64)


def round_down(bounds: Array, type: Number) -> Array:
    """Bounds in a narrower type, such that `x <= bound` is unchanged for every x of that type."""
    return ordering.round_down(bounds, type.dtype)


def distinct(**fields: Array) -> tuple[SimpleNamespace, Array]:
    """The distinct records, sorted by their fields in the order given, and each given record's number among them.

    A field is an array of Booleans or of integers from 0.

    >>> pairs, number = distinct(tree=np.array([1, 0, 1]), depth=np.array([5, 7, 5]))
    >>> pairs.tree, pairs.depth, number
    (array([0, 1]), array([7, 5]), array([1, 0, 1]))
    """
    # Sorting one integer for each record is many times quicker than sorting records.
    radices = {name: int(values.max(initial=0)) + 1 for name, values in fields.items()}
    assert math.prod(radices.values()) < 2**63
    packed = np.zeros(1, np.int64)
    for name, values in fields.items():
        packed = packed * radices[name] + values
    packed, number = ranked(packed)
    records = SimpleNamespace()
    for name in reversed(fields):
        packed, values = np.divmod(packed, radices[name])
        setattr(records, name, values.astype(fields[name].dtype))
    return records, number


def first_occurrences(values: Array) -> Array:
    """Where each distinct value first occurs, from the smallest value up."""
    _, first = np.unique(values, return_index=True)
    return first


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The rows of a matrix that differ in any bit, and each row's number among them."""
    number = np.zeros(len(values), np.int64)
    for column in values.view(f"u{values.itemsize}").T:
        _, rank = np.unique(column, return_inverse=True)
        _, number = distinct(so_far=number, rank=rank)
    example = np.empty(number.max(initial=-1) + 1, np.int64)
    example[number] = np.arange(len(values))
    return values[example], number


def group_starts(group: Array, n_groups: int) -> Array:
    """For items that are sorted by `group`: where each group starts, and then where the last one ends."""
    return np.searchsorted(group, np.arange(n_groups + 1))


def set_bits(words: Array, word: Array | tuple[Array, ...], bit: Array) -> None:
    """Set one bit in `words[word]` for each entry of `bit`. A word may be named many times."""
    np.bitwise_or.at(words, word, (1 << bit).astype(words.dtype))
