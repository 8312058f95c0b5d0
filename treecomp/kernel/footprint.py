"""What a scalar kernel takes on a microcontroller.

Tables are counted exactly; code and stack are estimated, from above.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from treecomp.kernel import program as p
from treecomp.kernel import values as v
from treecomp.kernel.types import F64, Number

# Bytes of Thumb-2 code, fitted to GCC's at -Os.
_CODE_BYTES = {v.Binary: 3, v.Compare: 2, v.Load: 2, v.Convert: 1, v.Select: 6, v.Call: 6, v.Log1p: 1200, p.Table: 3}
_CODE_BYTES |= {p.If: 3, p.For: 12, p.Store: 3, p.Return: 3, p.Run: 8, p.Assign: 1, p.Break: 1}
_A_FUNCTION, _DOUBLE_CALL, _DOUBLE_ROUTINES = 8, 14, 2800  # the last are the compiler's, where the FPU has no doubles
_A_FRAME, _A_NAME, _MOST_NAMES, _A_ROUTINE, _A_DOUBLE_ROUTINE = 40, 4, 16, 48, 80  # bytes of stack
_SPARE_CODE = 200


@dataclass(frozen=True)
class Footprint:
    tables: int
    code: int
    stack: int

    @property
    def flash(self) -> int:
        return self.tables + self.code


def parts_of(function: p.Function) -> Iterator[Any]:
    """Every statement and expression in it."""
    pending = list[Any](function.body)
    while pending:
        part = pending.pop()
        if isinstance(part, tuple):
            pending += part
        elif isinstance(part, v.Value | p.Statement):
            yield part
            pending += [getattr(part, field.name) for field in fields(part)]


def footprint(kernel: p.Kernel) -> Footprint:
    tables, code, uses_doubles, stacks = set(), _SPARE_CODE, False, dict[p.Function, int]()
    for function in kernel.functions:
        code, arrays, names = code + _A_FUNCTION, 0, 0
        for part in parts_of(function):
            code += _CODE_BYTES.get(type(part), 0)
            names += isinstance(part, p.Let)
            if isinstance(part, p.Table):
                tables.add(part)
            elif isinstance(part, p.LocalArray):
                arrays += part.length * part.name.element.size + 7 & -8
            elif isinstance(part, v.Constant):
                code += _literal_bytes(part)
            elif isinstance(part, v.Binary | v.Compare | v.Convert):
                operand = part.operand if isinstance(part, v.Convert) else part.left
                uses_doubles |= F64 in (part.type, operand.type)
                code += _DOUBLE_CALL * ((operand.number.bits == 64 and operand.number.kind != "i") or part.type == F64)
        own = _A_FRAME + arrays + _A_NAME * min(names, _MOST_NAMES)
        stacks[function] = own + max((stacks[callee] for callee in function.callees), default=_A_ROUTINE)
    size = sum(table.data.nbytes + 3 & -4 for table in tables)
    return Footprint(
        size, code + _DOUBLE_ROUTINES * uses_doubles, max(stacks.values()) + _A_DOUBLE_ROUTINE * uses_doubles
    )


def _literal_bytes(constant: v.Constant) -> int:
    type: Number = constant.number
    if type.kind != "f" and abs(constant.value) < 256:
        return 0
    return 2 + (type.size if type.kind != "i" else 4)
