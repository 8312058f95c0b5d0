"""A model's kernels. Each is built when rows first need it, since most models only ever meet one form of rows."""

from typing import Any, NamedTuple

import numpy as np

from treecomp.choices import StrategyName
from treecomp.errors import InputError
from treecomp.ir import Array, Forest
from treecomp.ir.answers import Answer
from treecomp.ir.derived import PLAIN, Form
from treecomp.kernel.program import Kernel
from treecomp.kernel.target import Target
from treecomp.lowering.batch import lower
from treecomp.passes.absorbing import absorbed
from treecomp.passes.merging import merged
from treecomp.passes.selecting import leaf_finders
from treecomp.predict.runner import Runner, predicting_piece_rows
from treecomp.predict.shortcut import Build, Scope, Shortcut
from treecomp.rows.batches import Batch


class PartRunner(NamedTuple):
    """A kernel that gives some of a row's results."""

    outputs: slice
    runner: Runner
    dtype: np.dtype[Any]

    def run_into(self, results: Array, batch: Batch, answer: Answer | None) -> None:
        place = results[:, self.outputs]
        is_direct = place.flags.c_contiguous and place.dtype == self.dtype
        out = place if is_direct else np.empty(place.shape, self.dtype)
        self.runner.run(batch, answer, out)
        if not is_direct:
            place[:] = out


class Kernels:
    """If threads race to build one, the first stays, so that no code is freed while it runs."""

    def __init__(
        self, forest: Forest, build: Build, strategy: StrategyName, threads: int | None, target: Target
    ) -> None:
        self._forest = forest
        self._build = build
        self._strategy = strategy
        self._threads = threads
        self._target = target
        self._plain = merged(absorbed(forest))
        self._predicting: dict[Form, Runner] = {}
        self._explaining: dict[Form, list[PartRunner]] = {}
        self._finding_leaves: dict[Form, list[PartRunner]] = {}

    def predicting(self, form: Form) -> Runner:
        if form not in self._predicting:
            self._predicting.setdefault(form, self._predicting_runner(self._absorbed(form), form))
        return self._predicting[form]

    def for_frames(self, form: Form) -> list[Shortcut]:
        return self.predicting(form).shortcuts(Scope.FRAMES).for_rows

    def explaining(self, form: Form) -> list[PartRunner]:
        if form not in self._explaining:
            from treecomp.lowering.shap import Game, lower_explaining  # which a first prediction need not wait for

            dtype = self._forest.margin_type
            parts: list[PartRunner] = []
            for game in map(Game.of, self._absorbed(form).ensembles):
                kernel = lower_explaining(game, self._target, dtype, sparse=form.is_sparse)
                runner = self._runner(form, kernel, game.piece_rows)
                parts.append(PartRunner(_after(parts, game.forest.n_outputs), runner, dtype))
            self._explaining.setdefault(form, parts)
        return self._explaining[form]

    def finding_leaves(self, form: Form) -> list[PartRunner]:
        if form not in self._finding_leaves:
            parts: list[PartRunner] = []
            for finder in leaf_finders(self._forest):
                runner = self._predicting_runner(_for_form(absorbed(finder, form), form), form)
                parts.append(PartRunner(_after(parts, finder.n_outputs), runner, finder.margin_type))
            self._finding_leaves.setdefault(form, parts)
        return self._finding_leaves[form]

    def _absorbed(self, form: Form) -> Forest:
        return self._plain if form == PLAIN else _for_form(merged(absorbed(self._forest, form)), form)

    def _predicting_runner(self, forest: Forest, form: Form) -> Runner:
        kernel = lower(forest, self._strategy, self._target, sparse=form.is_sparse)
        return self._runner(form, kernel, predicting_piece_rows(forest, form.is_sparse))

    def _runner(self, form: Form, kernel: Kernel, piece_rows: int) -> Runner:
        return Runner(self._forest, form, self._build, kernel, self._threads, piece_rows)


def _for_form(forest: Forest, form: Form) -> Forest:
    if form.is_sparse and any(ensemble.keyed for ensemble in forest.ensembles):
        raise InputError("this model takes no sparse rows; pass a dense array or a data frame")
    return forest


def _after(parts: list[PartRunner], n_outputs: int) -> slice:
    start = parts[-1].outputs.stop if parts else 0
    return slice(start, start + n_outputs)
