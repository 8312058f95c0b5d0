"""Spells a kernel's types and expressions in C that is also valid C++. Vectors are those of GCC and Clang."""

import json
import math
from collections.abc import Iterable

import numpy as np

from treecomp.kernel import values as v
from treecomp.kernel.program import Function, Table
from treecomp.kernel.types import BOOL, BUFFER, F32, Number, Pointer, Type

# How tightly an expression binds. Bit operators count as loosest, since compilers warn when they are mixed unbracketed.
ATOM, _UNARY, _PRODUCT, _SUM, _RELATION, _LOOSE = range(6)
_BINDING = {"*": _PRODUCT, "/": _PRODUCT, "+": _SUM, "-": _SUM}


def spell_scalar_type(type: Number) -> str:
    if type.c_name:
        return type.c_name
    if type.kind == "f":
        return "float" if type.bits == 32 else "double"
    return "int" if type.element == BOOL else f"{'u' * (type.kind == 'u')}int{type.bits}_t"


def spell_constant(type: Number, value: float) -> str:
    """The shortest literal that reads back as the same number."""
    if type.kind == "u":
        return f"{int(value):#x}u" if value >= 2**32 else f"{value}u"
    if type.kind != "f":
        return str(value)
    if not math.isfinite(value):
        return "TREECOMP_NAN" if math.isnan(value) else f"{'-' * (value < 0)}TREECOMP_INFINITY"
    return f"{np.float32(value)!s}f" if type.bits == 32 else repr(value)


