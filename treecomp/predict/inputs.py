"""Tells what a user passed for rows, checks its shape, and makes tables of it."""

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from types import ModuleType
from typing import Any

import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array, Coding, Columns, Forest
from treecomp.predict.columns import Coded, Labelled, categories_for, encode, match_names, numbers_of, title
from treecomp.predict.tables import ArrayTable, ColumnTable, SparseTable, Table

# Rows that must be taken apart by column are taken this many values at a time, which bounds the memory for it.
SLAB_VALUES = 2**21

Tables = tuple[int, Iterable[Table]]  # the count of rows, and the tables that hold them in turn


def as_tables(X: Any, forest: Forest, *, whole: bool = False) -> Tables:
    """With `whole`, all rows come in one table."""
    slab_values = sys.maxsize if whole else SLAB_VALUES
    if type(X) is not np.ndarray:
        if hasattr(type(X), "tocsr"):
            _check_shape(X, forest)
            return X.shape[0], [SparseTable.of(X, forest)]
        if hasattr(type(X), "columns"):
            return _frames().frame_tables(X, forest, slab_values)  # type: ignore[no-any-return]
        X = to_array(X, forest.columns.count)
    _check_shape(X, forest)
    if X.dtype.kind in "fiub" and not forest.columns.hashed:
        return len(X), [ArrayTable(X)]
    step = max(1, slab_values // forest.columns.count)
    return len(X), (_by_column(X[start : start + step], forest, False) for start in range(0, len(X), step))


@functools.cache
def _frames() -> ModuleType:
    """Only data frames load narwhals."""
    return importlib.import_module("treecomp.predict.frames")


def row_as_tables(row: Any, forest: Forest) -> Tables:
    """One row: a sequence, which is read as a row of an array, or a mapping, which is read as a row of a data frame."""
    if not hasattr(row, "keys"):
        if not hasattr(row, "__len__") or isinstance(row, str | bytes) or getattr(row, "ndim", 1) != 1:
            raise InputError("a row is a flat sequence of values, or a dict by column name; predict takes several rows")
        return as_tables(row[None] if isinstance(row, np.ndarray) else [row], forest)
    names, values = list(row.keys()), list(row.values()) if isinstance(row, Mapping) else list(row)
    if forest.columns.names is None and isinstance(row, Mapping):
        raise InputError("the model has no column names to match a dict by; pass the values as a list, in order")
    values = [values[place] for place in match_names(forest.columns, names)]
    if not forest.columns.categories and not forest.columns.unplaced and set(map(type, values)) <= {float, int, bool}:
        return 1, [ArrayTable(numbers_of(np.array(values, object), "the row")[None])]
    return 1, [_by_column(np.fromiter(values, object)[None], forest, numbers_are_labels=True)]


def values_getter(columns: Columns) -> Callable[[dict[Any, Any]], list[Any] | None]:
    """A quick way from a dict to its values in order, with labels as codes. It gives None if that takes any thought."""
    if len(columns.places) != columns.count or columns.count == 1:
        return lambda _: None
    getter = itemgetter(*columns.places)
    labelled = [(j, own.codes) for j, own in columns.categories.items() if own.coding is Coding.LABELS]
    most = columns.count if columns.spaces_as_underscores else sys.maxsize  # another key might spell a name again

    def values_of(row: dict[Any, Any]) -> list[Any] | None:
        try:
            values = list(getter(row))
            for j, codes in labelled:
                values[j] = codes[values[j]]
        except (KeyError, TypeError):
            return None
        return values if len(row) <= most else None

    return values_of


def _check_shape(X: Any, forest: Forest) -> None:
    n_columns = forest.columns.count
    if X.ndim != 2:
        way_out = "; for a single row, use predict_one" if X.ndim == 1 else ""
        raise InputError(f"the rows must have 2 dimensions, (rows, {n_columns}), not the shape {X.shape}{way_out}")
    if X.shape[1] != n_columns:
        raise InputError(f"the model takes {n_columns} columns, but the rows have {X.shape[1]}")
    if X.dtype.kind not in "fiubOSUT":
        raise InputError(f"the rows hold {X.dtype}, not real numbers")


def to_array(X: Any, n_columns: int) -> Array:
    if not isinstance(X, list | tuple):
        if np.ma.is_masked(X):
            raise InputError("the rows have masked values; mark them as missing with X.filled(numpy.nan)")
        return np.asarray(X)
    try:
        array = np.array(X) if X else np.empty((0, n_columns))
    except ValueError as error:
        raise InputError(f"the rows differ in length; each must have {n_columns or 'as many'} values") from error
    return np.array(X, object) if array.dtype.kind in "SU" else array  # NumPy would turn the numbers into text too


def _by_column(rows: Array, forest: Forest, numbers_are_labels: bool) -> ColumnTable:
    """An array that holds labels or Python objects."""
    columns, sources = forest.columns, list(rows.T)
    with_text = [j for j, values in enumerate(sources) if has_text(values)]
    categories, read = categories_for(columns, with_text), list[Array | Coded]()
    for j, values in enumerate(sources):
        own, where = categories.get(j), title(columns, j)
        takes_labels = own and (own.coding is Coding.HASHES or (own.coding is Coding.LABELS and numbers_are_labels))
        if takes_labels or j in with_text:
            read.append(encode(Labelled.of(values), own, where))
        else:
            read.append(numbers_of(values, where) if values.dtype.kind == "O" else values)
    as_a_frame = numbers_are_labels or with_text or rows.dtype.kind == "f"
    return ColumnTable(read, np.float64 if as_a_frame else forest.rules.other_types_as, len(rows))


def has_text(values: Array) -> bool:
    if values.dtype.kind != "O":
        return values.dtype.kind in "SUT"
    return any(issubclass(kind, str | bytes) for kind in set(map(type, values.tolist())))
