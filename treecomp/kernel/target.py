"""What a kernel may assume of the CPU: how wide its vectors are, and which tables one instruction can look up."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from treecomp.kernel.types import F32, F64, U8, Number


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    vector_bytes: int  # 0 when there are no vectors
    cpu_features: tuple[str, ...] = ()  # as LLVM, GCC and Clang all name them
    # By element, the counts of entries that one `Lookup` can choose among, rising.
    lookups: Mapping[Number, tuple[int, ...]] = field(default_factory=dict)

    def vector(self, element: Number) -> Number:
        return element.filling(self.vector_bytes)


_AVX512 = ("avx512f", "avx512bw", "avx512dq", "avx512vl")
_AVX512_FLOATS = {F32: (16, 32), F64: (8, 16)}

AVX512_VBMI = Target("avx512vbmi", 64, (*_AVX512, "avx512vbmi"), {U8: (64, 128), **_AVX512_FLOATS})
AVX512 = Target("avx512", 64, _AVX512, {U8: (16,), **_AVX512_FLOATS})
AVX2 = Target("avx2", 32, ("avx2",), {U8: (16,), F32: (8,)})
SSE4 = Target("sse4", 16, ("ssse3", "sse4.1", "sse4.2"), {U8: (16,)})
NEON = Target("neon", 16, ("neon",), {U8: (16, 32, 64)})
WASM_SIMD = Target("wasm", 16, ("simd128",), {U8: (16,)})
PORTABLE = Target("portable", 16)  # any CPU: the compiler spells vectors as it can
SCALAR = Target("scalar", 0)

VECTOR_TARGETS = (AVX512_VBMI, AVX512, AVX2, SSE4, NEON, PORTABLE)  # of CPUs, the best first
