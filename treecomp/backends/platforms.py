"""The machines that object files can be built for."""

import platform
from dataclasses import dataclass

from treecomp.choices import TargetName
from treecomp.kernel.target import AVX2, AVX512, AVX512_VBMI, NEON, PORTABLE, SSE4, Target


@dataclass(frozen=True)
class Platform:
    triple: str  # empty for this machine's
    cpu: str = ""
    features: str = ""
    abi: str = ""
    targets: tuple[Target, ...] = ()  # that batches get code for, the best first; none on a microcontroller

    @property
    def is_64_bit(self) -> bool:
        return bool(self.targets) or "64" in self.triple


_X86_64 = (AVX512_VBMI, AVX512, AVX2, SSE4, PORTABLE)
PLATFORMS: dict[TargetName, Platform] = {
    "x86-64": Platform("x86_64-unknown-linux-gnu", targets=_X86_64),
    "aarch64": Platform("aarch64-unknown-linux-gnu", targets=(NEON,)),
    "cortex-m0": Platform("thumbv6m-unknown-none-eabi", "cortex-m0"),
    "cortex-m3": Platform("thumbv7m-unknown-none-eabi", "cortex-m3"),
    "cortex-m4f": Platform("thumbv7em-unknown-none-eabihf", "cortex-m4"),
    "riscv32": Platform("riscv32-unknown-none-elf", "generic-rv32", features="+m,+a,+c", abi="ilp32"),
    "riscv64": Platform("riscv64-unknown-linux-gnu", "generic-rv64", features="+m,+a,+f,+d,+c", abi="lp64d"),
    "wasm32": Platform("wasm32-unknown-unknown"),
}


def this_platform() -> Platform:
    by_machine = {"x86_64": _X86_64, "amd64": _X86_64, "aarch64": (NEON,), "arm64": (NEON,)}
    return Platform("", targets=by_machine.get(platform.machine().lower(), (PORTABLE,)))
