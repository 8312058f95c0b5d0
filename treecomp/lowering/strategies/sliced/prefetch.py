"""Fetches the next block's rows from memory, a few cache lines at a time, while this block's masks are being made."""

from typing import NamedTuple

from treecomp.ir import Ensemble
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.types import INDEX, U8, Number, Pointer
from treecomp.kernel.values import Constant, Name, Value, select
from treecomp.lowering.arrays import ceil_div
from treecomp.lowering.blocks import BLOCK_ROWS, Rows

_MOST_BLOCK_BYTES = 2**20  # more would push the masks out of the cache
_MOST_LINES_AT_ONCE = 12  # more means that the trees read too few of the columns


class NextBlock(NamedTuple):
    """Unless the rows lie back to back, this names the current block with a step of 0, and so fetches nothing new."""

    start: Value
    step: Value  # in bytes, from one prefetch to the next


def next_block(forest: Ensemble, rows: Rows) -> NextBlock:
    follows_on = rows.row_stride.equals(forest.columns.count) & rows.count.equals(BLOCK_ROWS)
    start = rows.first + select(follows_on, rows.row_stride * BLOCK_ROWS, 0)
    return NextBlock(start.view(Pointer(U8)), step=select(follows_on, Constant(INDEX, CACHE_LINE), 0))


def prefetch_share(k: Builder, forest: Ensemble, row_type: Number, n_rows: int, cursor: Name, step: Value) -> None:
    """Fetch the share of the next block that goes with reading `n_rows` rows of one feature, and move `cursor` on."""
    row_bytes = forest.columns.count * row_type.size
    n_lines = ceil_div(row_bytes * n_rows, CACHE_LINE * max(1, len(forest.features)))
    if n_lines <= _MOST_LINES_AT_ONCE and row_bytes * BLOCK_ROWS <= _MOST_BLOCK_BYTES:
        for _ in range(n_lines):
            k.prefetch(cursor)
            k.assign(cursor, cursor + step)
