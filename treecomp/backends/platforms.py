"""The machines that object files and libraries can be built for."""

import platform
import sysconfig
from dataclasses import dataclass
from typing import cast

from treecomp.c_library import LIBRARY_SUFFIX
from treecomp.choices import TargetName
from treecomp.kernel.target import AVX2, AVX512, AVX512_VBMI, NEON, PORTABLE, SSE4, WASM_SIMD, Target


@dataclass(frozen=True)
class Platform:
    triple: str  # empty for this machine's
    cpu: str = ""
    features: str = ""
    abi: str = ""
    targets: tuple[Target, ...] = ()  # that batches get code for, the best first; none on a microcontroller
    is_64_bit: bool = True
    library_suffix: str = ""  # empty where there are no shared libraries
    zig_target: str = ""  # empty if the system's C compiler links its libraries
    wheel_tag: str = ""


_X86_64 = (AVX512_VBMI, AVX512, AVX2, SSE4, PORTABLE)
_TARGETS = {"x86-64": _X86_64, "aarch64": (NEON,)}
_CPU_OF_MACHINE = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": "aarch64", "arm64": "aarch64"}
SYSTEM_OF_LIBRARY = {".so": "", ".dll": "-windows", ".dylib": "-macos"}  # how the names of its platforms end


def _linux(cpu: str, architecture: str) -> Platform:
    return Platform(
        f"{architecture}-unknown-linux-gnu",
        targets=_TARGETS[cpu],
        library_suffix=".so",
        zig_target=f"{architecture}-linux-gnu.2.17",
        wheel_tag=f"manylinux_2_17_{architecture}",
    )


def _windows(cpu: str, architecture: str, wheel_tag: str) -> Platform:
    return Platform(
        f"{architecture}-pc-windows-gnu",
        targets=_TARGETS[cpu],
        library_suffix=".dll",
        zig_target=f"{architecture}-windows-gnu",
        wheel_tag=wheel_tag,
    )


def _macos(cpu: str, architecture: str, apples_name: str) -> Platform:
    return Platform(
        f"{apples_name}-apple-macosx11.0",
        targets=_TARGETS[cpu],
        library_suffix=".dylib",
        zig_target=f"{architecture}-macos.11.0",
        wheel_tag=f"macosx_11_0_{apples_name}",
    )


PLATFORMS: dict[TargetName, Platform] = {
    "x86-64": _linux("x86-64", "x86_64"),
    "aarch64": _linux("aarch64", "aarch64"),
    "x86-64-windows": _windows("x86-64", "x86_64", "win_amd64"),
    "aarch64-windows": _windows("aarch64", "aarch64", "win_arm64"),
    "x86-64-macos": _macos("x86-64", "x86_64", "x86_64"),
    "aarch64-macos": _macos("aarch64", "aarch64", "arm64"),
    "cortex-m0": Platform("thumbv6m-unknown-none-eabi", "cortex-m0", is_64_bit=False),
    "cortex-m3": Platform("thumbv7m-unknown-none-eabi", "cortex-m3", is_64_bit=False),
    "cortex-m4f": Platform("thumbv7em-unknown-none-eabihf", "cortex-m4", is_64_bit=False),
    "riscv32": Platform("riscv32-unknown-none-elf", "generic-rv32", features="+m,+a,+c", abi="ilp32", is_64_bit=False),
    "riscv64": Platform(
        "riscv64-unknown-linux-gnu",
        "generic-rv64",
        features="+m,+a,+f,+d,+c",
        abi="lp64d",
        library_suffix=".so",
        zig_target="riscv64-linux-gnu",
    ),
    "wasm32": Platform("wasm32-unknown-unknown", is_64_bit=False),
}
# For a whole WebAssembly module, and not an object file in someone else's.
WEB = Platform("wasm32-unknown-unknown", features="+simd128", targets=(WASM_SIMD,), is_64_bit=False)


def this_cpu() -> str:
    machine = platform.machine().lower()
    return _CPU_OF_MACHINE.get(machine, machine)


def named_platform(cpu_or_name: str, library_suffix: str) -> Platform | None:
    """A bare CPU's system is the one that has such libraries."""
    system = SYSTEM_OF_LIBRARY.get(library_suffix, "") if cpu_or_name in _TARGETS else ""
    return PLATFORMS.get(cast(TargetName, cpu_or_name + system))


def this_platform() -> Platform:
    return Platform(
        "",
        targets=_TARGETS.get(this_cpu(), (PORTABLE,)),
        library_suffix=LIBRARY_SUFFIX,
        wheel_tag=sysconfig.get_platform().replace("-", "_").replace(".", "_"),
    )
