"""How a user's row becomes the values that trees test: columns come in, and features are read from them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from treecomp.ir.arrays import Array, freeze, require
from treecomp.ir.limits import Limit

Float = type[np.float32] | type[np.float64]


@dataclass(frozen=True)
class Columns:
    """The columns of a user's table."""

    count: int
    names: tuple[str, ...] | None = None  # None when the library made them up

    def __post_init__(self) -> None:
        require(Limit.COLUMNS.check(self.count) > 0, "it has no columns")
        if self.names is not None:
            named = len(self.names) == self.count and all(isinstance(name, str) for name in self.names)
            require(named, f"it has {self.count} columns, but not as many names")


@dataclass(frozen=True, eq=False)
class Features:
    """What splits test. A feature reads one column, and a column may feed several features or none.

    NaN is missing, and so is a value from `missing_from` to `missing_to`; both are NaN when there is no such range.
    """

    column: Array
    missing_from: Array
    missing_to: Array

    def __post_init__(self) -> None:
        freeze(self, column=np.int64, missing_from=np.float64, missing_to=np.float64)
        require(
            self.column.shape == self.missing_from.shape == self.missing_to.shape, "feature arrays differ in length"
        )

    @classmethod
    def plain(cls, columns: Array) -> Self:
        none = np.full(len(columns), np.nan)
        return cls(columns, none, none)

    def __len__(self) -> int:
        return len(self.column)

    def take(self, indices: Array) -> Self:
        return type(self)(self.column[indices], self.missing_from[indices], self.missing_to[indices])


@dataclass(frozen=True)
class InputRules:
    """What happens to every value before a feature sees it, in this order."""

    other_types_as: Float = np.float32  # the cast for rows that are neither float32 nor float64
    precision: Float = np.float64  # values are rounded to this type
    zero_up_to: float = 0.0  # a value of this magnitude or less becomes zero
    truncates_codes: bool = False  # a code is its value rounded toward zero; otherwise rounded down
