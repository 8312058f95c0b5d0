"""Read-only arrays, flat and ragged, from which the IR is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treecomp.errors import ModelError

Array = NDArray[Any]

_MOST_MARKS_PER_VALUE = 4


def require(holds: object, fault: str) -> None:
    """Refuse a model unless `holds` is true throughout."""
    if not np.all(np.asarray(holds)):
        raise ModelError(f"the model is damaged: {fault}")


def freeze(instance: object, **dtypes: DTypeLike | None) -> None:
    """Turn the named fields of a frozen dataclass into read-only arrays that no one else can write to."""
    for name, dtype in dtypes.items():
        given = getattr(instance, name)
        is_frozen = isinstance(given, np.ndarray) and given.flags.owndata and not given.flags.writeable
        object.__setattr__(instance, name, frozen(np.array(given, dtype, copy=None if is_frozen else True)))


def frozen(array: Array) -> Array:
    """Make a new array read-only, which saves `freeze` from copying it."""
    array.flags.writeable = False
    return array


def starts_of(lengths: Array | Sequence[int]) -> Array:
    """Where each run starts when runs of these lengths lie back to back, then where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = lengths
    return np.cumsum(starts, out=starts)


def ranked(values: Array) -> tuple[Array, Array]:
    """The distinct integers in rising order, and each given one's place among them."""
    if not len(values) or values.min() < 0 or values.max() > _MOST_MARKS_PER_VALUE * len(values):
        return np.unique(values, return_inverse=True)
    occurs = np.zeros(int(values.max()) + 1, bool)  # marking them takes a fraction of the time that sorting does
    occurs[values] = True
    return np.flatnonzero(occurs), starts_of(occurs)[values]


def runs(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each pair, back to back."""
    ends = starts_of(lengths)
    indices: Array = np.repeat(starts - ends[:-1], lengths) + np.arange(ends[-1])
    return indices


def places(lengths: Array) -> Array:
    """Each item's place within its run."""
    return runs(np.zeros_like(lengths), lengths)


@dataclass(frozen=True, eq=False)
class Ragged:
    """A list of lists: list i is `values[starts[i]:starts[i + 1]]`."""

    values: Array
    starts: Array

    def __post_init__(self) -> None:
        freeze(self, values=None, starts=np.int64)
        require(self.starts[0] == 0 and self.starts[-1] == len(self.values), "a list differs from its stated length")
        require(self.starts[:-1] <= self.starts[1:], "a list has a negative length")

    @classmethod
    def of(cls, lists: Sequence[Any], dtype: DTypeLike) -> Self:
        values = np.concatenate([np.empty(0, dtype), *(np.asarray(items, dtype) for items in lists)])
        return cls(values, starts_of([len(items) for items in lists]))

    @classmethod
    def joined(cls, parts: Sequence[Ragged]) -> Self:
        """The lists of one part after another."""
        values = np.concatenate([part.values for part in parts])
        return cls(frozen(values), frozen(starts_of(np.concatenate([part.lengths for part in parts]))))

    @classmethod
    def grouped(cls, values: Array, owners: Array, count: int) -> Self:
        """`count` lists, with each value in its owner's, in the order given."""
        starts = starts_of(np.bincount(owners, minlength=count))
        return cls(frozen(values[np.argsort(owners, kind="stable")]), frozen(starts))

    @classmethod
    def empty(cls, count: int, dtype: DTypeLike = np.int64) -> Self:
        return cls(np.empty(0, dtype), frozen(np.zeros(count + 1, np.int64)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: int) -> Array:
        return self.values[self.starts[index] : self.starts[index + 1]]

    @property
    def lengths(self) -> Array:
        return np.diff(self.starts)

    @property
    def owners(self) -> Array:
        """The list that each value is in."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def take(self, indices: Array) -> Self:
        if not len(self.values) and self.values.ndim == 1:
            return self.empty(len(indices), self.values.dtype)
        starts = self.starts[:-1][indices]
        lengths = self.starts[1:][indices] - starts
        return type(self)(frozen(self.values[runs(starts, lengths)]), frozen(starts_of(lengths)))
