"""A model whose kernels were built when it was packaged."""

from collections.abc import Mapping
from typing import Any

from treecomp.errors import InputError
from treecomp.ir import Array, Inputs
from treecomp.ir.answers import Answers, first_row
from treecomp.ir.derived import Form
from treecomp.packaged import library
from treecomp.predict.launcher import Launcher, Needs, answered
from treecomp.rows import Batches, as_batches, row_as_batches


class PackagedModel:
    """`X` is a NumPy array, a list of rows, or a pandas, Polars or Arrow table. A `row` is a sequence, or a dict or
    named tuple by column name. Any number of threads may call a model at once.

    `entries` names the library's functions for each form of rows, by the size of a row's values.
    """

    def __init__(
        self,
        inputs: Inputs,
        answers: Answers,
        entries: Mapping[Form, Mapping[int, str]],
        parameters: tuple[str, ...],
        needs: Needs,
        threads: int | None,
    ) -> None:
        self.columns = inputs.columns.names
        self.labels = {
            self.columns[column] if self.columns else column: categories.labels
            for column, categories in inputs.columns.labelled.items()
        }
        self.classes = answers.classes
        self._inputs = inputs
        self._answers = answers
        self._launchers = {}
        for form, names in entries.items():
            functions = {size: library.entry(name, parameters) for size, name in names.items()}
            classes = answers.output.classes
            self._launchers[form] = Launcher(inputs, classes, functions, library.address_of, needs, threads)

    def predict(self, X: object) -> Array:
        """What the source's own `predict` gives: labels for a classifier, otherwise scores."""
        found: Array = self._respond("predict", as_batches(X, self._inputs))
        return found

    def predict_one(self, row: object) -> Any:
        """`predict` for one row, in plain Python values: a single one, or a list if there are several outputs."""
        return self._respond("predict", row_as_batches(row, self._inputs)).tolist()[0]

    def predict_raw(self, X: object) -> Array:
        """The source library's margins, bit for bit: (rows,) for one output, otherwise (rows, outputs)."""
        found: Array = self._respond("predict_raw", as_batches(X, self._inputs))
        return found

    def predict_proba(self, X: object) -> Any:
        """Probabilities as (rows, classes). For several targets that are not all yes or no, an array for each."""
        return self._respond("predict_proba", as_batches(X, self._inputs))

    def predict_proba_one(self, row: object) -> Any:
        """`predict_proba` for one row."""
        return first_row(self._respond("predict_proba", row_as_batches(row, self._inputs)))

    def _respond(self, method: str, rows: Batches) -> Any:
        answers = self._answers
        return answers.respond(method, lambda answer: answered(rows, answers, answer, self._launcher_for, None))

    def _launcher_for(self, form: Form) -> Launcher:
        if form.is_sparse:
            raise InputError("a packaged model takes no sparse rows; pass a dense array or a data frame")
        if form not in self._launchers:
            raise InputError(
                "with these columns' types, some of the pipeline's steps would work in float32 and others in float64, "
                "which this package has no code for; cast the numbers to one of the two"
            )
        return self._launchers[form]
