"""Loaded machine code, and calls into it. cffi releases the GIL for the length of each call."""

from collections.abc import Callable
from dataclasses import dataclass

import cffi

from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.types import INDEX, Pointer

ffi = cffi.FFI()


@dataclass(frozen=True)
class NativeCode:
    """A built kernel. Its functions may be called for as long as this object lives."""

    kernel: Kernel  # owns the tables, whose addresses are in the code
    owner: object  # owns the code
    address_of: Callable[[str], int]

    def function(self, entry: Function) -> Callable[..., None]:
        assert entry.returns is None
        assert all(isinstance(name.type, Pointer) or name.type == INDEX for name in entry.parameters)
        types = ", ".join("void *" if isinstance(name.type, Pointer) else "int64_t" for name in entry.parameters)
        pointer: Callable[..., None] = ffi.cast(f"void (*)({types})", self.address_of(entry.name))  # type: ignore[assignment]
        return pointer
