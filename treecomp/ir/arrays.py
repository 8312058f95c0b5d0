"""Read-only arrays, flat and ragged, from which the IR is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treecomp.errors import ModelError

Array = NDArray[Any]


def require(holds: object, fault: str) -> None:
    """Refuse a model unless `holds` is true throughout."""
    if not np.all(np.asarray(holds)):
        raise ModelError(f"the model is damaged: {fault}")


def freeze(instance: object, **dtypes: DTypeLike | None) -> None:
    """Turn the named fields of a frozen dataclass into read-only arrays that no one else can write to."""
    for name, dtype in dtypes.items():
        array = np.array(getattr(instance, name), dtype)
        array.flags.writeable = False
        object.__setattr__(instance, name, array)


def starts_of(lengths: Array | Sequence[int]) -> Array:
    """Where each run starts when runs of these lengths lie back to back, then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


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
        require(self.lengths >= 0, "a list has a negative length")

    @classmethod
    def of(cls, lists: Sequence[Any], dtype: DTypeLike) -> Self:
        values = np.concatenate([np.empty(0, dtype), *(np.asarray(items, dtype) for items in lists)])
        return cls(values, starts_of([len(items) for items in lists]))

    @classmethod
    def grouped(cls, values: Array, owners: Array, count: int) -> Self:
        """`count` lists, with each value in its owner's, in the order given."""
        return cls(values[np.argsort(owners, kind="stable")], starts_of(np.bincount(owners, minlength=count)))

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(np.empty(0, np.int64), np.zeros(count + 1, np.int64))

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
        lengths = self.lengths[indices]
        return type(self)(self.values[runs(self.starts[indices], lengths)], starts_of(lengths))
