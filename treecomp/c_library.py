"""The C library that this process shares with the source libraries, whose maths functions decide their last bits."""

import ctypes
import functools
import sys

LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")  # of any shared library here


@functools.cache
def c_library() -> ctypes.CDLL:
    return ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
