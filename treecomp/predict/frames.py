"""pandas, Polars and Arrow tables. Columns go by name, and labels are coded once each, not row by row."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array, Categories, Coding, Forest
from treecomp.predict.columns import Coded, Labelled, categories_for, encode, match_names, numbers_of
from treecomp.predict.frame_libraries import Library, Pandas, library_of
from treecomp.predict.tables import ArrayTable, ColumnTable, Table

_LABEL_TYPES = (nw.String, nw.Categorical, nw.Enum, nw.Binary)


def frame_tables(X: Any, forest: Forest, slab_values: int) -> tuple[int, Iterator[Table]] | None:
    """None if `X` is no data frame."""
    if not (library := library_of(X)):
        return None
    names = library.names(X)
    places = match_names(forest.columns, names)
    if places != range(len(names)):
        X, names = library.select(X, places), [names[place] for place in places]
    n_rows, step = len(X), max(1, slab_values // len(names))
    rows = X.iloc if isinstance(library, Pandas) else X
    slabs = [X] if n_rows <= step else (rows[start : start + step] for start in range(0, n_rows, step))
    return n_rows, (_table(library, slab, forest, names) for slab in slabs)


def _table(library: Library, frame: Any, forest: Forest, names: Sequence[Any]) -> Table:
    rules = forest.rules
    if isinstance(library, Pandas) and not forest.columns.categories and (rows := library.as_floats(frame)) is not None:
        return ArrayTable(rows)
    columns = library.columns(frame)
    types = {j: own.dtype for j, own in enumerate(columns) if not isinstance(own, np.ndarray)}
    categories = categories_for(forest.columns, [j for j, type in types.items() if isinstance(type, _LABEL_TYPES)])
    for j in sorted(types.keys() | categories.keys()):
        own, where = categories.get(j), f"column {names[j]!r}"
        if j in types:
            columns[j] = _column(library, columns[j], types[j], own, where)
        elif own and own.coding in (Coding.LABELS, Coding.HASHES):
            columns[j] = encode(Labelled.of(columns[j]), own, where)

    held = {own.dtype for own in columns if not isinstance(own, Coded)}
    fits_float32 = rules.precision is np.float32 or np.result_type(np.float32, *held) == np.float32
    if fits_float32 and not any(own.coding is Coding.VALUES for own in categories.values()):
        return ColumnTable(columns, np.float32, len(frame))
    has_floats = any(type.kind == "f" for type in held)
    return ColumnTable(columns, np.float64 if has_floats else rules.integer_frames_as, len(frame))


def _column(
    library: Library, series: nw.Series[Any], type: Any, categories: Categories | None, where: str
) -> Array | Coded:
    coding = categories.coding if categories else None
    if isinstance(library, Pandas):
        if coding is Coding.OWN_CODES and isinstance(type, nw.Categorical | nw.Enum):
            own = library.labelled(series)
            return Coded(own.codes, np.append(np.arange(len(own.labels)), np.nan))
        if categories and None in categories.codes:  # here None is a label, and only NaN is missing
            return encode(Labelled.of(series.to_native().to_numpy(object)), categories, where)
    if type.is_temporal() or type.is_nested():
        raise InputError(f"{where} has the type {type}; turn it into numbers, as for training")
    if coding in (Coding.LABELS, Coding.HASHES) or isinstance(type, _LABEL_TYPES):
        return encode(library.labelled(series), categories, where)
    if isinstance(type, nw.Decimal | nw.Int128) or (type == nw.Boolean and series.null_count()):
        series = series.cast(nw.Float64)  # NumPy would get Python objects
    values: Array = series.to_numpy()
    if values.dtype.kind not in "fiubO":
        raise InputError(f"{where} has the type {values.dtype}; turn it into real numbers")
    return numbers_of(values, where) if values.dtype.kind == "O" else values
