"""Prints a scalar `Kernel` as a header that must hold under whatever flags the user's code is built with."""

from treecomp.backends.c_printer import print_c
from treecomp.backends.c_values import ATOM, ValuePrinter, spell_scalar_type
from treecomp.kernel import values as v
from treecomp.kernel.footprint import parts_of
from treecomp.kernel.narrowing import narrowed
from treecomp.kernel.program import Kernel
from treecomp.kernel.types import F32, F64, Pointer


class _HeaderValues(ValuePrinter):
    def expression(self, value: v.Value) -> tuple[str, int]:
        text, binding = super().expression(value)
        if isinstance(value, v.Load) and isinstance(value.pointer.type, Pointer) and value.pointer.type.to_table:
            return f"TREECOMP_READ({spell_scalar_type(value.number)}, {text})", ATOM
        if isinstance(value, v.Binary) and value.operator == "*" and value.number.kind == "f":
            return f"treecomp_rounded_{value.type}({text})", ATOM
        return text, binding


def print_header(kernel: Kernel, prefix: str, **context: object) -> str:
    kernel = narrowed(kernel)
    parts = [part for function in kernel.functions for part in parts_of(function) if isinstance(part, v.Value)]
    types = {part.element if isinstance(part.type, Pointer) else part.number for part in parts}
    needs = {
        "uses_doubles": F64 in types,
        "uses_floats": F32 in types,
        "does_float_arithmetic": any(isinstance(part, v.Binary) and part.number.kind == "f" for part in parts),
        "uses_maths": any(isinstance(part, v.Log1p) for part in parts),
    }
    return print_c(kernel, "model.h.j2", prefix, _HeaderValues(prefix), **needs, **context)
