"""Checked reading of the numbers in a model document, and the conversions that several libraries need."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from treecomp.errors import ModelError
from treecomp.ir import LEAF, Array, Features
from treecomp.ir.arrays import frozen, ranked

Json = dict[str, Any]

BITSET_WORD_BITS = 32  # every library keeps a category set in words of this size
# A float64 has 29 more mantissa bits than a float32. Halfway between two float32s, only the first of those is set.
_EXTRA_MANTISSA = np.uint64(2**29 - 1)
_HALFWAY = np.uint64(2**28)


def integers(values: Any, field: str) -> Array:
    return narrow_integers(values, field).astype(np.int64)


def narrow_integers(values: Any, field: str) -> Array:
    """In whatever type they came, so not for arithmetic."""
    array = _list_of(values, "biu", f"{field} is not a list of integers")
    return array if len(array) else np.empty(0, np.int8)


def floats(values: Any, field: str) -> Array:
    return _list_of(values, "iuf", f"{field} is not a list of numbers").astype(np.float64)


def float32s(values: Any, field: str) -> Array:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f" and values.itemsize == 4:
        return values
    return to_float32(floats(values, field))


def _list_of(values: Any, dtype_kinds: str, fault: str) -> Array:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in dtype_kinds):
        raise ModelError(f"the model is damaged: {fault}")
    return array


def to_float32(parsed: Array) -> Array:
    """Decimals that were parsed as float64, as parsing them straight to float32 would give them.

    Rounding twice goes wrong only where the float64 lies exactly between two float32s, as for 7.038531e-26.
    """
    is_halfway = (parsed.view(np.uint64) & _EXTRA_MANTISSA) == _HALFWAY
    nudged = parsed.copy()
    for index in np.flatnonzero(is_halfway):
        value = float(parsed[index])
        written = Decimal(repr(value))
        if np.isfinite(value) and written != Decimal(value):
            toward_written = np.inf if written > Decimal(value) else -np.inf
            nudged[index] = np.nextafter(value, toward_written)
    return nudged.astype(np.float32)


def joined(arrays: Sequence[Array], lengths: Array, field: str) -> Array:
    """One field of every tree, back to back."""
    check_lengths(np.array([len(array) for array in arrays]), lengths, field)
    return np.concatenate(arrays) if arrays else np.empty(0, np.int64)


def check_lengths(found: Array, expected: Array, field: str) -> None:
    """Of a field's list in each tree."""
    for tree in np.flatnonzero(found != expected)[:1]:
        fault = f"tree {tree} has {found[tree]} entries in {field}, not {expected[tree]}"
        raise ModelError(f"the model is damaged: {fault}")


def bitset_members(words: Array) -> Array:
    """The positions of the bits that are set, counted from the lowest bit of the first word."""
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
    return np.flatnonzero(bits)


def features_of_splits(column: Array, is_split: Array) -> tuple[Features, Array]:
    """A feature for each column that some split reads; and each node's feature, which at a leaf is LEAF."""
    read_columns, feature_of_split = ranked(column[is_split])
    feature = np.full(len(column), LEAF)
    feature[is_split] = feature_of_split
    return Features.plain(read_columns), frozen(feature)


def damaged_or_newer(fault: str) -> ModelError:
    """The error for a name or a number that treecomp does not know."""
    return ModelError(f"{fault}; the file is damaged, or needs a newer treecomp")


def refuse_unknown(found: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    """A field that a later release added may change predictions, so it is never passed over."""
    if unknown := found.keys() - known:
        raise damaged_or_newer(f"{where} has the unknown field {min(unknown)!r}, which may change predictions")
