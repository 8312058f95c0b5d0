"""The shared library that lies beside this module in a wheel."""

import ctypes
import functools
import sys
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from treecomp.c_library import LIBRARY_SUFFIX
from treecomp.ir import Array
from treecomp.predict.launcher import Entry

STEM = "kernels"
PREFIX = "kernel_"


@functools.cache
def _library() -> ctypes.CDLL:
    folder = sys.modules[__spec__.parent or ""].__path__[0]
    return ctypes.CDLL(f"{folder}/{STEM}{LIBRARY_SUFFIX}")


def entry(name: str, parameters: Sequence[str]) -> Entry:
    """Each argument is an integer or an address, and all have 64 bits."""
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(parameters))((PREFIX + name, _library()))
    pick = itemgetter(*parameters)
    return lambda arguments: function(*pick(arguments))


def address_of(array: Array | None) -> int:
    return 0 if array is None else int(array.ctypes.data)


@functools.cache
def _hash_function() -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_char_p, ctypes.c_size_t)((f"{PREFIX}hash", _library()))


def hash_of(text: bytes) -> int:
    """The low 32 bits of CityHash64, which are all that a model reads."""
    return int(_hash_function()(text, len(text)))
