"""What generated code needs to know of CPython's and NumPy's C interfaces. Objects are held as their addresses."""

import ctypes
import importlib
import sys
import sysconfig
from collections.abc import Callable
from typing import Any

from treecomp.kernel.types import I32, INDEX, U8, Number, Pointer
from treecomp.kernel.values import Constant, ForeignCall, Operand, Value, coerce

# Elsewhere, objects have another layout, or no lock keeps other threads away from them.
IS_KNOWN = (
    sys.implementation.name == "cpython" and sys.maxsize > 2**32 and not sysconfig.get_config_var("Py_GIL_DISABLED")
)

_HEAD = object.__basicsize__  # ends in the object's type
_DATA, _NDIM, _SHAPE, _STRIDES, _, _DTYPE, _FLAGS = range(_HEAD, _HEAD + 56, 8)  # PyArrayObject
_TYPE_CHARACTER, _BYTE_ORDER, _ALIGNED = _HEAD + 9, _HEAD + 10, 0x100  # PyArray_Descr, and an array's flag
_NEW_ARRAY = 93  # PyArray_New, in NumPy's table of functions
_METH_O = 8


def field(address: Value, offset: int, type: Number = INDEX) -> Value:
    return (address + offset).view(Pointer(type))[0]


def api(name: str, *arguments: Operand) -> Value:
    """A call to one of CPython's functions, for `Builder.let`."""
    return call_at(ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0, *arguments)


def call_at(address: Operand, *arguments: Operand) -> Value:
    return ForeignCall(INDEX, coerce(address, INDEX), tuple(coerce(argument, INDEX) for argument in arguments))


def is_exactly(item: Value, *types: type) -> Value:
    tests = [field(item, _HEAD - 8).equals(id(kind)) for kind in types]
    return tests[0] if len(tests) == 1 else tests[0] | tests[1]


def float_value(item: Value, type: Number) -> Value:
    return field(item, _HEAD, type)


def length(sequence: Value) -> Value:
    """Of a list or a tuple."""
    return field(sequence, _HEAD)


def list_items(items: Value) -> Value:
    return field(items, _HEAD + 8)


def tuple_items(items: Value) -> Value:
    return items + tuple.__basicsize__


class NdArray:
    def __init__(self, address: Value) -> None:
        self.data, self.ndim = field(address, _DATA), field(address, _NDIM, I32).to(INDEX)
        self.shape, self.strides = (field(address, offset).view(Pointer(INDEX)) for offset in (_SHAPE, _STRIDES))
        dtype, is_aligned = field(address, _DTYPE), (field(address, _FLAGS, I32) & _ALIGNED).differs(0)
        self.type_character = field(dtype, _TYPE_CHARACTER, U8).to(INDEX)
        self.is_native = is_aligned & field(dtype, _BYTE_ORDER, U8).to(INDEX).equals(ord("="))


def new_array(kind: type, ndim: Value, shape: Value, type_number: Value) -> Value:
    """For `Builder.let`. It is 0, with the exception set, if there is no memory."""
    read = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API  # where C extensions find it too
    functions = read(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return call_at(functions[_NEW_ARRAY], id(kind), ndim, shape, type_number, *[Constant(INDEX, 0)] * 5)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


class Builtin:
    """Machine code that takes two objects and gives one. It must outlive the functions that it makes."""

    def __init__(self, name: str, address: int) -> None:
        self._definition = _MethodDefinition(name.encode(), address, _METH_O, None)
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        self._new_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))

    def bound_to(self, first: object) -> Callable[[object], Any]:
        function: Callable[[object], Any] = self._new_function(ctypes.addressof(self._definition), first, None)
        return function
