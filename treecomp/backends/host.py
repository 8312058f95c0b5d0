"""The CPU that this process runs on."""

import functools

import llvmlite.binding as llvm

from treecomp.choices import CPUS, CpuName
from treecomp.errors import InputError
from treecomp.forks import hold_during_forks
from treecomp.kernel.target import NEON, PORTABLE, VECTOR_TARGETS, Target

# Every call into LLVM takes this lock, including numba's and those that free a model's code.
hold_during_forks(llvm.ffi.lib._lock._lock)


@functools.cache
def runnable_targets() -> list[Target]:
    """The vector targets whose instructions this CPU has, the best first."""
    if llvm.get_process_triple().startswith(("aarch64", "arm64")):  # all have NEON, and not every system tells LLVM
        return [NEON, PORTABLE]
    features = llvm.get_host_cpu_features()
    return [target for target in VECTOR_TARGETS if all(features.get(name) for name in target.cpu_features)]


def host_target(cpu: CpuName | None = None) -> Target:
    """The best target that this CPU runs, or the one named."""
    runnable = {target.name: target for target in runnable_targets()}
    if cpu is None:
        return runnable_targets()[0]
    if cpu not in CPUS:
        raise InputError(f"there is no cpu {cpu!r}; choose from {', '.join(runnable)}")
    if cpu not in runnable:
        raise InputError(f"this machine cannot run code for {cpu}; choose from {', '.join(runnable)}")
    return runnable[cpu]
