"""What generated code needs to know of CPython's and NumPy's C interfaces. Objects are held as their addresses.

The layouts below are checked against real objects when this module loads. Unless `IS_KNOWN`, nothing here may be used.
"""

import ctypes
import functools
import importlib
import os
import struct
import sys
import sysconfig
from collections.abc import Callable
from operator import or_
from typing import Any

import numpy as np

from treecomp.kernel.types import I32, INDEX, U8, Number, Pointer
from treecomp.kernel.values import Constant, ForeignCall, Operand, Value, coerce

# Offsets in bytes, by the structures' names in C.
_HEAD = object.__basicsize__
_TYPE = _HEAD - 8  # PyObject
_FLOAT_VALUE = _HEAD  # PyFloatObject, and NumPy's floats too
_INTEGER_TAG = _HEAD  # PyLongObject: its count of digits, and then three bits of which two give its sign
_FIRST_DIGIT = _HEAD + 8
_LENGTH = _HEAD  # PyVarObject
_LIST_ITEMS = _HEAD + 8  # PyListObject, which points to its items
_TUPLE_ITEMS = tuple.__basicsize__  # PyTupleObject, which holds them
_DATA = _HEAD  # PyArrayObject
_NDIM = _HEAD + 8
_SHAPE = _HEAD + 16
_STRIDES = _HEAD + 24
_DTYPE = _HEAD + 40
_FLAGS = _HEAD + 48
_TYPE_CHARACTER = _HEAD + 9  # PyArray_Descr
_BYTE_ORDER = _HEAD + 10

NUMPY_INTEGERS = (np.int64, np.int32, np.int16, np.int8, np.uint8)

_IMMORTAL = 4  # in an integer's tag
_ALIGNED = 0x100  # among an array's flags
_METH_O = 8  # part of CPython's stable ABI, as is PyMethodDef

# Places in NumPy's table of C functions, which are fixed for as long as its ABI version is.
_NUMPY_ABI_VERSION = 0x02000000
_ARRAY_TYPE = 2  # PyArray_Type
_NEW_ARRAY = 93  # PyArray_New


def field(address: Value, offset: int, type: Number = INDEX) -> Value:
    return (address + offset).view(Pointer(type))[0]


def api(name: str, *arguments: Operand) -> Value:
    """A call to one of CPython's functions, for `Builder.let`."""
    address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    return call_at(address or 0, *arguments)


def call_at(address: Operand, *arguments: Operand) -> Value:
    return ForeignCall(INDEX, coerce(address, INDEX), tuple(coerce(argument, INDEX) for argument in arguments))


def is_exactly(item: Value, *types: type) -> Value:
    """Whether an object has one of these types, and not a subclass."""
    return functools.reduce(or_, (field(item, _TYPE).equals(id(kind)) for kind in types))


def float_value(item: Value, type: Number) -> Value:
    return field(item, _FLOAT_VALUE, type)


def is_small_integer(item: Value) -> Value:
    """Whether an `int` has at most one digit of 30 bits."""
    return field(item, _INTEGER_TAG) < 16


def small_integer_value(item: Value) -> Value:
    sign = Constant(INDEX, 1) - (field(item, _INTEGER_TAG) & 3)
    return field(item, _FIRST_DIGIT, I32).to(INDEX) * sign


def length(sequence: Value) -> Value:
    """Of a list or a tuple."""
    return field(sequence, _LENGTH)


def list_items(items: Value) -> Value:
    return field(items, _LIST_ITEMS)


def tuple_items(items: Value) -> Value:
    return items + _TUPLE_ITEMS


class NdArray:
    """Expressions that read the fields of a NumPy array."""

    def __init__(self, address: Value) -> None:
        self.data = field(address, _DATA)
        self.ndim = field(address, _NDIM, I32).to(INDEX)
        self.shape = field(address, _SHAPE).view(Pointer(INDEX))
        self.strides = field(address, _STRIDES).view(Pointer(INDEX))
        dtype = field(address, _DTYPE)
        is_aligned = (field(address, _FLAGS, I32) & _ALIGNED).differs(0)
        self.type_character = field(dtype, _TYPE_CHARACTER, U8).to(INDEX)
        self.is_native = is_aligned & field(dtype, _BYTE_ORDER, U8).to(INDEX).equals(ord("="))


def new_array(kind: type, ndim: Value, shape: Value, type_number: Value) -> Value:
    """For `Builder.let`. It is 0, with the exception set, if there is no memory."""
    strides = data = itemsize = flags = base = 0  # so NumPy allocates a C-contiguous array
    return call_at(_numpy_api(_NEW_ARRAY), id(kind), ndim, shape, type_number, strides, data, itemsize, flags, base)


