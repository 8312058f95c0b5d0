"""The one pool of threads, which prediction and training share, and what a fork does to it.

Workers are plain threads that sleep when there is no work. A forked child has none of them, so it gets a new pool.
`forks.py` deals with the locks that a fork could leave held.
"""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from treecomp.forks import at_fork

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = [("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")]  # in versions 2 and 1 of cgroups


def usable_cpus() -> int:
    """The CPUs that this process may run on, within its container's quota."""
    cpus = os.process_cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or no quota
            text = " ".join((_CGROUP / name).read_text() for name in names)
            quota, period = map(int, text.split())
            return min(cpus, math.ceil(quota / period)) if quota > 0 else cpus
    return cpus


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), "treecomp")  # threads start when first needed


_pool: ThreadPoolExecutor
_new_pool()
at_fork(after_in_child=_new_pool)


def start_helper(work: Callable[..., object], *arguments: object) -> Future[Any] | None:
    """None if no thread can start, as when Python is shutting down."""
    try:
        return _pool.submit(work, *arguments)
    except RuntimeError:
        return None


def spread(work: Callable[[int], None], starts: range, threads: int) -> None:
    """Call `work` on each start. The caller works too, so a busy pool delays no one."""
    pending = iter(starts)

    def drain() -> None:
        try:
            for start in pending:
                work(start)
        finally:
            for _ in pending:  # after an error or Ctrl-C, leave the other threads nothing to start
                pass

    helpers = [start_helper(drain) for _ in range(min(threads, len(starts)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if helper and not helper.cancel():
                helper.result()
