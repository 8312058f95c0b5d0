"""The few things that are asked of each data frame library itself.

narwhals has no call that gives a column's codes, refuses a repeated name even among columns that a model ignores, and
takes longer to wrap a column than a small batch takes to predict. So the commonest types are taken as they are.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import narwhals as nw
import numpy as np
from narwhals import dependencies

from treecomp.errors import InputError
from treecomp.ir import Array
from treecomp.predict.columns import Labelled

_FEW_ROWS = 200  # for which a library takes longer to start on a job than to do it

Column = Array | Labelled | nw.Series[Any]


class Library(Protocol):
    def names(self, frame: Any) -> list[Any]: ...

    def select(self, frame: Any, places: Sequence[int]) -> Any: ...

    def columns(self, frame: Any) -> Iterator[Column]:
        """Plain numbers as arrays, with NaN for a null; text and categories by label; the rest as narwhals series."""

    def labelled(self, column: Any) -> Labelled: ...


class Pandas:
    def names(self, frame: Any) -> list[Any]:
        return list(frame.columns.tolist())

    def select(self, frame: Any, places: Sequence[int]) -> Any:
        return frame.iloc[:, places]

    def columns(self, frame: Any) -> Iterator[Column]:
        pd = dependencies.get_pandas()
        # pandas takes 15 µs to wrap a column, and has no public way around that.
        arrays = getattr(frame, "_iter_column_arrays", lambda: (column.values for _, column in frame.items()))
        for place, values in enumerate(arrays()):
            if isinstance(values, np.ndarray) and values.dtype.kind in "fiub":
                yield values
            elif isinstance(values.dtype, pd.CategoricalDtype | pd.StringDtype):
                yield self.labelled(values)
            else:
                yield nw.from_native(frame.iloc[:, place], series_only=True)

    def labelled(self, column: Any) -> Labelled:
        """Of a series, or of the array in one."""
        values = getattr(column, "array", column)
        if hasattr(values, "categories"):
            return Labelled(values.codes, values.categories.array, has_own_codes=True)
        return Labelled(*values.factorize())

    def as_floats(self, frame: Any) -> Array | None:
        """The whole frame in one call, which is quickest, if it holds plain floats alone."""
        n_rows, n_columns = frame.shape
        if n_columns > 1 and n_rows <= _FEW_ROWS:
            # Listing the types is slow. From pandas 3, values are read-only only if they all lie in one NumPy array.
            rows: Array = frame.values
            if not rows.flags.writeable and rows.dtype.char in "fd":
                return rows
        is_plain = all(isinstance(type, np.dtype) and type.char in "fd" for type in frame.dtypes.values)
        return frame.to_numpy() if is_plain else None


class Polars:
    def names(self, frame: Any) -> list[Any]:
        return list(frame.columns)

    def select(self, frame: Any, places: Sequence[int]) -> Any:
        return frame[:, places]

    def columns(self, frame: Any) -> Iterator[Column]:
        pl = dependencies.get_polars()
        plain, labels = (pl.Float32, pl.Float64, pl.Int64, pl.Int32), (pl.String, pl.Categorical, pl.Enum)
        for column in frame.get_columns():
            if (kind := type(column.dtype)) in plain:
                yield column.to_numpy()
            else:
                yield self.labelled(column) if kind in labels else nw.from_native(column, series_only=True)

    def labelled(self, column: Any) -> Labelled:
        pl = dependencies.get_polars()
        if len(column) <= _FEW_ROWS:
            return Labelled.of(np.fromiter(column.to_list(), object))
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

    def columns(self, frame: Any) -> Iterator[Column]:
        pa = dependencies.get_pyarrow()
        for column in (frame if isinstance(frame, pa.Table) else pa.table(frame)).columns:
            if pa.types.is_floating(kind := column.type) or pa.types.is_integer(kind):
                yield column.to_numpy()
            elif pa.types.is_dictionary(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind):
                yield self.labelled(column)
            else:
                yield nw.from_native(column, series_only=True)

    def labelled(self, column: Any) -> Labelled:
        coded = column.dictionary_encode().combine_chunks()
        codes = coded.indices.cast("int64").fill_null(-1) if coded.indices.null_count else coded.indices
        return Labelled(codes.to_numpy(), coded.dictionary.to_pylist())


def library_of(X: object) -> Library | None:
    """None if `X` is no data frame."""
    return _library_for(type(X))  # type: ignore[arg-type]


@functools.lru_cache
def _library_for(kind: type) -> Library | None:
    pd, pl, pa = dependencies.get_pandas(), dependencies.get_polars(), dependencies.get_pyarrow()
    if pd and issubclass(kind, pd.DataFrame):
        return Pandas()
    if pl and issubclass(kind, pl.DataFrame):
        return Polars()
    if pa and issubclass(kind, pa.Table | pa.RecordBatch):
        return Arrow()
    if hasattr(kind, "columns"):  # NumPy would take it by position, and lose its names
        raise InputError(f"a {kind.__name__} is not supported; collect it as a pandas, Polars or Arrow table")
    return None
