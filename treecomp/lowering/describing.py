"""The functions by which a library describes itself, so that a language without C's headers can load it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treecomp.ir import Forest
from treecomp.ir.answers import Answer
from treecomp.ir.arrays import starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.target import SCALAR
from treecomp.kernel.types import C_INT, CHAR, INDEX, SIZE, Number, Pointer, Type
from treecomp.kernel.values import Null, Operand, Value
from treecomp.lowering import abi

_TEXT = Pointer(CHAR)


def with_description(kernel: Kernel, forest: Forest, input: Number, output: Number) -> Kernel:
    k = Builder(SCALAR)
    columns = forest.columns
    classes = [] if forest.output.classes is None else forest.output.classes.tolist()
    counts = {
        "n_features": columns.count,
        "n_outputs": abi.answer_width(forest, Answer.SCORES),
        "n_margins": forest.n_outputs,
        "n_hashes": len(columns.hashed),
        "n_classes": len(classes),
    }
    labels = [columns.labelled[column].labels if column in columns.labelled else () for column in range(columns.count)]
    hash_places = np.full(columns.count, -1)
    hash_places[columns.hashed] = np.arange(len(columns.hashed))
    functions = [
        *(_define_constant(k, name, count, C_INT) for name, count in counts.items()),
        _define_constant(k, "scratch_bytes", kernel.scratch_bytes, SIZE),
        _define_constant(k, "input_type", _Texts(k, [input.dtype.name]).at(0), _TEXT),
        _define_constant(k, "output_type", _Texts(k, [output.dtype.name]).at(0), _TEXT),
        _define_names(k, "feature_name", columns.names or ()),
        _define_names(k, "class_name", classes),
        _define_per_feature(k, "n_categories", list(map(len, labels)), otherwise=0),
        _define_category_label(k, labels),
        _define_per_feature(k, "hash_place", hash_places.tolist(), otherwise=-1),
    ]
    return replace(kernel, entries=(*kernel.entries, *functions))


class _Texts:
    """UTF-8 strings, back to back, each ending in a zero byte."""

    def __init__(self, k: Builder, items: Sequence[object]) -> None:
        texts = [str(item).encode(errors="replace") + b"\0" for item in items]
        self._bytes = k.table("description_text", np.frombuffer(b"".join(texts), np.uint8))
        self._starts = k.table("description_starts", starts_of(list(map(len, texts))))

    def at(self, number: Operand) -> Value:
        return (self._bytes + self._starts[number]).view(_TEXT)


def _is_within(number: Value, count: Operand) -> Value:
    return (number >= 0) & (number < count)


def _define_constant(k: Builder, name: str, value: Operand, type: Type) -> Function:
    return k.function(name, returns=type)(lambda: k.give(value))


def _define_names(k: Builder, name: str, names: Sequence[object]) -> Function:
    texts = _Texts(k, names)

    @k.function(name, number=C_INT, returns=_TEXT)
    def name_of(number: Value) -> None:
        with k.when(_is_within(number, len(names))):
            k.give(texts.at(number.to(INDEX)))
        k.give(Null(_TEXT))

    return name_of


def _define_per_feature(k: Builder, name: str, numbers: list[int], otherwise: int) -> Function:
    table = k.table("description_numbers", np.array(numbers, np.int64))

    @k.function(name, feature=C_INT, returns=C_INT)
    def number_of(feature: Value) -> None:
        with k.when(_is_within(feature, len(numbers))):
            k.give(table[feature.to(INDEX)].to(C_INT))
        k.give(otherwise)

    return number_of


def _define_category_label(k: Builder, labels: Sequence[Sequence[object]]) -> Function:
    texts = _Texts(k, [label for of_feature in labels for label in of_feature])
    firsts = k.table("description_firsts", starts_of(list(map(len, labels))))

    @k.function(feature=C_INT, code=C_INT, returns=_TEXT)
    def category_label(feature: Value, code: Value) -> None:
        with k.when(_is_within(feature, len(labels))):
            first = k.let("first", firsts[feature.to(INDEX)])
            count = firsts[feature.to(INDEX) + 1] - first
            with k.when(_is_within(code.to(INDEX), count)):
                k.give(texts.at(first + code.to(INDEX)))
        k.give(Null(_TEXT))

    return category_label
