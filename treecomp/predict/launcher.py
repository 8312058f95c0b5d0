"""Calls a built kernel on a batch: in pieces, on several threads, each with a separate scratch area.

Packaged models hold a copy of this module, so it needs nothing but NumPy, and leaves the calling to its user.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from treecomp.ir import Array, Inputs
from treecomp.ir.answers import Answer, Answers
from treecomp.ir.derived import Form
from treecomp.rows import Batches
from treecomp.rows.batches import Batch, DensePiece, SparsePiece

type Entry = Callable[[Mapping[str, Any]], None]  # takes the arguments of `lowering/abi.py` by name, and perhaps others
type PointerTo = Callable[[Array | None], object]  # gives what an entry takes for an array's first item, or for null


class Needs(NamedTuple):
    """What a kernel asks of its caller."""

    scratch_bytes: int
    scratch_alignment: int
    piece_rows: int  # how many one call should take

    def new_scratch(self) -> Array:
        memory = np.zeros(self.scratch_bytes + self.scratch_alignment, np.uint8)
        return memory[-memory.ctypes.data % self.scratch_alignment :]


class Launcher:
    """`entries` are by the size of a row's values. With no `threads`, a large batch uses every CPU."""

    def __init__(
        self,
        inputs: Inputs,
        classes: Array | None,
        entries: Mapping[int, Entry],
        pointer_to: PointerTo,
        needs: Needs,
        threads: int | None,
    ) -> None:
        self.piece_rows = needs.piece_rows
        self._inputs = inputs
        self._classes = classes
        self._entries = entries
        self._pointer_to = pointer_to
        self._needs = needs
        self._threads = threads
        self._idle_scratch: list[tuple[Array, object]] = []  # each with its pointer

    def run(self, batch: Batch, answer: Answer | None, out: Array, offsets: Array | None = None) -> None:
        """`answer` is None for a kernel that explains. `offsets` are contiguous float64."""
        size = self.piece_rows
        if len(out) <= size:
            self._run_piece(batch, 0, answer, out, offsets)
            return
        from treecomp.threads import spread, usable_cpus  # which a packaged model's first prediction need not wait for

        def run_from(start: int) -> None:
            self._run_piece(batch, start, answer, out[start : start + size], offsets)

        self._threads = self._threads or usable_cpus()
        spread(run_from, range(0, len(out), size), self._threads)

    def _run_piece(self, batch: Batch, start: int, answer: Answer | None, out: Array, offsets: Array | None) -> None:
        pointer_to = self._pointer_to
        piece = batch.piece(start, start + len(out), self._inputs)
        # The kernel gives class numbers, and the caller wants their labels.
        written = np.empty(out.shape, np.int64) if answer is Answer.CLASSES else out
        try:
            scratch, scratch_pointer = self._idle_scratch.pop()
        except IndexError:
            scratch = self._needs.new_scratch()
            scratch_pointer = pointer_to(scratch)
        arguments = _row_arguments(piece, pointer_to)
        arguments["n_rows"] = len(out)
        arguments["answer"] = answer
        arguments["offsets"] = pointer_to(None if offsets is None else offsets[start:])
        arguments["out"] = pointer_to(written)
        arguments["scratch"] = scratch_pointer
        self._entries[piece.values.itemsize](arguments)
        self._idle_scratch.append((scratch, scratch_pointer))
        if written is not out:
            assert self._classes is not None
            self._classes.take(written, out=out, mode="clip")


def _row_arguments(piece: DensePiece | SparsePiece, pointer_to: PointerTo) -> dict[str, Any]:
    """The fields of `abi.SparseRows` or `abi.DenseRows`. The pointers are good for as long as the piece lives."""
    if isinstance(piece, SparsePiece):
        return {name: pointer_to(array) for name, array in zip(piece._fields, piece, strict=True)}
    values, hashes = piece
    row_bytes, column_bytes = values.strides
    return {
        "rows": pointer_to(values),
        "row_stride": row_bytes // values.itemsize,
        "column_stride": column_bytes // values.itemsize,
        "hashes": pointer_to(hashes),
    }


def answered(
    rows: Batches, answers: Answers, answer: Answer, launcher_for: Callable[[Form], Launcher], offsets: Array | None
) -> Array:
    """`offsets` is (rows, margins)."""
    n_rows, batches = rows
    out = answers.empty(n_rows, answer)
    for batch, its_rows in with_places(batches):
        launcher_for(batch.form).run(batch, answer, out[its_rows], None if offsets is None else offsets[its_rows])
    return out


def with_places(batches: Iterable[Batch]) -> Iterator[tuple[Batch, slice]]:
    """Each batch, and where its rows lie among those of the whole call."""
    done = 0
    for batch in batches:
        stop = done + len(batch)
        yield batch, slice(done, stop)
        done = stop