def spell_entries(table: Table) -> str:
    literals = [spell_constant(table.element, entry).removesuffix("u") for entry in table.data.tolist()]
    per_line = max(1, 116 // (max(map(len, literals)) + 2))
    return ",\n".join("    " + ", ".join(literals[i : i + per_line]) for i in range(0, len(literals), per_line))


def spell_comment(text: str) -> str:
    """Any text as one line of ASCII that cannot end a comment, open one, or form a trigraph."""
    escaped = json.dumps(text)[1:-1]
    return escaped.replace("*", r"\u002a").replace("??", r"?\u003f")


class ValuePrinter:
    """Spells values, and notes what the file must declare for them."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.tables: dict[Table, None] = {}
        self.vector_types: dict[Number, None] = {}
        self.lookups: dict[str, v.Lookup] = {}
        self.names: set[v.Name] = set()  # those that are read
        self.vector_uses = 0
        self._by_content: dict[tuple[str, Number, bytes], Table] = {}
        self._first_alike: dict[Table, Table] = {}

    def type(self, type: Type) -> str:
        if type == BUFFER:
            return "void *"
        if isinstance(type, Pointer):
            return f"{'' if type.writable else 'const '}{spell_scalar_type(type.to)} *"
        if type.lanes == 1:
            return spell_scalar_type(type)
        self.vector_types[type] = None
        self.vector_uses += 1
        return f"treecomp_{type}"

    def declare(self, name: v.Name) -> str:
        type = self.type(name.type)
        return f"{type}{'' if type.endswith('*') else ' '}{self.local(name)}"

    def local(self, name: v.Name) -> str:
        """A name that cannot hide one of the file's, which all start with the prefix."""
        return f"_{name.name}" if name.name.startswith(self.prefix) else name.name

    def call(self, function: Function, arguments: Iterable[v.Value]) -> str:
        return f"{self.prefix}{function.name}({self._list(arguments)})"

    def place(self, pointer: v.Value, type: Number) -> str:
        """The memory at a pointer."""
        if type.lanes > 1:
            return f"*({self.type(type)} *){self.spell(pointer, _UNARY)}"
        if isinstance(pointer, v.Offset):
            return f"{self.spell(pointer.pointer, ATOM)}[{self.spell(pointer.elements)}]"
        return f"{self.spell(pointer, ATOM)}[0]"

    def spell(self, value: v.Value, loosest: int = _LOOSE) -> str:
        text, binding = self.expression(value)
        return text if binding <= loosest else f"({text})"

    def _list(self, values: Iterable[v.Value]) -> str:
        return ", ".join(self.spell(value) for value in values)

    def expression(self, value: v.Value) -> tuple[str, int]:
        match value:
            case v.Name():
                self.names.add(value)
                return self.local(value), ATOM
            case v.Constant() if value.number.lanes == 1:
                return spell_constant(value.number, value.value), _UNARY
            case v.Constant():
                return self._splat(value.number, spell_constant(value.number.element, value.value))
            case v.Splat():
                return self._splat(value.number, self.spell(value.operand))
            case v.Null():
                return "NULL", ATOM
            case Table():
                return self.prefix + self._declared(value).name, ATOM
            case v.Load():
                return self.place(value.pointer, value.number), _UNARY
            case v.Address():
                return f"({self.type(value.type)})(uintptr_t){self.spell(value.pointer, _UNARY)}", _UNARY
            case v.Offset() if value.type == BUFFER:
                return (
                    f"(void *)((char *){self.spell(value.pointer, _UNARY)} + {self.spell(value.elements, _PRODUCT)})",
                    _UNARY,
                )
            case v.Offset():
                return f"{self.spell(value.pointer, _SUM)} + {self.spell(value.elements, _PRODUCT)}", _SUM
            case v.Compare():
                return f"{self.spell(value.left, _SUM)} {value.relation} {self.spell(value.right, _SUM)}", _RELATION
            case v.Binary():
                return self._binary(value)
            case v.Not():
                return ("!" if value.type == BOOL else "~") + self.spell(value.operand, _UNARY), _UNARY
            case v.Select():
                return self._select(value)
            case v.Convert() if value.number.lanes > 1:
                return f"__builtin_convertvector({self.spell(value.operand)}, {self.type(value.type)})", ATOM
            case v.View() if isinstance(value.type, Number) and value.type.lanes == 1:
                return f"treecomp_bits_as_{value.type}({self.spell(value.operand)})", ATOM
            case v.Convert() | v.View():
                return f"({self.type(value.type)}){self.spell(value.operand, _UNARY)}", _UNARY
            case v.Pack():
                return f"TREECOMP_PACK({self.type(value.type)}, {self._list(value.lanes)})", ATOM
            case v.Shuffle():
                vectors, picks = self._list((value.first, value.second)), ", ".join(map(str, value.picks))
                return f"TREECOMP_SHUFFLE({self.type(value.number.unsigned)}, {vectors}, {picks})", ATOM
            case v.Lookup():
                name = f"TREECOMP_LOOKUP_{value.entries}_{str(value.type).upper()}"
                self.lookups[name] = value
                return f"({self.type(value.type)}){name}({self._list((value.table, value.indices))})", _UNARY
            case v.Call():
                return self.call(value.function, value.arguments), ATOM
            case v.ForeignCall():
                function = f"int64_t (*)({', '.join(['int64_t'] * len(value.arguments)) or 'void'})"
                return f"(({function}){self.spell(value.address, _UNARY)})({self._list(value.arguments)})", ATOM
            case v.Log1p():
                return f"{'log1pf' if value.type == F32 else 'log1p'}({self.spell(value.operand)})", ATOM
            case v.HasFeatures():
                return "TREECOMP_HAS_VECTORS", ATOM
        raise AssertionError(value)

    def _declared(self, table: Table) -> Table:
        """The code for several targets has many tables in common, whose names differ by a number."""
        if table not in self._first_alike:
            content = table.name.rstrip("_0123456789"), table.element, table.data.tobytes()
            self._first_alike[table] = self._by_content.setdefault(content, table)
        self.tables[self._first_alike[table]] = None
        return self._first_alike[table]

    def _splat(self, type: Number, scalar: str) -> tuple[str, int]:
        return f"TREECOMP_SPLAT({self.type(type)}, {spell_scalar_type(type)}, {scalar})", ATOM

    def _binary(self, value: v.Binary) -> tuple[str, int]:
        if value.operator in _BINDING:
            binding = _BINDING[value.operator]
            left, right = self.spell(value.left, binding), self.spell(value.right, binding - 1)
        else:
            binding, left, right = _LOOSE, self.spell(value.left, _UNARY), self.spell(value.right, _UNARY)
        return f"{left} {value.operator} {right}", binding

    def _select(self, value: v.Select) -> tuple[str, int]:
        condition, then, otherwise = (
            self.spell(part, _RELATION) for part in (value.condition, value.then, value.otherwise)
        )
        if value.number.lanes == 1:
            return f"{condition} ? {then} : {otherwise}", _LOOSE
        types = f"{self.type(value.type)}, {self.type(Number('i', value.number.bits, value.number.lanes))}"
        return f"TREECOMP_SELECT({types}, {condition}, {then}, {otherwise})", ATOM
