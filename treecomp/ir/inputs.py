"""How a user's row becomes the values that trees test: columns come in, and features are read from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from types import MappingProxyType
from typing import Self

import numpy as np

from treecomp.ir.arrays import Array, freeze, require
from treecomp.ir.limits import Limit

Float = type[np.float32] | type[np.float64]
Label = str | int | float | bool | None


class Coding(Enum):
    """How a categorical column's labels become the numbers that a kernel reads."""

    CODES = auto()  # its labels are lost, so it takes only codes
    OWN_CODES = auto()  # it never had labels: it takes codes, or those of a pandas categorical
    LABELS = auto()  # a label's code is its place in a list; numbers in an array are codes already
    VALUES = auto()  # labels are numbers, which the kernel looks up
    HASHES = auto()  # a label is the low 32 bits of the CityHash64 of its text, apart from the row's other values


class Unlisted(Enum):
    """What a label that is not among a column's stands for."""

    MISSING = auto()
    REFUSED = auto()
    NEXT_CODE = auto()  # the one after the last label's; and a label of a type that cannot be listed goes by its text


@dataclass(frozen=True)
class Categories:
    coding: Coding
    labels: tuple[Label, ...] = ()
    unlisted: Unlisted = Unlisted.MISSING

    def __post_init__(self) -> None:
        require(all(isinstance(label, Label) for label in self.labels), "a category label is neither text nor a number")
        require(len(set(self.labels)) == len(self.labels), "a category label is listed twice")

    @cached_property
    def codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def is_text(self) -> bool:
        return any(isinstance(label, str) for label in self.labels)


@dataclass(frozen=True)
class Columns:
    """The columns of a user's table."""

    count: int
    names: tuple[str, ...] | None = None  # None when the library made them up
    categories: Mapping[int, Categories] = field(default_factory=dict)
    # Labels that were stored without their columns. They belong to a data frame's categorical columns, in order.
    unplaced: tuple[Categories, ...] = ()
    spaces_as_underscores: bool = False  # how the library changed the names that it was given

    def __post_init__(self) -> None:
        require(Limit.COLUMNS.check(self.count) > 0, "it has no columns")
        if self.names is not None:
            named = len(self.names) == self.count and all(isinstance(name, str) for name in self.names)
            require(named, f"it has {self.count} columns, but not as many names")
        require(all(0 <= column < self.count for column in self.categories), "a categorical column is out of range")
        object.__setattr__(self, "categories", MappingProxyType(dict(self.categories)))

    def spelled(self, name: object) -> str:
        """A user's name for a column, as the model would have stored it."""
        return str(name).replace(" ", "_") if self.spaces_as_underscores else str(name)

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names or ())}

    @cached_property
    def hashed(self) -> list[int]:
        """The columns that come as hashes, in the order that a kernel takes them."""
        return sorted(column for column, own in self.categories.items() if own.coding is Coding.HASHES)


@dataclass(frozen=True, eq=False)
class Features:
    """What splits test. A feature reads one column, and a column may feed several features or none.

    Columns are the user's, followed by those of the forest's keyed tables. NaN is missing, and so is a value from
    `missing_from` to `missing_to`; both are NaN when there is no such range.
    """

    column: Array
    missing_from: Array
    missing_to: Array

    def __post_init__(self) -> None:
        freeze(self, column=np.int64, missing_from=np.float64, missing_to=np.float64)
        shapes = {self.column.shape, self.missing_from.shape, self.missing_to.shape}
        require(len(shapes) == 1, "feature arrays differ in length")

    @classmethod
    def plain(cls, columns: Array) -> Self:
        none = np.full(len(columns), np.nan)
        return cls(columns, none, none)

    def __len__(self) -> int:
        return len(self.column)

    def take(self, indices: Array) -> Self:
        return type(self)(self.column[indices], self.missing_from[indices], self.missing_to[indices])


class Accepts(Enum):
    """The values for which a model has an answer. A number too large for its precision counts as infinite."""

    ANYTHING = auto()
    FINITE_OR_DENSE_NAN = auto()
    FINITE = auto()


@dataclass(frozen=True)
class InputRules:
    """What happens to every value before a feature sees it, in this order."""

    other_types_as: Float = np.float32  # the cast for arrays that are neither float32 nor float64
    integer_frames_as: Float = np.float64  # the cast for data frames that hold no floats
    absent: float | None = 0.0  # an entry that a sparse row does not store; None when sparse rows are refused
    accepts: Accepts = Accepts.ANYTHING
    precision: Float = np.float64  # values are rounded to this type
    zero_up_to: float = 0.0  # in a dense row, a value of this magnitude or less becomes zero
    truncates_codes: bool = False  # a code is its value rounded toward zero; otherwise rounded down
