"""A model's view of single columns: which is which, and how labels and Python objects become numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from treecomp.errors import InputError
from treecomp.ir import Array, Categories, Coding, Columns, Unlisted

_NUMBERS = (Real, Decimal, np.bool_)
_TEXT_HINT = "; if the column is categorical, give its labels with categories="


@dataclass(frozen=True)
class Labelled:
    """A column as its distinct labels, and for each row its label's place among them, or -1 for a null."""

    codes: Array
    labels: Any  # a list, or an array that has `tolist`
    has_own_codes: bool = False  # whether the codes are those of a pandas categorical, which its user chose

    @classmethod
    def of(cls, values: Array) -> "Labelled":
        if values.dtype.kind != "O":
            labels, codes = np.unique(values, return_inverse=True)
            return cls(codes, labels)
        items = values.tolist()
        places = {label: place for place, label in enumerate(dict.fromkeys(items))}
        return cls(np.fromiter(map(places.__getitem__, items), np.int64, len(items)), list(places))

    def listed(self) -> tuple[Array, list[Any]]:
        """The codes, and the labels as Python objects. A few rows with many categories get a label each instead."""
        codes, labels = self.codes, self.labels
        if len(labels) > len(codes):
            picks = np.maximum(codes, 0)
            labels = [labels[place] for place in picks.tolist()] if isinstance(labels, list) else labels.take(picks)
            codes = np.where(codes == picks, np.arange(len(codes)), -1)
        return codes, labels if isinstance(labels, list) else labels.tolist()


@dataclass(frozen=True)
class Coded:
    """A column whose values are `numbers[codes]`."""

    codes: Array
    numbers: Array

    def __getitem__(self, rows: slice) -> Array:
        return self.numbers.take(self.codes[rows])


def title(columns: Columns, column: int) -> str:
    return f"column {columns.names[column]!r}" if columns.names else f"column {column}"


def match_names(columns: Columns, given: Sequence[Any]) -> Sequence[int]:
    """For each of the model's columns, its place among those given."""
    if columns.names is None or (
        all(isinstance(name, int | np.integer) for name in given) and not all(name.isdigit() for name in columns.names)
    ):
        if len(given) != columns.count:
            raise InputError(f"the model takes {columns.count} columns, but the rows have {len(given)}")
        return range(columns.count)
    if tuple(given) == columns.names and len(columns.places) == columns.count:
        return range(columns.count)
    places: dict[str, int] = {}
    for place, name in enumerate(map(columns.spelled, given)):
        if places.setdefault(name, place) != place and name in columns.places:
            raise InputError(f"the rows have the column {name!r} twice; drop one")
    if absent := [name for name in columns.names if name not in places]:
        more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
        raise InputError(f"the rows lack the column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent[:10]))}{more}")
    if len(columns.places) != columns.count:
        raise InputError("the model has two columns of one name, so it takes only arrays, by position")
    return [places[name] for name in columns.names]


def categories_for(columns: Columns, holding_labels: list[int]) -> dict[int, Categories]:
    """The model's categorical columns, given those of the user's that hold labels by their type."""
    if columns.unplaced and len(holding_labels) == len(columns.unplaced):
        return dict(zip(holding_labels, columns.unplaced, strict=True))
    return dict(columns.categories)


def is_null(value: object) -> bool:
    is_nan = isinstance(value, float | np.floating) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def plain_label(label: Any) -> Any:
    """A label as a model can store it: a null, a Python number, or else text, as for the intervals of `pandas.cut`."""
    if is_null(label):
        return None
    if isinstance(label, _NUMBERS):
        return label.item() if isinstance(label, np.generic) else label if isinstance(label, int) else float(label)
    return str(label)


def numbers_of(values: Array, where: str, dtype: type[np.floating[Any]] = np.float64) -> Array:
    """A column of Python objects as floats."""
    items = values.tolist()
    if not all(issubclass(kind, _NUMBERS) for kind in set(map(type, items))):
        for value in items:
            if not isinstance(value, _NUMBERS) and not is_null(value):
                raise InputError(
                    f"{where} holds {value!r}, which is not a real number{_TEXT_HINT * isinstance(value, str)}"
                )
        items = [value if isinstance(value, _NUMBERS) else np.nan for value in items]
    try:
        with np.errstate(over="ignore"):
            return np.array(items, dtype)
    except (OverflowError, ValueError) as error:
        raise InputError(f"{where} holds a value that is not a real number: {error}") from error


def encode(column: Labelled, categories: Categories | None, where: str) -> Coded:
    """Turn each distinct label into its number. The last number is that of a null."""
    coding = categories.coding if categories else None
    if coding is Coding.OWN_CODES and column.has_own_codes:
        return Coded(column.codes, np.append(np.arange(len(column.labels)), np.nan))
    codes, labels = column.listed()
    if coding is Coding.HASHES:
        numbers, faults = _hashes([*labels, None])
    elif categories and coding is Coding.LABELS:
        numbers, faults = _codes([*labels, None], categories)
    else:
        numbers, faults = _values([*labels, None], takes_numbers=coding is Coding.VALUES)
    if faults:  # a label that no row has does no harm
        at_fault = np.zeros(len(numbers), bool)
        at_fault[list(faults)] = True
        for code in codes[at_fault[codes]][:1].tolist():
            label = "a null" if code < 0 else repr(labels[code])
            raise InputError(f"{where} holds {label}, {faults[code % len(numbers)]}")
    return Coded(codes, numbers)


def _codes(labels: list[Any], categories: Categories) -> tuple[Array, dict[int, str]]:
    known, faults = categories.codes, {}
    if categories.unlisted is Unlisted.NEXT_CODE:
        labels = list(map(plain_label, labels))
    codes = np.array([known.get(label, np.nan) for label in labels], np.float64)
    for place in np.flatnonzero(np.isnan(codes)).tolist():
        if is_null(label := labels[place]):
            continue
        if not isinstance(label, str if categories.is_text else _NUMBERS):
            faults[place] = f"but the model's labels for it are {'text' if categories.is_text else 'numbers'}"
        elif categories.unlisted is Unlisted.REFUSED:
            faults[place] = "a label that the model never saw and has no answer for; replace it by a null"
        elif categories.unlisted is Unlisted.NEXT_CODE:
            codes[place] = len(known)
    return codes, faults


def _values(labels: list[Any], takes_numbers: bool) -> tuple[Array, dict[int, str]]:
    fine = [takes_numbers and isinstance(label, _NUMBERS) for label in labels]
    fault = (
        "but the model's labels for it are numbers"
        if takes_numbers
        else f"but the model takes numbers there{_TEXT_HINT}"
    )
    faults = {place: fault for place, label in enumerate(labels) if not fine[place] and not is_null(label)}
    return np.array([label if ok else np.nan for label, ok in zip(labels, fine, strict=True)], np.float64), faults


def _hashes(labels: list[Any]) -> tuple[Array, dict[int, str]]:
    from clickhouse_cityhash.cityhash import CityHash64  # only models with hashed columns load it

    hashes, faults = [], {}
    for place, label in enumerate(labels):
        if isinstance(label, int | np.integer | np.bool_):
            label = str(int(label))
        if not isinstance(label, str | bytes):
            label, faults[place] = "", "but the model takes only text and integers there; turn it into text"
        hashes.append(CityHash64(label.encode(errors="surrogatepass") if isinstance(label, str) else label))
    return np.array(hashes, np.uint64).astype(np.int32), faults
