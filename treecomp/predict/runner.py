"""Calls a built kernel on a table: in pieces, on several threads, each with a scratch area of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treecomp.backends.native import NativeCode, ffi
from treecomp.ir import Array, Forest
from treecomp.kernel.builder import CACHE_LINE
from treecomp.predict.rows import is_native, to_native
from treecomp.predict.threads import spread
from treecomp.strategies.batch import ROW_TYPES, Answer, answer_width
from treecomp.strategies.blocks import BLOCK_ROWS

# A piece takes about a millisecond: long enough to be worth a thread, short enough to share out evenly and for Ctrl-C.
_NODES_A_PIECE = 400_000_000
_NODES_A_COLUMN = 200  # what reading one value costs, in the same measure
_MOST_VALUES_A_PIECE = 2**20  # bounds the memory for rows that must be converted


class Runner:
    def __init__(self, forest: Forest, code: NativeCode, threads: int) -> None:
        self._forest, self._code, self._threads = forest, code, threads
        self._entries: dict[int, Callable[..., None]] = {
            type.size: code.function(entry) for type, entry in zip(ROW_TYPES, code.kernel.entries, strict=True)
        }
        self._idle_scratch: list[tuple[Any, Array]] = []
        work = len(forest.trees.nodes) + _NODES_A_COLUMN * forest.columns.count
        rows = min(_NODES_A_PIECE // work, _MOST_VALUES_A_PIECE // forest.columns.count)
        self._piece_rows = max(1, rows // BLOCK_ROWS) * BLOCK_ROWS
        self._shapes = {answer: (width,) * (width > 1) for answer in Answer for width in [answer_width(forest, answer)]}

    def run(self, table: Array, answer: Answer) -> Array:
        classes = self._forest.output.classes if answer is Answer.CLASSES else None
        out = np.empty((len(table), *self._shapes[answer]), (self._forest.base if classes is None else classes).dtype)
        if len(table) <= self._piece_rows:
            self._run_piece(table, 0, answer, out)
            return out

        def work(start: int) -> None:
            piece = slice(start, start + self._piece_rows)
            self._run_piece(table[piece], start, answer, out[piece])

        spread(work, range(0, len(table), self._piece_rows), self._threads)
        return out

    def _run_piece(self, rows: Array, first_row: int, answer: Answer, out: Array) -> None:
        if not is_native(rows):
            rows = to_native(rows, self._forest, first_row)
        written = np.empty(out.shape, np.int64) if answer is Answer.CLASSES else out
        try:
            scratch = self._idle_scratch.pop()
        except IndexError:
            scratch = self._new_scratch()
        size, (row_bytes, column_bytes) = rows.itemsize, rows.strides
        first = ffi.from_buffer(rows) if rows.flags.c_contiguous else ffi.cast("void *", rows.ctypes.data)
        self._entries[size](
            first, len(rows), row_bytes // size, column_bytes // size, answer, ffi.from_buffer(written), scratch[0]
        )
        self._idle_scratch.append(scratch)
        if written is not out:
            assert self._forest.output.classes is not None
            self._forest.output.classes.take(written, out=out, mode="clip")

    def _new_scratch(self) -> tuple[Any, Array]:
        memory = np.zeros(self._code.kernel.scratch_bytes + CACHE_LINE, np.uint8)
        return ffi.cast("void *", memory.ctypes.data + -memory.ctypes.data % CACHE_LINE), memory