def _numpy_core() -> Any:
    return importlib.import_module("numpy._core._multiarray_umath")  # where C extensions find the table too


def _numpy_api(place: int) -> int:
    """An address from NumPy's table."""
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int64), ctypes.py_object, ctypes.c_char_p)
    open_capsule = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    table = open_capsule(_numpy_core()._ARRAY_API, None)
    return int(table[place])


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


def _peek(address: int, format: str = "q") -> tuple[Any, ...]:
    """The values at an address, in `struct`'s notation.

    They go through a pipe, so that a wild address raises `OSError` where reading it would end the process.
    """
    size = struct.calcsize(format)
    reader, writer = os.pipe()
    try:
        os.write(writer, (ctypes.c_char * size).from_address(address))
        return struct.unpack(format, os.read(reader, size))
    finally:
        os.close(reader)
        os.close(writer)


def _numbers_match() -> bool:
    tags = {0: 1, 70_001: 8, -70_001: 10, 2**30: 16}
    floats = 0.1, np.float64(-0.3)
    narrow = np.float32(0.7)
    return (
        all(_peek(id(item) + _TYPE) == (id(type(item)),) for item in (*floats, 7, True))
        and all(_peek(id(item) + _INTEGER_TAG)[0] & ~_IMMORTAL == tag for item, tag in tags.items())
        and all(_peek(id(item) + _FIRST_DIGIT, "i") == (abs(item) % 2**30,) for item in tags if item)
        and all(_peek(id(item) + _FLOAT_VALUE, "d") == (item,) for item in floats)
        and _peek(id(narrow) + _FLOAT_VALUE, "f") == (narrow,)
        and np.bool_(1) is np.True_
    )


def _sequences_match() -> bool:
    as_list = [0.1, None, "text", 7]
    as_list.pop()  # so that its length differs from its capacity
    as_tuple = tuple(as_list)
    addresses = tuple(map(id, as_list))
    (list_items,) = _peek(id(as_list) + _LIST_ITEMS)
    return (
        all(_peek(id(items) + _TYPE) == (id(type(items)),) for items in (as_list, as_tuple))
        and all(_peek(id(items) + _LENGTH) == (3,) for items in (as_list, as_tuple))
        and _peek(list_items, "3q") == addresses
        and _peek(id(as_tuple) + _TUPLE_ITEMS, "3q") == addresses
    )


def _arrays_match() -> bool:
    """Between them, these arrays differ in every field that is read."""
    strided = np.zeros((5, 14), np.float32)[:, ::2]
    swapped = np.zeros(3, np.dtype(np.float64).newbyteorder())
    unaligned = np.zeros(25, np.uint8)[1:].view(np.float64)
    return _array_matches(strided) and _array_matches(swapped) and _array_matches(unaligned)


def _array_matches(array: np.ndarray) -> bool:
    (shape,) = _peek(id(array) + _SHAPE)
    (strides,) = _peek(id(array) + _STRIDES)
    (flags,) = _peek(id(array) + _FLAGS, "i")
    return (
        _peek(id(array) + _TYPE) == (id(np.ndarray),)
        and _peek(id(array) + _DATA) == (array.ctypes.data,)
        and _peek(id(array) + _NDIM, "i") == (array.ndim,)
        and _peek(shape, f"{array.ndim}q") == array.shape
        and _peek(strides, f"{array.ndim}q") == array.strides
        and flags == array.flags.num
        and bool(flags & _ALIGNED) == array.flags.aligned
        and _peek(id(array) + _DTYPE) == (id(array.dtype),)
        and _peek(id(array.dtype) + _TYPE_CHARACTER, "B") == (ord(array.dtype.char),)
        and _peek(id(array.dtype) + _BYTE_ORDER, "B") == (ord(array.dtype.byteorder),)
    )


def _numpy_api_matches() -> bool:
    """A function cannot be tried safely, so the ABI version vouches for `_NEW_ARRAY`."""
    has_known_abi = _numpy_core()._get_ndarray_c_version() == _NUMPY_ABI_VERSION
    return has_known_abi and _numpy_api(_ARRAY_TYPE) == id(np.ndarray)


def _layouts_are_known() -> bool:
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32:
        return False
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # no lock keeps other threads away from the objects
        return False
    try:
        return _numbers_match() and _sequences_match() and _arrays_match() and _numpy_api_matches()
    except OSError, struct.error, ImportError, AttributeError:  # a field held no address, or NumPy's table has moved
        return False


IS_KNOWN = _layouts_are_known()
