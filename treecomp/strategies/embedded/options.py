"""The choices that shape an embedded kernel."""

from dataclasses import dataclass
from typing import Literal, get_args

from treecomp.strategies.embedded.keys import InputName

Optimize = Literal["size", "speed"]
Precision = Literal["exact", "float32", "fixed32", "fixed16"]
OPTIMIZATIONS: tuple[Optimize, ...] = get_args(Optimize)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)


@dataclass(frozen=True)
class Options:
    optimize: Optimize = "size"
    input: InputName = "float32"
    precision: Precision = "exact"
    missing: int | None = None  # the integer input that stands for NaN
    self_test: bool = False
    batches: bool = False  # whether there are entries for several rows too
