"""The names that options take.

They stand apart so that the command line can list them without loading anything else.
"""

from typing import Literal, get_args

Backend = Literal["llvm", "c"]
StrategyName = Literal["auto", "bitsliced", "bytesliced", "lanes", "walk", "branches"]
CpuName = Literal["avx512vbmi", "avx512", "avx2", "sse4", "neon", "portable"]
InputName = Literal["float32", "float64", "int32", "int16", "uint8"]
Optimize = Literal["size", "speed"]
Precision = Literal["exact", "float32", "fixed32", "fixed16"]
TargetName = Literal[
    "x86-64",
    "aarch64",
    "x86-64-windows",
    "aarch64-windows",
    "x86-64-macos",
    "aarch64-macos",
    "cortex-m0",
    "cortex-m3",
    "cortex-m4f",
    "riscv32",
    "riscv64",
    "wasm32",
]

STRATEGIES: tuple[StrategyName, ...] = get_args(StrategyName)
CPUS: tuple[CpuName, ...] = get_args(CpuName)
INPUTS: tuple[InputName, ...] = get_args(InputName)
OPTIMIZATIONS: tuple[Optimize, ...] = get_args(Optimize)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
TARGETS: tuple[TargetName, ...] = get_args(TargetName)
