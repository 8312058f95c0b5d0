"""Checks a user's table, and gives it to a kernel as float32 or float64 rows without copying it whole."""

import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array, Forest

_NATIVE = (np.dtype(np.float32), np.dtype(np.float64))


def as_table(X: object, forest: Forest) -> Array:
    """A two-dimensional array with the model's columns, in any numeric type and layout."""
    n_columns = forest.columns.count
    table = X if type(X) is np.ndarray else _to_array(X, n_columns)
    if table.ndim != 2:
        way_out = "; for a single row, pass [row]" if table.ndim == 1 else ""
        raise InputError(f"the rows must have 2 dimensions, (rows, {n_columns}), not the shape {table.shape}{way_out}")
    if table.shape[1] != n_columns:
        raise InputError(f"the model takes {n_columns} columns, but the rows have {table.shape[1]}")
    if table.dtype.kind not in "fiubO":
        raise InputError(f"the rows hold {'text' if table.dtype.kind in 'SUT' else table.dtype}, not real numbers")
    return table


def _to_array(X: object, n_columns: int) -> Array:
    if hasattr(X, "columns") or hasattr(X, "tocsr"):
        raise InputError(f"a {type(X).__name__} is not supported; pass a NumPy array, in the model's column order")
    if np.ma.is_masked(X):
        raise InputError("the rows have masked values; mark them as missing with X.filled(numpy.nan)")
    if isinstance(X, list | tuple) and not X:
        return np.empty((0, n_columns))
    try:
        return np.asarray(X)
    except ValueError as error:
        raise InputError(f"the rows differ in length; each must have {n_columns} numbers") from error


def is_native(table: Array) -> bool:
    """Whether a kernel can read the table where it is."""
    return table.dtype in _NATIVE and table.flags.aligned


def to_native(rows: Array, forest: Forest, first_row: int) -> Array:
    if rows.dtype.kind == "O":
        for (row, column), value in np.ndenumerate(rows):
            if value is not None and (isinstance(value, str | bytes | complex) or not hasattr(value, "__float__")):
                raise InputError(f"row {first_row + row}, column {column} holds {value!r}, which is not a real number")
    own_type = rows.dtype.newbyteorder("=")
    try:
        with np.errstate(over="ignore"):
            return rows.astype(own_type if own_type in _NATIVE else forest.rules.other_types_as)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"the rows hold a value that is not a real number: {error}") from error
