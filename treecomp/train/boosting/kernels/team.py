"""Shares out jobs that last only microseconds, too short for a sleeping thread to wake.

The leader posts a count of tasks on a board, and every member, the leader included, claims them one by one. The leader
thus never waits for a helper that has not come, and a helper that finds nothing for a while goes away.
"""

from treecomp.ir import Array
from treecomp.train.boosting.kernels.intrinsics import atomic_add, atomic_load, atomic_swap_if, yield_cpu
from treecomp.train.kernels.jit import inline

# Places on the board, a cache line apart.
UNCLAIMED, UNFINISHED, DISMISSED, BOARD_SIZE = 0, 16, 32, 48
_LOOKS = 1000  # between offers of the CPU to another thread
PATIENCE = 4000  # such offers, a few milliseconds in all


@inline
def post(board: Array, n_tasks: int) -> None:
    atomic_add(board, UNFINISHED, (n_tasks,))
    atomic_add(board, UNCLAIMED, (n_tasks,))


@inline
def claim(board: Array) -> int:
    """A task's number, or -1. What the job is may be read only after this, since only then can it not change."""
    while True:
        left: int = atomic_load(board, UNCLAIMED, ())
        if not left or atomic_swap_if(board, UNCLAIMED, (left, left - 1)):
            return left - 1


@inline
def finish(board: Array) -> None:
    atomic_add(board, UNFINISHED, (-1,))


@inline
def watch(board: Array, place: int, for_zero: bool) -> bool:
    """Whether the count at `place` soon becomes zero, or soon stops being zero."""
    for _ in range(_LOOKS):
        if (atomic_load(board, place, ()) == 0) == for_zero:
            return True
    yield_cpu()
    return False
