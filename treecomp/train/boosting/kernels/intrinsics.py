"""The few machine operations that numba has no spelling for. Indices here are never checked."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_QUAD = ir.VectorType(_I32, 4)

yield_cpu: Any = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.int32())


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """An operation on `array[index]` and integers, as `emit(builder, its address, *integers)`."""

    def typed(context: Any, array: Any, index: Any, operands: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(array)(context, builder, arguments[0]).data
            address = builder.gep(data, [context.cast(builder, arguments[1], index, types.int64)])
            given = zip(cgutils.unpack_tuple(builder, arguments[2]), operands, strict=True)
            value = emit(builder, address, *(context.cast(builder, x, kind, types.int64) for x, kind in given))
            return context.get_dummy_value() if result is types.void else value

        return result(array, index, operands), generate

    return intrinsic(typed)


def _add_pair(builder: Any, address: Any, pair: Any) -> None:
    two = builder.bitcast(pair, ir.VectorType(_I32, 2))
    quad = builder.shuffle_vector(two, ir.Constant(two.type, [1, 0]), ir.Constant(_QUAD, [0, 1, 2, 3]))
    place = builder.bitcast(address, _QUAD.as_pointer())
    builder.store(builder.add(builder.load(place, align=4), quad), place, align=4)


def _add_previous(builder: Any, address: Any) -> None:
    place = builder.bitcast(address, _QUAD.as_pointer())
    previous = builder.load(builder.gep(place, [_I64(-1)]), align=4)
    builder.store(builder.add(builder.load(place, align=4), previous), place, align=4)


def _prefetch(builder: Any, address: Any) -> None:
    byte = builder.bitcast(address, ir.IntType(8).as_pointer())
    function = _declared(builder, "llvm.prefetch.p0", ir.VoidType(), [byte.type, _I32, _I32, _I32])
    builder.call(function, [byte, _I32(0), _I32(3), _I32(1)])


@intrinsic  # type: ignore[untyped-decorator]
def likely(context: Any, condition: Any) -> Any:
    """The condition itself, with the advice that the code for it being true should come straight after."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = ir.IntType(1)
        return builder.call(_declared(builder, "llvm.expect.i1", bit, [bit, bit]), [arguments[0], bit(1)])

    return types.boolean(types.boolean), generate


def _declared(builder: Any, name: str, result: Any, parameters: list[Any]) -> Any:
    return cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, parameters), name)


def _swap_if(builder: Any, address: Any, old: Any, new: Any) -> Any:
    return builder.extract_value(builder.cmpxchg(address, old, new, "seq_cst"), 1)


# Each is called as `operation(array, index, (integers...))`.
add_pair = _operation(types.void, _add_pair)  # adds a pair's two halves, 1 and 0 to four int32s
add_previous = _operation(types.void, _add_previous)  # adds the four int32s before these four to them
prefetch = _operation(types.void, _prefetch)
atomic_load = _operation(types.int64, lambda builder, address: builder.load_atomic(address, "seq_cst", 8))
atomic_add = _operation(types.int64, lambda builder, address, step: builder.atomic_rmw("add", address, step, "seq_cst"))
atomic_swap_if = _operation(types.boolean, _swap_if)
