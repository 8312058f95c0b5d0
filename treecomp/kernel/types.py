"""The types of a kernel's values: numbers, vectors of numbers, and pointers to numbers."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike


@dataclass(frozen=True)
class Number:
    kind: Literal["b", "u", "i", "f"]  # as in NumPy: Boolean, unsigned, signed, floating
    bits: int
    lanes: int = 1
    c_name: str = ""  # where a public signature needs one of C's types

    def times(self, lanes: int) -> Number:
        return Number(self.kind, self.bits, lanes)

    def filling(self, size: int) -> Number:
        """The vector of this element that is `size` bytes long, or the element itself if that is no shorter."""
        return self.times(max(1, 8 * size // self.bits))

    @property
    def element(self) -> Number:
        return self.times(1)

    @property
    def unsigned(self) -> Number:
        return Number("u", self.bits, self.lanes)

    @property
    def size(self) -> int:
        return self.bits // 8 * self.lanes

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{self.kind}{self.bits // 8}")

    def __str__(self) -> str:
        element = f"{self.kind}{self.bits}"
        return f"{element}x{self.lanes}" if self.lanes > 1 else element


@dataclass(frozen=True)
class Pointer:
    to: Number
    writable: bool = False
    untyped: bool = False  # C's void *: it counts in bytes, and is viewed as another pointer before use
    to_table: bool = False  # some CPUs keep constants in a separate memory


type Type = Number | Pointer

BOOL = Number("b", 1)
U8 = Number("u", 8)
I8 = Number("i", 8)
U32 = Number("u", 32)
U64 = Number("u", 64)
I32 = Number("i", 32)
I64 = Number("i", 64)
F32 = Number("f", 32)
F64 = Number("f", 64)
INDEX = I64
SIZE = Number("u", 64, c_name="size_t")
CHAR = Number("i", 8, c_name="char")
C_INT = Number("i", 32, c_name="int")
BUFFER = Pointer(U8, writable=True, untyped=True)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def number_of(dtype: DTypeLike) -> Number:
    dtype = np.dtype(dtype)
    assert dtype.kind in ("u", "i", "f"), dtype
    return Number(dtype.kind, 8 * dtype.itemsize)
