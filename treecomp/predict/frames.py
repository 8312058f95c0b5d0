"""pandas, Polars and Arrow tables, through narwhals. Columns go by name, and labels are coded once each, not by row."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_lazyframe, is_pyarrow_table

from treecomp.errors import InputError
from treecomp.ir import Array, Categories, Coding, Forest
from treecomp.predict.columns import Coded, Labelled, categories_for, encode, match_names, numbers_of, title
from treecomp.predict.tables import ArrayTable, ColumnTable, Table

_LABEL_TYPES = (nw.String, nw.Categorical, nw.Enum, nw.Binary)
_FITS_FLOAT32 = (nw.Float32, nw.Boolean, nw.Int8, nw.Int16, nw.UInt8, nw.UInt16)
# Up to this many values, pandas copies a frame into one array faster than it hands over the columns.
_SMALL_FRAME = 2**18


def frame_tables(X: Any, forest: Forest, slab_values: int) -> tuple[int, Iterator[Table]] | None:
    """None if `X` is no data frame."""
    if is_polars_lazyframe(X):
        raise InputError("the rows are a LazyFrame; call its collect first")
    if hasattr(X, "column_names") and not is_pyarrow_table(X):  # an Arrow record batch
        X = nw.dependencies.get_pyarrow().table(X)
    if not nw.dependencies.is_into_dataframe(X):
        return None
    # Matching comes first, since narwhals refuses a repeated name even among columns that the model ignores.
    names = list(X.column_names if is_pyarrow_table(X) else X.columns.tolist() if is_pandas_dataframe(X) else X.columns)
    places = match_names(forest.columns, names)
    if places != range(len(names)):
        X = X.select(places) if is_pyarrow_table(X) else X.iloc[:, places] if is_pandas_dataframe(X) else X[:, places]
        names = [names[place] for place in places]
    if is_pandas_dataframe(X) and (rows := _as_one_array(X, forest)) is not None:
        return len(rows), iter([ArrayTable(rows)])
    try:
        frame = nw.from_native(X, eager_only=True)
    except nw.exceptions.DuplicateError:
        raise InputError(f"the rows have the column {max(names, key=names.count)!r} twice; rename one") from None
    step = max(1, slab_values // len(names))
    slabs = [frame] if len(frame) <= step else (frame[start : start + step] for start in range(0, len(frame), step))
    return len(frame), (_table(slab, forest, names) for slab in slabs)


def _as_one_array(X: Any, forest: Forest) -> Array | None:
    """A pandas frame of plain floats, if it is one array already or is small."""
    if forest.columns.categories or not set(X.dtypes.tolist()) <= {np.dtype(np.float32), np.dtype(np.float64)}:
        return None
    is_one_array = X.size <= _SMALL_FRAME or np.may_share_memory((top := X.iloc[:1]).to_numpy(), top.to_numpy())
    return X.to_numpy() if is_one_array else None


def _table(frame: nw.DataFrame[Any], forest: Forest, names: Sequence[Any]) -> ColumnTable:
    columns, rules = forest.columns, forest.rules
    series = list(frame.iter_columns())
    types = [own.dtype for own in series]
    holding_labels = [j for j, type in enumerate(types) if isinstance(type, _LABEL_TYPES)]
    categories = categories_for(columns, holding_labels)
    read = [
        _column(own, type, categories.get(j), title(columns, j) if columns.names else f"column {names[j]!r}")
        for j, (own, type) in enumerate(zip(series, types, strict=True))
    ]
    looks_up_values = any(own.coding is Coding.VALUES for own in categories.values())
    if (rules.precision is np.float32 and not looks_up_values) or all(
        isinstance(type, _FITS_FLOAT32 + _LABEL_TYPES) and not looks_up_values for type in types
    ):
        return ColumnTable(read, np.float32, len(frame))
    has_floats = any(own.dtype.kind == "f" for own in read if not isinstance(own, Coded))
    return ColumnTable(read, np.float64 if has_floats else rules.integer_frames_as, len(frame))


def _column(series: nw.Series[Any], type: Any, categories: Categories | None, where: str) -> Array | Coded:
    coding = categories.coding if categories else None
    if coding is Coding.OWN_CODES and isinstance(type, nw.Categorical | nw.Enum) and series.implementation.is_pandas():
        own = _labelled(series, type)
        return Coded(own.codes, np.append(np.arange(len(own.labels)), np.nan))
    if type.is_temporal() or type.is_nested():
        raise InputError(f"{where} has the type {type}; turn it into numbers, as for training")
    if categories and None in categories.codes and series.implementation.is_pandas() and type != nw.Categorical:
        return encode(Labelled.of(series.to_native().to_numpy(object)), categories, where)  # None is not NaN here
    if coding in (Coding.LABELS, Coding.HASHES) or isinstance(type, _LABEL_TYPES):
        return encode(_labelled(series, type), categories, where)
    if type == nw.Decimal or (type == nw.Boolean and series.null_count()):  # NumPy would get Python objects
        series = series.cast(nw.Float64)
    values: Array = series.to_numpy()
    if values.dtype.kind not in "fiubO":
        raise InputError(f"{where} has the type {values.dtype}; turn it into real numbers")
    return numbers_of(values, where) if values.dtype.kind == "O" else values


def _labelled(series: nw.Series[Any], type: Any) -> Labelled:
    """narwhals has no call for this, and each library has a quick one of its own."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        coded = native.dictionary_encode().combine_chunks()
        return Labelled(coded.indices.fill_null(-1).to_numpy(), coded.dictionary.to_pylist())
    if series.implementation.is_polars():
        polars = series.implementation.to_native_namespace()
        if type == nw.Enum:
            return Labelled(native.to_physical().cast(polars.Int32).fill_null(-1).to_numpy(), list(type.categories))
        labels = native.unique().drop_nulls()
        if isinstance(type, nw.String | nw.Categorical):
            codes = native.cast(polars.Enum(labels.cast(polars.String))).to_physical()
        else:
            codes = native.replace_strict(labels, range(len(labels)), default=None) if len(labels) else native
        return Labelled(codes.cast(polars.Int32).fill_null(-1).to_numpy(), labels.to_list())
    if isinstance(type, nw.Categorical | nw.Enum):
        return Labelled(native.array.codes, native.array.categories.tolist())
    codes, labels = native.factorize()
    return Labelled(codes, labels.tolist())
