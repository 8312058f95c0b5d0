"""pandas, Polars and Arrow tables. Columns go by name, and labels are coded once each, not row by row."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array, Categories, Coding, Forest
from treecomp.predict.columns import Coded, Labelled, categories_for, encode, match_names, numbers_of
from treecomp.predict.frame_libraries import Column, Library, Pandas, library_of
from treecomp.predict.tables import ArrayTable, ColumnTable, Table

_LABEL_TYPES = (nw.String, nw.Categorical, nw.Enum, nw.Binary)


def frame_tables(X: Any, forest: Forest, slab_values: int) -> tuple[int, Iterable[Table]]:
    library = library_of(X)
    assert library
    names = library.names(X)
    places = match_names(forest.columns, names)
    if places != range(len(names)):
        X, names = library.select(X, places), [names[place] for place in places]
    n_rows, step = len(X), max(1, slab_values // len(names))
    if n_rows <= step:
        return n_rows, [_table(library, X, forest, names)]
    rows = X.iloc if isinstance(library, Pandas) else X
    return n_rows, (_table(library, rows[start : start + step], forest, names) for start in range(0, n_rows, step))


def _table(library: Library, frame: Any, forest: Forest, names: Sequence[Any]) -> Table:
    rules = forest.rules
    if isinstance(library, Pandas) and not forest.columns.categories and (rows := library.as_floats(frame)) is not None:
        return ArrayTable(rows)
    given = list(library.columns(frame))
    categories = categories_for(forest.columns, [j for j, own in enumerate(given) if holds_labels(own)])
    columns = [
        own if type(own) is np.ndarray and j not in categories else _read(library, own, categories.get(j), names[j])
        for j, own in enumerate(given)
    ]
    held = {own.dtype for own in columns if not isinstance(own, Coded)}
    fits_float32 = rules.precision is np.float32 or np.result_type(np.float32, *held) == np.float32
    if fits_float32 and not any(own.coding is Coding.VALUES for own in categories.values()):
        return ColumnTable(columns, np.float32, len(frame))
    has_floats = any(type.kind == "f" for type in held)
    return ColumnTable(columns, np.float64 if has_floats else rules.integer_frames_as, len(frame))


def holds_labels(column: Column) -> bool:
    return isinstance(column, Labelled) or (
        not isinstance(column, np.ndarray) and isinstance(column.dtype, _LABEL_TYPES)
    )


def _read(library: Library, column: Column, categories: Categories | None, name: object) -> Array | Coded:
    where = f"column {name!r}"
    takes_labels = categories is not None and categories.coding in (Coding.LABELS, Coding.HASHES)
    if isinstance(column, Labelled):
        return encode(column, categories, where)
    if isinstance(column, np.ndarray):
        return encode(Labelled.of(column), categories, where) if takes_labels else column
    type = column.dtype
    if type.is_temporal() or type.is_nested():
        raise InputError(f"{where} has the type {type}; turn it into numbers, as for training")
    if isinstance(library, Pandas) and categories and None in categories.codes:  # None is a label, and NaN is missing
        return encode(Labelled.of(column.to_native().to_numpy(object)), categories, where)
    if takes_labels or holds_labels(column):
        return encode(library.labelled(column.to_native()), categories, where)
    if isinstance(type, nw.Decimal | nw.Int128) or (type == nw.Boolean and column.null_count()):
        column = column.cast(nw.Float64)  # NumPy would get Python objects
    values: Array = column.to_numpy()
    if values.dtype.kind not in "fiubO":
        raise InputError(f"{where} has the type {values.dtype}; turn it into real numbers")
    return numbers_of(values, where) if values.dtype.kind == "O" else values
