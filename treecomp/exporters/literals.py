"""Spells a model's data as Python or JavaScript source, in which users' text stays text."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import numpy as np

from treecomp.errors import ModelError

_EXACT_IN_JAVASCRIPT = 2**53


class PythonSpeller:
    """Its expressions need NumPy as `np`, and the `classes` that it has met."""

    def __init__(self) -> None:
        self.classes: set[type] = set()

    def spell(self, value: Any) -> str:
        if isinstance(value, Enum):
            return f"{self._named(type(value))}.{value.name}"
        if isinstance(value, type):
            return f"np.{np.dtype(value).name}"
        if is_dataclass(value):
            return self._call(value, [field.name for field in fields(value)])
        if hasattr(value, "_fields"):
            return self._call(value, value._fields)
        match value:
            case np.dtype():
                return f"np.dtype({value.str!r})"
            case np.ndarray() if value.dtype.kind in "OT":
                return f"np.array({self.spell(value.tolist())}, {value.dtype.char!r})"
            case np.ndarray():
                return f"np.frombuffer({value.tobytes()!r}, {value.dtype.str!r}).reshape({value.shape})"
            case np.generic():
                return self.spell(value.item())
            case Mapping():
                return "{" + ", ".join(f"{self.spell(key)}: {self.spell(item)}" for key, item in value.items()) + "}"
            case frozenset():
                return f"frozenset({self.spell(sorted(value))})"
            case tuple() | list():
                return "(" + "".join(f"{self.spell(item)}, " for item in value) + ")"
            case float() if not math.isfinite(value):
                return f"float('{value}')"
            case str():
                return ascii(str.__str__(value))
            case bytes() | int() | float() | None:
                return repr(value)
        raise ModelError(f"the label {value!r} cannot be packaged; train with text or numbers as labels")

    def _named(self, kind: type) -> str:
        self.classes.add(kind)
        return kind.__name__

    def _call(self, value: object, names: list[str]) -> str:
        arguments = ", ".join(f"{name}={self.spell(getattr(value, name))}" for name in names)
        return f"{self._named(type(value))}({arguments})"


def spell_javascript(value: object) -> str:
    """A label that is neither a number nor text, such as a date, becomes its text."""
    match value:
        case tuple() | list():
            return f"[{', '.join(map(spell_javascript, value))}]"
        case int() if abs(value) > _EXACT_IN_JAVASCRIPT:
            return f"{value}n"
    return json.dumps(value, default=str)
