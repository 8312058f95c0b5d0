"""Prints a `Kernel` as a C file or a header, which must hold under whatever flags the user builds it with."""

from treecomp.backends.c_printer import print_c
from treecomp.backends.c_values import Binding, Spelled, ValuePrinter, spell_scalar_type
from treecomp.kernel import values as v
from treecomp.kernel.narrowing import narrowed
from treecomp.kernel.program import Kernel, parts_of
from treecomp.kernel.types import F32, F64, Number, Pointer


class _UnfusedValues(ValuePrinter):
    """Rounds each product of floats by itself, as `runtime/rounding.h` defines."""

    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self.product_types: dict[Number, None] = {}

    def expression(self, value: v.Value) -> Spelled:
        plain = super().expression(value)
        if isinstance(value, v.Binary) and value.operator == "*" and value.number.kind == "f":
            self.product_types[value.number] = None
            return Spelled(f"treecomp_rounded_{value.type}({plain.text})", Binding.ATOM)
        return plain


class _HeaderValues(_UnfusedValues):
    """Reads tables through a macro, since on an AVR they are in flash memory, which a plain load cannot reach."""

    def expression(self, value: v.Value) -> Spelled:
        plain = super().expression(value)
        if isinstance(value, v.Load) and isinstance(value.pointer.type, Pointer) and value.pointer.type.to_table:
            return Spelled(f"TREECOMP_READ({spell_scalar_type(value.number)}, {plain.text})", Binding.ATOM)
        return plain


def print_source(kernel: Kernel, prefix: str, **context: object) -> str:
    values = _UnfusedValues(prefix)
    products = values.product_types  # fills as the functions are printed, which is before the template reads it
    return print_c(kernel, "model.c.j2", prefix, values, product_types=products, **_needs(kernel), **context)


def print_header(kernel: Kernel, prefix: str, **context: object) -> str:
    """The kernel must be scalar."""
    kernel = narrowed(kernel)
    return print_c(kernel, "model.h.j2", prefix, _HeaderValues(prefix), **_needs(kernel), **context)


def _needs(kernel: Kernel) -> dict[str, bool]:
    """What the code asks of a compiler."""
    parts = [part for function in kernel.functions for part in parts_of(function) if isinstance(part, v.Value)]
    types = {part.element if isinstance(part.type, Pointer) else part.number.element for part in parts}
    return {
        "uses_doubles": F64 in types,
        "uses_floats": F32 in types,
        "does_float_arithmetic": any(isinstance(part, v.Binary) and part.number.kind == "f" for part in parts),
        "uses_maths": any(isinstance(part, v.Maths) for part in parts),
    }
