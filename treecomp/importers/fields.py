"""Checked reading of the numbers in a model document."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from treecomp.errors import ModelError
from treecomp.ir import Array


def integers(values: Any, field: str) -> Array:
    return _numbers(values, field, "biu").astype(np.int64)


def floats(values: Any, field: str) -> Array:
    return _numbers(values, field, "iuf").astype(np.float64)


def _numbers(values: Any, field: str, kinds: str) -> Array:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in kinds):
        raise ModelError(f"the model is damaged: {field} is not a list of {'numbers' if 'f' in kinds else 'integers'}")
    return array


def to_float32(parsed: Array) -> Array:
    """Decimals that were parsed as float64, as parsing them straight to float32 would give them.

    Rounding twice goes wrong only where the float64 lies exactly between two float32s, as for 7.038531e-26.
    """
    nudged = parsed.copy()
    for i in np.flatnonzero(parsed.view(np.uint64) & np.uint64(2**29 - 1) == 2**28):
        value = float(parsed[i])
        if np.isfinite(value) and (written := Decimal(repr(value))) != Decimal(value):
            nudged[i] = np.nextafter(value, np.inf if written > Decimal(value) else -np.inf)
    return nudged.astype(np.float32)


def joined(arrays: Sequence[Array], lengths: Iterable[int], field: str) -> Array:
    """One field of every tree, back to back."""
    for tree, (array, length) in enumerate(zip(arrays, lengths, strict=True)):
        if len(array) != length:
            raise ModelError(f"the model is damaged: tree {tree} has {len(array)} entries in {field}, not {length}")
    return np.concatenate(arrays) if arrays else np.empty(0, np.int64)


def refuse_unknown(found: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    """A field that a later release added may change predictions, so it is never passed over."""
    if unknown := sorted(found.keys() - known):
        raise ModelError(
            f"{where} has the unknown field {unknown[0]!r}, which may change predictions; "
            "the file is damaged, or needs a newer treecomp"
        )
