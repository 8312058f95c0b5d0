"""A kernel that is built in this process, with the ways into it: the launcher through cffi, and its shortcuts."""

from weakref import WeakSet

import numpy as np

from treecomp.backends.native import NativeCode, ffi
from treecomp.forks import at_fork
from treecomp.ir import Array, Forest
from treecomp.ir.derived import Form
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.program import Function, Kernel
from treecomp.lowering import abi
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.predict.launcher import Entry, Launcher, Needs
from treecomp.predict.shortcut import Build, Callee, Scope, Shortcuts, make_shortcuts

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


class Runner(Launcher):
    def __init__(
        self, forest: Forest, form: Form, build: Build, kernel: Kernel, threads: int | None, piece_rows: int
    ) -> None:
        self._forest = forest
        self._form = form
        self._build = build
        self._code = code = build(kernel)
        entries = {type.size: _by_name(code, entry) for type, entry in zip(abi.ROW_TYPES, kernel.entries, strict=True)}
        needs = Needs(kernel.scratch_bytes, CACHE_LINE, piece_rows)
        super().__init__(forest.inputs, forest.output.classes, entries, _pointer_to, needs, threads)
        self._shortcut_scratch = needs.new_scratch()
        self._cell = np.array([self._shortcut_scratch.ctypes.data])  # holds 0 while a shortcut is using the area
        self._shortcuts: dict[Scope, Shortcuts] = {}

    def shortcuts(self, scope: Scope) -> Shortcuts:
        """They all share one scratch area, and work for as long as this object lives."""
        if scope not in self._shortcuts:
            _with_shortcuts.add(self)
            callee = Callee(self._forest, self._form, self._code, self.piece_rows, self._cell)
            self._shortcuts.setdefault(scope, make_shortcuts(self._build, callee, scope))
        return self._shortcuts[scope]

    def release_shortcuts(self) -> None:
        self._cell[0] = self._shortcut_scratch.ctypes.data


def _by_name(code: NativeCode, entry: Function) -> Entry:
    function = code.function(entry)
    pick = abi.argument_picker(entry)
    return lambda arguments: function(*pick(arguments))


def _pointer_to(array: Array | None) -> object:
    if array is None:
        return ffi.NULL
    return ffi.from_buffer(array) if array.flags.c_contiguous else ffi.cast("void *", array.ctypes.data)


def _release_shortcuts() -> None:
    """A thread that was using a scratch area at a fork does not exist in the child, and would never give it back."""
    for runner in _with_shortcuts:
        runner.release_shortcuts()


_with_shortcuts: WeakSet[Runner] = WeakSet()
at_fork(after_in_child=_release_shortcuts)
