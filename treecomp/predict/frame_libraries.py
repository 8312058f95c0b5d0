"""The few things that are asked of each data frame library itself.

narwhals has no call that gives a column's codes, refuses a repeated name even among columns that a model ignores, and
takes 10 microseconds to wrap a column, which is too long for one of plain numbers.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import narwhals as nw
import numpy as np
from narwhals import dependencies

from treecomp.errors import InputError
from treecomp.ir import Array
from treecomp.predict.columns import Labelled


class Library(Protocol):
    def names(self, frame: Any) -> list[Any]: ...

    def select(self, frame: Any, places: Sequence[int]) -> Any: ...

    def columns(self, frame: Any) -> list[Any]:
        """Each as a NumPy array if it holds plain numbers, with NaN for a null, and otherwise as a narwhals series."""

    def labelled(self, series: nw.Series[Any]) -> Labelled: ...


def _wrapped(column: Any) -> nw.Series[Any]:
    return nw.from_native(column, series_only=True)


class Pandas:
    def names(self, frame: Any) -> list[Any]:
        return list(frame.columns.tolist())

    def select(self, frame: Any, places: Sequence[int]) -> Any:
        return frame.iloc[:, places]

    def columns(self, frame: Any) -> list[Any]:
        return [
            own.values if isinstance(own.dtype, np.dtype) and own.dtype.kind in "fiub" else _wrapped(own)
            for _, own in frame.items()
        ]

    def labelled(self, series: nw.Series[Any]) -> Labelled:
        values = series.to_native().array
        if hasattr(values, "categories"):
            return Labelled(values.codes, values.categories.array)
        return Labelled(*values.factorize())

    def as_floats(self, frame: Any) -> Array | None:
        """The whole frame in one call, which is quickest, if it holds plain floats alone."""
        is_plain = all(isinstance(type, np.dtype) and type.char in "fd" for type in frame.dtypes.values)
        return frame.to_numpy() if is_plain else None


class Polars:
    def names(self, frame: Any) -> list[Any]:
        return list(frame.columns)

    def select(self, frame: Any, places: Sequence[int]) -> Any:
        return frame[:, places]

    def columns(self, frame: Any) -> list[Any]:
        pl = dependencies.get_polars()
        plain = (pl.Float32, pl.Float64, pl.Int64, pl.Int32, pl.Int16, pl.Int8)
        return [own.to_numpy() if isinstance(own.dtype, plain) else _wrapped(own) for own in frame.get_columns()]

    def labelled(self, series: nw.Series[Any]) -> Labelled:
        pl, column = dependencies.get_polars(), series.to_native()
        if isinstance(column.dtype, pl.Enum):
            labels, codes = column.dtype.categories, column.to_physical()
        else:
            labels = column.unique().drop_nulls()
            if isinstance(column.dtype, pl.String | pl.Categorical):
                codes = column.cast(pl.Enum(labels.cast(pl.String))).to_physical()
            else:
                codes = column.replace_strict(labels, range(len(labels)), default=None) if len(labels) else column
        return Labelled(
            (codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes).to_numpy(), labels.to_list()
        )


class Arrow:
    def names(self, frame: Any) -> list[Any]:
        return list(frame.column_names)

    def select(self, frame: Any, places: Sequence[int]) -> Any:
        return frame.select(places)

    def columns(self, frame: Any) -> list[Any]:
        pa = dependencies.get_pyarrow()
        return [
            own.to_numpy() if pa.types.is_floating(own.type) or pa.types.is_integer(own.type) else _wrapped(own)
            for own in (frame if isinstance(frame, pa.Table) else pa.table(frame)).columns
        ]

    def labelled(self, series: nw.Series[Any]) -> Labelled:
        coded = series.to_native().dictionary_encode().combine_chunks()
        codes = coded.indices.cast("int64").fill_null(-1) if coded.null_count else coded.indices
        return Labelled(codes.to_numpy(), coded.dictionary.to_pylist())


def library_of(X: Any) -> Library | None:
    """None if `X` is no data frame."""
    if dependencies.is_pandas_dataframe(X):
        return Pandas()
    if dependencies.is_polars_dataframe(X):
        return Polars()
    if (pa := dependencies.get_pyarrow()) and isinstance(X, pa.Table | pa.RecordBatch):
        return Arrow()
    if hasattr(type(X), "columns"):  # NumPy would take it by position, and lose its names
        raise InputError(f"a {type(X).__name__} is not supported; collect it as a pandas, Polars or Arrow table")
    return None
