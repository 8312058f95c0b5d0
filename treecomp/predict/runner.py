"""Calls a built kernel on a batch: in pieces, on several threads, each with a separate scratch area."""

from typing import Any
from weakref import WeakSet

import numpy as np

from treecomp.backends.native import ffi
from treecomp.forks import at_fork
from treecomp.ir import Array, Forest
from treecomp.ir.derived import Form
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.program import Kernel
from treecomp.lowering import abi
from treecomp.lowering.abi import Answer
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.predict.shortcut import Build, Callee, Scope, Shortcuts, make_shortcuts
from treecomp.rows.batches import Batch, DensePiece, SparsePiece
from treecomp.threads import spread

# A piece takes about a millisecond: long enough to be worth a thread, short enough to share out evenly and for Ctrl-C.
# Its work is counted in nodes of the model times rows.
_WORK_PER_PIECE = 400_000_000
_WORK_PER_VALUE = 200  # what reading one value costs
_MOST_VALUES_PER_PIECE = 2**20  # bounds the memory for rows that must be converted
_LEAST_SPARSE_BLOCKS = 8  # each call starts by clearing a block, which should be a small part of its work


def predicting_piece_rows(forest: Forest, sparse: bool) -> int:
    """How many rows one call of the kernel should take."""
    n_features = sum(len(ensemble.features) for ensemble in forest.ensembles)
    values_per_row = max(1, n_features) if sparse else forest.columns.count
    work_per_row = forest.n_nodes + _WORK_PER_VALUE * values_per_row
    most_rows = min(_WORK_PER_PIECE // work_per_row, _MOST_VALUES_PER_PIECE // values_per_row)
    least_blocks = _LEAST_SPARSE_BLOCKS if sparse else 1
    return max(least_blocks, most_rows // BLOCK_ROWS) * BLOCK_ROWS


class _Scratch:
    """Memory for one call at a time, which starts on a cache line."""

    def __init__(self, size: int) -> None:
        self._memory = np.zeros(size + CACHE_LINE, np.uint8)
        start = self._memory.ctypes.data
        self.address = start + -start % CACHE_LINE
        self.pointer = ffi.cast("void *", self.address)


class Runner:
    def __init__(self, forest: Forest, form: Form, build: Build, kernel: Kernel, threads: int, piece_rows: int) -> None:
        self._forest = forest
        self._form = form
        self._build = build
        self._code = code = build(kernel)
        self._threads = threads
        self.piece_rows = piece_rows
        self._entry_by_itemsize = {
            type.size: (code.function(entry), abi.argument_picker(entry))
            for type, entry in zip(abi.ROW_TYPES, code.kernel.entries, strict=True)
        }
        self._idle_scratch: list[_Scratch] = []
        self._shortcut_scratch = _Scratch(kernel.scratch_bytes)
        self._cell = np.array([self._shortcut_scratch.address])  # holds 0 while a shortcut is using the area
        self._shortcuts: dict[Scope, Shortcuts] = {}

    def shortcuts(self, scope: Scope) -> Shortcuts:
        """They all share one scratch area, and work for as long as this object lives."""
        if scope not in self._shortcuts:
            _with_shortcuts.add(self)
            callee = Callee(self._forest, self._form, self._code, self.piece_rows, self._cell)
            self._shortcuts.setdefault(scope, make_shortcuts(self._build, callee, scope))
        return self._shortcuts[scope]

    def release_shortcuts(self) -> None:
        self._cell[0] = self._shortcut_scratch.address

    def run(self, batch: Batch, answer: Answer | None, out: Array, offsets: Array | None = None) -> None:
        """`answer` is None for a kernel that explains. `offsets` are contiguous float64."""
        size = self.piece_rows
        if len(out) <= size:
            self._run_piece(batch, 0, answer, out, offsets)
            return

        def run_from(start: int) -> None:
            self._run_piece(batch, start, answer, out[start : start + size], offsets)

        spread(run_from, range(0, len(out), size), self._threads)

    def _run_piece(self, batch: Batch, start: int, answer: Answer | None, out: Array, offsets: Array | None) -> None:
        piece = batch.piece(start, start + len(out), self._forest.inputs)
        # The kernel gives class numbers, and the caller wants their labels.
        written = np.empty(out.shape, np.int64) if answer is Answer.CLASSES else out
        try:
            scratch = self._idle_scratch.pop()
        except IndexError:
            scratch = _Scratch(self._code.kernel.scratch_bytes)
        arguments = _row_arguments(piece)
        arguments["n_rows"] = len(out)
        arguments["answer"] = answer
        arguments["offsets"] = ffi.NULL if offsets is None else ffi.from_buffer(offsets[start:])
        arguments["out"] = ffi.from_buffer(written)
        arguments["scratch"] = scratch.pointer
        entry, pick = self._entry_by_itemsize[piece.values.itemsize]
        entry(*pick(arguments))
        self._idle_scratch.append(scratch)
        if written is not out:
            assert self._forest.output.classes is not None
            self._forest.output.classes.take(written, out=out, mode="clip")


def _row_arguments(piece: DensePiece | SparsePiece) -> dict[str, Any]:
    """The fields of `abi.SparseRows` or `abi.DenseRows`. The pointers are good for as long as the piece lives."""
    if isinstance(piece, SparsePiece):
        return {
            "values": ffi.from_buffer(piece.values),
            "indices": ffi.from_buffer(piece.indices),
            "starts": ffi.from_buffer(piece.starts),
        }
    values, hashes = piece
    row_bytes, column_bytes = values.strides
    return {
        "rows": ffi.from_buffer(values) if values.flags.c_contiguous else ffi.cast("void *", values.ctypes.data),
        "row_stride": row_bytes // values.itemsize,
        "column_stride": column_bytes // values.itemsize,
        "hashes": ffi.NULL if hashes is None else ffi.from_buffer(hashes),
    }


def _release_shortcuts() -> None:
    """A thread that was using a scratch area at a fork does not exist in the child, and would never give it back."""
    for runner in _with_shortcuts:
        runner.release_shortcuts()


_with_shortcuts: WeakSet[Runner] = WeakSet()
at_fork(after_in_child=_release_shortcuts)
