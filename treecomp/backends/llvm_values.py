"""Spells a kernel's types and expressions as LLVM instructions."""

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from treecomp.kernel import values as v
from treecomp.kernel.program import Function, Table
from treecomp.kernel.target import NEON, WASM_SIMD, Target
from treecomp.kernel.types import F32, F64, U8, Number, Pointer, Type

_FLOAT_TYPES = {32: "float", 64: "double"}
_INTEGER_OPERATORS = {"+": "add", "-": "sub", "*": "mul", "&": "and", "|": "or", "^": "xor", "<<": "shl"}
_OPERATORS = {
    "f": {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv"},
    "i": {**_INTEGER_OPERATORS, ">>": "ashr"},
    "u": {**_INTEGER_OPERATORS, ">>": "lshr"},
    "b": _INTEGER_OPERATORS,
}
_RELATIONS = {
    "f": {"<": "fcmp olt", "<=": "fcmp ole", ">": "fcmp ogt", ">=": "fcmp oge", "==": "fcmp oeq", "!=": "fcmp une"},
    "i": {"<": "icmp slt", "<=": "icmp sle", ">": "icmp sgt", ">=": "icmp sge", "==": "icmp eq", "!=": "icmp ne"},
    "u": {"<": "icmp ult", "<=": "icmp ule", ">": "icmp ugt", ">=": "icmp uge", "==": "icmp eq", "!=": "icmp ne"},
}
# In the word that the runtime libraries of GCC and Clang fill in when a program is loaded.
_X86_FEATURE_BITS = {
    "ssse3": 6,
    "sse4.1": 7,
    "sse4.2": 8,
    "avx2": 10,
    "avx512f": 15,
    "avx512vl": 20,
    "avx512bw": 21,
    "avx512dq": 22,
    "avx512vbmi": 26,
}
_FEATURES_WORD = 3  # of __cpu_model, after the vendor, the type and the subtype
# The intrinsic for each result and count of entries.
_X86_LOOKUPS = {
    (U8.times(64), 128): "avx512.vpermi2var.qi.512",
    (U8.times(64), 64): "avx512.permvar.qi.512",
    (U8.times(64), 16): "avx512.pshuf.b.512",
    (U8.times(32), 16): "avx2.pshuf.b",
    (U8.times(16), 16): "ssse3.pshuf.b.128",
    (F32.times(16), 32): "avx512.vpermi2var.ps.512",
    (F32.times(16), 16): "avx512.permvar.sf.512",
    (F32.times(8), 8): "avx2.permps",
    (F64.times(8), 16): "avx512.vpermi2var.pd.512",
    (F64.times(8), 8): "avx512.permvar.df.512",
}


class Argument(NamedTuple):
    type: str
    operand: str


def spell_type(type: Type | None) -> str:
    if type is None:
        return "void"
    if isinstance(type, Pointer):
        return "ptr"
    element = _FLOAT_TYPES[type.bits] if type.kind == "f" else f"i{type.bits}"
    return element if type.lanes == 1 else f"<{type.lanes} x {element}>"


def spell_constant(type: Number, value: float) -> str:
    if type.lanes > 1:
        lane = f"{spell_type(type.element)} {spell_constant(type.element, value)}"
        return f"<{', '.join([lane] * type.lanes)}>"  # `splat` would need LLVM 18
    if type.kind == "f":
        rounded = np.float32(value) if type.bits == 32 else value
        return "0x" + struct.pack(">d", rounded).hex().upper()  # LLVM writes even a float with a double's bits
    return str(value)


class ValuePrinter:
    """Appends the instructions that work values out, within one function."""

    def __init__(self, prefix: str, target: Target, address_of: Callable[[Table], str], declarations: set[str]) -> None:
        self.lines: list[str] = []
        self.operands: dict[v.Name, str] = {}  # what each name stands for at this point
        self._prefix = prefix
        self._target = target
        self._address_of = address_of
        self._declarations = declarations  # the module's, which all its functions add to
        self._count = 0

    def fresh(self, name: str) -> str:
        self._count += 1
        return f"{name}.{self._count}"

    def emit(self, instruction: str, name: str = "t") -> str:
        result = "%" + self.fresh(name)
        self.lines.append(f"  {result} = {instruction}")
        return result

    def typed(self, value: v.Value) -> str:
        return f"{spell_type(value.type)} {self.operand(value)}"

    def argument(self, value: v.Value) -> Argument:
        return Argument(spell_type(value.type), self.operand(value))

    def call(self, function: Function, arguments: Sequence[v.Value]) -> str:
        listed = ", ".join(self.typed(argument) for argument in arguments)
        return f"call {spell_type(function.returns)} @{self._prefix}{function.name}({listed})"

    def operand(self, value: v.Value, name: str = "t") -> str:
        """What stands for a value in an instruction. If that must be computed, `name` starts its register's name."""
        match value:
            case v.Name():
                return self.operands[value]
            case v.Constant():
                return spell_constant(value.number, value.value)
            case v.Null():
                return "null"
            case Table():
                return self._address_of(value)
            case v.HasFeatures():
                return self._has_features(value.names)
            case v.View() | v.Convert() if spell_type(value.type) == spell_type(value.operand.type):
                return self.operand(value.operand)  # LLVM has one type of pointer, and its integers have no sign
        return self.emit(self._instruction(value), name)

    def _instruction(self, value: v.Value) -> str:
        type = spell_type(value.type)
        match value:
            case v.Binary(operator=operator, left=left, right=right):
                return f"{_OPERATORS[left.number.kind][operator]} {self.typed(left)}, {self.operand(right)}"
            case v.Compare(relation=relation, left=left, right=right):
                return f"{_RELATIONS[left.number.kind][relation]} {self.typed(left)}, {self.operand(right)}"
            case v.Load():
                return f"load {type}, {self.typed(value.pointer)}, align {value.pointer.element.size}"
            case v.Offset():
                element = spell_type(value.element)
                return f"getelementptr {element}, {self.typed(value.pointer)}, {self.typed(value.elements)}"
            case v.Address():
                return f"ptrtoint {self.typed(value.pointer)} to {type}"
            case v.Not():
                return f"xor {self.typed(value.operand)}, {spell_constant(value.number, -1)}"
            case v.Select():
                return f"select {self.typed(value.condition)}, {self.typed(value.then)}, {self.typed(value.otherwise)}"
            case v.Convert():
                return f"{_conversion(value.operand.number, value.number)} {self.typed(value.operand)} to {type}"
            case v.View():
                cast = "inttoptr" if isinstance(value.type, Pointer) else "bitcast"
                return f"{cast} {self.typed(value.operand)} to {type}"
            case v.Splat():
                first = self.emit(f"insertelement {type} poison, {self.typed(value.operand)}, i32 0")
                return f"shufflevector {type} {first}, {type} poison, <{value.number.lanes} x i32> zeroinitializer"
            case v.Pack():
                return self._pack(value)
            case v.Shuffle():
                return _shuffle(self.typed(value.first), self.typed(value.second), value.picks)
            case v.Lookup():
                return self._lookup(value)
            case v.Call():
                return self.call(value.function, value.arguments)
            case v.ForeignCall():
                function = self.emit(f"inttoptr {self.typed(value.address)} to ptr")
                return f"call {type} {function}({', '.join(map(self.typed, value.arguments))})"
            case v.Maths():
                return self.external(value.symbol, type, [self.argument(value.operand)])
        raise AssertionError(value)

    def _pack(self, pack: v.Pack) -> str:
        type = spell_type(pack.type)
        first, *others = pack.lanes
        instruction = f"insertelement {type} poison, {self.typed(first)}, i32 0"
        for index, lane in enumerate(others, start=1):
            so_far = self.emit(instruction)
            instruction = f"insertelement {type} {so_far}, {self.typed(lane)}, i32 {index}"
        return instruction

    def _has_features(self, names: Sequence[str]) -> str:
        """As `__builtin_cpu_supports` does. Every AArch64 has NEON."""
        wanted = sum(1 << _X86_FEATURE_BITS[name] for name in names if name != "neon")
        if not wanted:
            return "true"
        self._declarations.add("@__cpu_model = external global [4 x i32]")
        self.emit(self.external("__cpu_indicator_init", "i32", []))
        address = self.emit(f"getelementptr i32, ptr @__cpu_model, i32 {_FEATURES_WORD}")
        features = self.emit(f"load i32, ptr {address}")
        present = self.emit(f"and i32 {features}, {wanted}")
        return self.emit(f"icmp eq i32 {present}, {wanted}")

    def _lookup(self, lookup: v.Lookup) -> str:
        type = spell_type(lookup.type)
        registers = self._table_registers(lookup)
        indices = self.argument(lookup.indices)
        if self._target is WASM_SIMD:
            return self.external("llvm.wasm.swizzle", type, [*registers, indices])
        if self._target is NEON:
            return self.external(f"llvm.aarch64.neon.tbl{len(registers)}.v16i8", type, [*registers, indices])
        intrinsic = _X86_LOOKUPS[lookup.number, lookup.entries]
        first, *others = registers
        return self.external(f"llvm.x86.{intrinsic}", type, [first, indices, *others])

    def _table_registers(self, lookup: v.Lookup) -> list[Argument]:
        vector = lookup.number
        if lookup.entries >= vector.lanes:
            starts = range(0, lookup.entries, vector.lanes)
            return [self.argument((lookup.table + start).load(vector)) for start in starts]
        # The instruction looks in each 16 bytes separately, so each gets a copy of the table.
        table = self.typed(lookup.table.load(vector.times(lookup.entries)))
        picks = [lane % lookup.entries for lane in range(vector.lanes)]
        return [Argument(spell_type(vector), self.emit(_shuffle(table, table, picks)))]

    def external(self, name: str, returns: str, arguments: list[Argument]) -> str:
        """A call to an intrinsic or to the C library, which is declared along the way."""
        types = ", ".join(argument.type for argument in arguments)
        self._declarations.add(f"declare {returns} @{name}({types})")
        listed = ", ".join(f"{argument.type} {argument.operand}" for argument in arguments)
        return f"call {returns} @{name}({listed})"


def _shuffle(first: str, second: str, picks: Sequence[int]) -> str:
    mask = ", ".join(f"i32 {pick}" for pick in picks)
    return f"shufflevector {first}, {second}, <{len(picks)} x i32> <{mask}>"


def _conversion(source: Number, result: Number) -> str:
    if source.kind == result.kind == "f":
        return "fpext" if result.bits > source.bits else "fptrunc"
    if source.kind == "f":
        return "fptosi" if result.kind == "i" else "fptoui"
    if result.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if result.bits < source.bits:
        return "trunc"
    return "sext" if source.kind == "i" else "zext"
