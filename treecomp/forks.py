"""Makes `os.fork` wait for a moment at which no other thread holds a lock on treecomp's behalf.

A child has only the thread that forked it, so a lock that another thread held would stay locked there for ever. A fork
therefore waits for three things, none of which costs a prediction anything:

- Builds, marked by `delaying_forks`. They take the locks of cffi, Jinja and `tempfile`, and hold pipes to the C
  compiler, which a child would keep open.
- Imports that treecomp set off, each of which locks its module. Almost any first call may import something, often from
  within NumPy or a data frame library, so these are found on the threads' stacks instead of being marked.
- Locks that are given to `hold_during_forks`, since finalizers and other libraries take them too.
"""

import _imp

# The latest fork handler runs first. This module's and `logging`'s take locks that an import may need, so they must be
# registered before the one that waits for imports.
import concurrent.futures.thread  # noqa: F401
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_POLL_SECONDS = 0.001

_gate = threading.RLock()  # a fork holds it, so that no more builds start while it waits
_building_threads: set[int] = set()
_shared_locks: list[threading.RLock] = []


class _Fork(threading.local):
    """Each forking thread has its own."""

    def __init__(self) -> None:
        self.held = ExitStack()


_fork = _Fork()


@contextmanager
def delaying_forks() -> Iterator[None]:
    """Other threads' forks wait until this block or decorated function ends. Many threads may be in one at once."""
    thread = threading.get_ident()
    if thread in _building_threads:  # a fork may already be waiting for the outer block
        yield
        return
    try:
        with _gate:
            _building_threads.add(thread)
        yield
    finally:
        _building_threads.discard(thread)


def at_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, where processes can fork."""
    if sys.platform != "win32":
        os.register_at_fork(**handlers)


def hold_during_forks(lock: threading.RLock) -> None:
    _shared_locks.append(lock)


def _before_fork() -> None:
    _fork.held.enter_context(_gate)
    while not _hold_if_idle():
        time.sleep(_POLL_SECONDS)


def _after_fork() -> None:
    _fork.held.close()


def _hold_if_idle() -> bool:
    """Take all the locks or none, so that this never keeps one from a thread that it waits for."""
    this_thread = threading.get_ident()
    if _building_threads - {this_thread}:
        return False
    with ExitStack() as held:
        _imp.acquire_lock()  # no import can start without it
        held.callback(_imp.release_lock)
        stacks = sys._current_frames()
        del stacks[this_thread]
        if any(map(_is_importing_for_treecomp, stacks.values())):
            return False
        for lock in _shared_locks:
            if not lock.acquire(timeout=_POLL_SECONDS):
                return False
            held.callback(lock.release)
        _fork.held.push(held.pop_all())
        return True


def _is_importing_for_treecomp(frame: FrameType | None) -> bool:
    """Goes from a thread's innermost frame outward. A program's own imports may never end, and are not waited for."""
    is_importing = False
    while frame is not None:
        if frame.f_code.co_filename.startswith("<frozen importlib."):
            is_importing = True
        elif is_importing and str(frame.f_globals.get("__name__")).partition(".")[0] == "treecomp":
            return True
        frame = frame.f_back
    return False


at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
