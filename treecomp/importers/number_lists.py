"""Parses a text's long lists of numbers straight into arrays, with simdjson. They are nearly all of a model file."""

import json
import re
from collections import deque
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import simdjson

from treecomp.ir import Array, Ragged
from treecomp.ir.arrays import starts_of

type Kind = Literal["i", "d"]  # integers or floats, as simdjson names them

_DTYPES = {"i": np.int64, "d": np.float64}
_REFUSALS = RuntimeError, TypeError, ValueError
_PLACEHOLDER = {"\0": "list"}


class ListParser:
    """For one thread."""

    def __init__(self) -> None:
        self._parser = simdjson.Parser()

    def parse(self, text: bytes | memoryview, kind: Kind) -> Array | None:
        """A JSON list, or None if it holds anything but finite numbers of that kind. Integers come in a narrow type."""
        try:
            return _flattened(self._parser.parse(text), kind)
        except _REFUSALS:
            return None

    def parse_lines(self, text: bytes, kind: Kind) -> Ragged | None:
        """The same for a list on each line, with one blank between numbers."""
        if b"," in text or b"[" in text:
            return None
        as_json = bytearray(b"[[%b]]" % text.replace(b"\n", b"],["))
        characters = np.frombuffer(as_json, np.uint8)
        characters += (characters == ord(" ")) * np.uint8(ord(",") - ord(" "))  # several times as fast as `replace`
        try:
            lists: Any = self._parser.parse(as_json)
            return Ragged(_flattened(lists, kind), starts_of([len(numbers) for numbers in lists]))
        except _REFUSALS:
            return None


def _flattened(parsed: Any, kind: Kind) -> Array:
    numbers = np.frombuffer(parsed.as_buffer(of_type=kind), _DTYPES[kind])
    if kind == "i" and len(numbers):
        largest_magnitude = max(int(numbers.max()), ~int(numbers.min()))
        return numbers.astype(np.min_scalar_type(~largest_magnitude))
    return numbers


def parse_json(content: bytes, kind_of_key: Mapping[str, Kind]) -> Any:
    """As `json.loads`, but a list of numbers under one of those keys becomes an array."""
    parser = ListParser()
    opening = re.compile(rf'"({"|".join(kind_of_key)})"\s*:\s*(?=\[)'.encode())  # a quote within a string is escaped
    placeholder = json.dumps(_PLACEHOLDER).encode()
    arrays: deque[Array] = deque()
    rest = []  # of the text
    n_taken = position = 0
    while (key := opening.search(content, position)) and (stop := content.find(b"]", key.end()) + 1):
        numbers = parser.parse(memoryview(content)[key.end() : stop], kind_of_key[key[1].decode()])
        if numbers is not None:
            arrays.append(numbers)
            rest += [content[n_taken : key.end()], placeholder]
            n_taken = stop
        position = stop

    if arrays:
        rest.append(content[n_taken:])
        try:
            return json.loads(b"".join(rest), object_hook=lambda it: arrays.popleft() if _is_placeholder(it) else it)
        except ValueError:
            pass  # to be raised again, with its place in the whole text
    return json.loads(content.decode("utf-8-sig"))


def _is_placeholder(members: dict[str, Any]) -> bool:
    return members.keys() == _PLACEHOLDER.keys()
