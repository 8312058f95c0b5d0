"""Takes rows to a forest's kernels by the quickest way that knows them, and gives back arrays."""

import numpy as np

from treecomp.ir import Array, Forest
from treecomp.ir.answers import Answer, Answers
from treecomp.ir.derived import PLAIN
from treecomp.predict.kernels import Kernels
from treecomp.predict.launcher import answered, with_places
from treecomp.predict.shortcut import GATHERED, Scope, gathered_batch
from treecomp.predict.shortcut.binding import FrameShortcuts
from treecomp.rows import Batches, as_batches, row_as_batches
from treecomp.rows.batches import ArrayBatch, CheckedBatch, ColumnBatch
from treecomp.rows.containers import as_plain_objects

_FEW_ROWS = 256  # for which the way into the kernel is much of a call


class Predictor:
    def __init__(self, forest: Forest, answers: Answers, kernels: Kernels) -> None:
        self._forest = forest
        self._answers = answers
        self._kernels = kernels
        self._inputs = forest.inputs
        # A small call takes well under a microsecond, so whatever it would ask of the forest is worked out here.
        self._labels = [forest.output.classes if answer is Answer.CLASSES else None for answer in Answer]
        self._most_gathered_rows = -1 if forest.columns.hashed else _FEW_ROWS
        self._use_shortcuts(Scope.RECORDS if forest.columns.domains else Scope.NUMBERS)
        self._for_frames = FrameShortcuts(forest, kernels.predicting(PLAIN).piece_rows, kernels.for_frames)

    def answer(self, X: object, answer: Answer) -> Array:
        found: Array | None = self._for_rows[answer](X)
        if found is None and (found := self._for_frames.answer(X, answer)) is None:
            return self._answer_batches(self.batches(X, is_one_row=False), answer)
        labels = self._labels[answer]
        return found if labels is None else labels[found]

    def answer_one(self, row: object, answer: Answer) -> Array:
        """As for a batch of that row."""
        found: Array | None = self._for_a_row[answer](row)
        if found is None:
            return self._answer_batches(self.batches(row, is_one_row=True), answer)
        labels = self._labels[answer]
        return found if labels is None else labels[found]

    def batches(self, X: object, is_one_row: bool) -> Batches:
        """Generated code reads them if it knows every value."""
        if (plain := as_plain_objects(X, self._inputs, is_one_row)) is not None:
            batch = self._gathered(plain, is_one_row)
        else:
            batch = None if is_one_row else self._for_frames.answer(X, GATHERED)
        return self._converted(X, is_one_row) if batch is None else (len(batch), [batch])

    def answer_with_offsets(self, rows: Batches, answer: Answer, offsets: Array | None) -> Array:
        """`offsets` is (rows, margins)."""
        return answered(rows, self._answers, answer, self._kernels.predicting, offsets)

    def explain(self, rows: Batches) -> Array:
        """(rows, margins, columns + 1)"""
        n_rows, batches = rows
        forest = self._forest
        values = np.empty((n_rows, forest.n_outputs, forest.columns.count + 1), forest.margin_type)
        for batch, its_rows in with_places(batches):
            for part in self._kernels.explaining(batch.form):
                part.run_into(values[its_rows], batch, None)
        return values

    def leaves(self, rows: Batches) -> Array:
        """(rows, trees)"""
        n_rows, batches = rows
        leaves = np.empty((n_rows, sum(len(ensemble.trees) for ensemble in self._forest.ensembles)), np.int32)
        for batch, its_rows in with_places(batches):
            for part in self._kernels.finding_leaves(batch.form):
                part.run_into(leaves[its_rows], batch, Answer.MARGINS)
        return leaves

    def _gathered(self, rows: object, is_one_row: bool) -> CheckedBatch | None:
        gathered = (self._for_a_row if is_one_row else self._for_rows)[GATHERED](rows)
        if gathered is None and self._scope is Scope.NUMBERS:
            self._use_shortcuts(Scope.RECORDS)
            return self._gathered(rows, is_one_row)
        return None if gathered is None else gathered_batch(gathered, self._inputs.columns, PLAIN, "C")

    def _converted(self, X: object, is_one_row: bool) -> Batches:
        return row_as_batches(X, self._inputs) if is_one_row else as_batches(X, self._inputs)

    def _use_shortcuts(self, scope: Scope) -> None:
        """They are lists by `Answer`. Each returns None for what it cannot take."""
        self._for_rows, self._for_a_row, _ = self._kernels.predicting(PLAIN).shortcuts(scope)
        self._scope = scope

    def _answer_batches(self, rows: Batches, answer: Answer) -> Array:
        n_rows, batches = rows
        batch = batches[0] if type(batches) is list and n_rows <= self._most_gathered_rows else None
        if isinstance(batch, ArrayBatch | ColumnBatch):
            # Now that the rows are plain numbers, the shortcut is still the quickest way in.
            for_rows = self._for_rows
            if batch.form is not PLAIN:
                for_rows = self._kernels.predicting(batch.form).shortcuts(self._scope).for_rows
            found: Array | None = for_rows[answer](batch.gathered(0, n_rows, self._inputs).values)
            if found is not None:
                labels = self._labels[answer]
                return found if labels is None else labels[found]
        return self.answer_with_offsets(rows, answer, None)
