"""The forms that users' rows take on their way to a kernel. Each converts a piece at a time, if it must at all."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treecomp.backends.native import ffi
from treecomp.errors import InputError
from treecomp.ir import Accepts, Array, Forest
from treecomp.predict.columns import Coded, title

_NATIVE = (np.dtype(np.float32), np.dtype(np.float64))
# The size of a value, which picks the kernel's entry; that entry's first arguments; and what must outlive the call.
Piece = tuple[int, tuple[Any, ...], object]


@dataclass(slots=True)
class ArrayTable:
    """An array of numbers, in any type and layout. Float32 and float64 are read where they are."""

    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def piece(self, start: int, stop: int, forest: Forest) -> Piece:
        return _dense_piece(_native(self.rows[start:stop], forest), None, forest)


@dataclass(slots=True)
class ColumnTable:
    """A separate array for each of the model's columns."""

    columns: list[Array | Coded]
    dtype: type[np.floating[Any]]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows

    def piece(self, start: int, stop: int, forest: Forest) -> Piece:
        return _dense_piece(*self.arrays(start, stop, forest), forest)

    def arrays(self, start: int, stop: int, forest: Forest) -> tuple[Array, Array]:
        """The rows' values, and their hashes."""
        count, hashed = min(stop, self.n_rows) - start, forest.columns.hashed
        rows, hashes = np.empty((len(self.columns), count), self.dtype), np.empty((count, len(hashed)), np.int32)
        places = list(rows)
        for number, column in enumerate(hashed):
            places[column] = hashes[:, number]
        with np.errstate(over="ignore"):
            for place, source in zip(places, self.columns, strict=True):
                place[:] = source[start:stop]
        return rows.T, hashes


@dataclass(slots=True)
class SparseTable:
    """Compressed sparse rows."""

    values: Array
    indices: Array
    starts: Array

    @classmethod
    def of(cls, matrix: Any, forest: Forest) -> "SparseTable":
        if forest.rules.absent is None:
            raise InputError("this model takes no sparse rows; pass a dense array or a data frame")
        rows = matrix.tocsr()
        return cls(rows.data, rows.indices, rows.indptr)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def piece(self, start: int, stop: int, forest: Forest) -> Piece:
        starts = self.starts[start : stop + 1].astype(np.int64)
        entries = slice(starts[0], starts[-1])
        values, indices = np.ascontiguousarray(_native(self.values[entries], forest)), self.indices[entries]
        # SciPy does not check a matrix that was put together from its parts, and the kernel follows these.
        in_order = starts[0] >= 0 and len(values) == len(indices) == starts[-1] - starts[0]
        if not in_order or (starts[1:] < starts[:-1]).any():
            raise InputError("the sparse matrix is damaged: its indptr does not rise within its data")
        if len(indices) and not 0 <= indices.min() <= indices.max() < forest.columns.count:
            raise InputError("the sparse matrix is damaged: a column index is out of range")
        if forest.rules.accepts is not Accepts.ANYTHING and not _is_finite(values, forest, skip_nan=False):
            entry = np.argmax(_refused(values, forest, skip_nan=False))
            raise _no_answer(forest, int(indices[entry]), values[entry], " in sparse rows")
        arrays = values, np.ascontiguousarray(indices, np.int32), starts - starts[0]
        return values.itemsize, tuple(map(ffi.from_buffer, arrays)), arrays


Table = ArrayTable | ColumnTable | SparseTable


def _native(values: Array, forest: Forest) -> Array:
    if values.dtype in _NATIVE and values.flags.aligned:
        return values
    own_type = values.dtype.newbyteorder("=")
    with np.errstate(over="ignore"):
        return values.astype(own_type if own_type in _NATIVE else forest.rules.other_types_as)


def _dense_piece(rows: Array, hashes: Array | None, forest: Forest) -> Piece:
    if forest.rules.accepts is not Accepts.ANYTHING:
        skip_nan = forest.rules.accepts is Accepts.FINITE_OR_DENSE_NAN
        if not _is_finite(rows, forest, skip_nan):
            row, column = np.argwhere(_refused(rows, forest, skip_nan))[0]
            raise _no_answer(forest, int(column), rows[row, column], "")
    size, (row_bytes, column_bytes) = rows.itemsize, rows.strides
    first = ffi.from_buffer(rows) if rows.flags.c_contiguous else ffi.cast("void *", rows.ctypes.data)
    return (
        size,
        (first, row_bytes // size, column_bytes // size, ffi.NULL if hashes is None else ffi.from_buffer(hashes)),
        rows,
    )


def _is_finite(values: Array, forest: Forest, skip_nan: bool) -> bool:
    lowest, highest = (np.fmin, np.fmax) if skip_nan else (np.minimum, np.maximum)
    extremes = np.array([lowest.reduce(values, None, initial=0), highest.reduce(values, None, initial=0)])
    return not _refused(extremes, forest, skip_nan).any()


def _refused(values: Array, forest: Forest, skip_nan: bool) -> Array:
    with np.errstate(over="ignore"):
        rounded = values.astype(forest.rules.precision)
    return np.asarray(np.isinf(rounded) if skip_nan else ~np.isfinite(rounded))


def _no_answer(forest: Forest, column: int, value: float, context: str) -> InputError:
    where = title(forest.columns, column)
    return InputError(f"{where} holds {value}, which this model's own library refuses{context}; replace it first")
