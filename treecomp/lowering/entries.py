"""The public entries: the functions that every exported file offers, whatever works out its margins."""

from collections.abc import Callable, Sequence

from treecomp.ir import Forest, Output
from treecomp.ir.answers import Answer
from treecomp.kernel.builder import Builder
from treecomp.kernel.cityhash import define_hash
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, C_INT, F64, INDEX, Number, number_of
from treecomp.kernel.values import HasFeatures, Null, Operand, Value
from treecomp.lowering import abi, outputs
from treecomp.lowering.outputs.combining import Combiner

NO_HASHES = Null(abi.HASHES)

type MarginWriter = Callable[[Value, Value, Value], None]  # takes a row, its hashes, and where an ensemble's margins go
type ScoreWriter = Callable[[outputs.Scores], None]  # turns margins into scores, in place


def dispatch_on_cpu(
    k: Builder, functions: Sequence[Function], run: Callable[[Function], None], fall_back: Callable[[], None]
) -> None:
    """Emit code that runs the first of `functions` whose instructions the CPU has, or else falls back."""
    if not functions:
        fall_back()
        return
    best, *others = functions
    if not best.target.cpu_features:
        run(best)
        return
    with k.when(HasFeatures(names=best.target.cpu_features)):
        run(best)
    with k.otherwise():
        dispatch_on_cpu(k, others, run, fall_back)


class PublicEntries:
    """Defines them, and collects them in `functions`. `widest` is the widest float that a transform may work in."""

    def __init__(self, k: Builder, forest: Forest, input: Number, output: Number, widest: Number = F64) -> None:
        self._k = k
        self._forest = forest
        self._input = input
        self._output = output
        self._widest = widest
        self.row_entries: dict[Answer, Function] = {}
        self.functions: list[Function] = []

    def scores(self, first: Value) -> outputs.Scores:
        """One row's outputs, which are adjacent."""
        count = self._forest.n_outputs
        return outputs.Scores(self._k, first, stride=1, count=count, type=self._output, widest=self._widest)

    def define_for_rows(self, writers: Sequence[MarginWriter]) -> None:
        """With a writer for each ensemble."""
        output = self._forest.output
        if self._forest.combination:
            self._define_for_combination(writers)
        else:
            self.define_for_ensemble(writers[0], lambda scores: outputs.transform(output, scores), output)

    def define_for_ensemble(self, write_margins: MarginWriter, transform: ScoreWriter | None, deciding: Output) -> None:
        """Without `transform` there is no `predict`. `classify` makes the decision of `deciding`."""
        self._define_predict_raw(write_margins)
        if transform:
            self._define_predict(lambda margins, out: transform(self.scores(out)))

        def decide(margins: Value) -> Value:
            outputs.classify(deciding, self.scores(margins))
            return margins[0].to(C_INT)

        self._define_classify_and_hash(decide if deciding.decision else None)

    def _define_for_combination(self, writers: Sequence[MarginWriter]) -> None:
        k = self._k
        forest = self._forest
        combiner = Combiner(k, forest)

        def write_margins(row: Value, hashes: Value, out: Value) -> None:
            n_written = 0
            for ensemble, write in zip(forest.ensembles, writers, strict=True):
                margins = k.array("margins", number_of(ensemble.margin_type), ensemble.n_outputs)
                write(row, hashes, margins)
                for j in k.loop("j", ensemble.n_outputs):
                    k.store(out + (j + n_written), margins[j].to(F64))
                n_written += ensemble.n_outputs

        def decide(margins: Value) -> Value:
            number = k.array("number", F64, 1)
            k.run(combiner.define_answer("class", abi.values_of(forest, Answer.CLASSES), F64), margins, number)
            return number[0].to(C_INT)

        self._define_predict_raw(write_margins)
        combine = combiner.define_answer("scores", abi.values_of(forest, Answer.SCORES), F64)
        self._define_predict(lambda margins, out: k.run(combine, margins, out))
        self._define_classify_and_hash(decide if forest.output.decision else None)

    def define_for_batches(self, batch_entries: Sequence[Function]) -> None:
        """A batch goes to the first of `batch_entries` that the CPU can run, or else row by row."""
        for answer, row_entry in self.row_entries.items():
            self.functions.append(self._define_batch(f"{row_entry.name}_batch", batch_entries, answer))

    def define_for_explaining(self, batch_entries: Sequence[Function]) -> None:
        """The last of `batch_entries` must run on any CPU."""
        self.functions.append(self._define_batch("explain_batch", batch_entries, answer=None))

    def _define_predict_raw(self, write_margins: MarginWriter) -> None:
        @self._k.function(**abi.public_row_parameters(self._forest, self._input, self._output), returns=None)
        def predict_raw(row: Value, out: Value, hashes: Value = NO_HASHES) -> None:
            """Writes one row's margins."""
            write_margins(row, hashes, out)

        self.row_entries[Answer.MARGINS] = predict_raw
        self.functions.append(predict_raw)

    def _define_predict(self, write_scores: Callable[[Value, Value], None]) -> None:
        """`write_scores` takes the margins and the place for the scores, which are the same without a combination."""
        forest = self._forest

        @self._k.function(**abi.public_row_parameters(forest, self._input, self._output), returns=None)
        def predict(row: Value, out: Value, hashes: Value = NO_HASHES) -> None:
            """Writes one row's scores: its margins after the output transform."""
            margins = self._k.array("margins", self._output, forest.n_outputs) if forest.combination else out
            self._run_on_row(Answer.MARGINS, row, hashes, margins)
            write_scores(margins, out)

        self.row_entries[Answer.SCORES] = predict
        self.functions.append(predict)

    def _define_classify_and_hash(self, decide: Callable[[Value], Value] | None) -> None:
        """`decide` takes the margins, and gives the number of the class."""
        k = self._k
        forest = self._forest
        if decide and abi.answer_width(forest, Answer.CLASSES) == 1:

            @k.function(**abi.public_row_parameters(forest, self._input, output=None), returns=C_INT)
            def classify(row: Value, hashes: Value = NO_HASHES) -> None:
                """The number of one row's class."""
                margins = k.array("margins", self._output, forest.n_outputs)
                self._run_on_row(Answer.MARGINS, row, hashes, margins)
                k.give(decide(margins))

            self.functions.append(classify)
        if forest.columns.hashed:
            self.functions.append(define_hash(k))

    def _define_batch(self, name: str, batch_entries: Sequence[Function], answer: Answer | None) -> Function:
        k = self._k
        forest = self._forest
        n_columns = forest.columns.count

        @k.function(name, **abi.public_batch_parameters(forest, self._input, self._output), returns=None)
        def batch(rows: Value, n_rows: Value, out: Value, scratch: Value, hashes: Value = NO_HASHES) -> None:
            count = k.let("count", n_rows.to(INDEX))

            def run_on_all_rows(entry: Function) -> None:
                source = abi.DenseRows[Operand](rows=rows, row_stride=n_columns, column_stride=1, hashes=hashes)
                request: abi.Request[Operand] = abi.request(
                    n_rows=count,
                    answer=answer,
                    offsets=Null(abi.OFFSETS),
                    out=out.view(BUFFER),
                    scratch=k.aligned(scratch),
                )
                k.run(entry, *source, *request)

            def run_row_by_row() -> None:
                assert answer is not None
                for row in k.loop("row", count):
                    row_hashes = hashes + row * len(forest.columns.hashed)
                    row_out = out + row * abi.answer_width(forest, answer)
                    self._run_on_row(answer, rows + row * n_columns, row_hashes, row_out)

            dispatch_on_cpu(k, batch_entries, run_on_all_rows, run_row_by_row)

        return batch

    def _run_on_row(self, answer: Answer, row: Value, hashes: Value, out: Value) -> None:
        entry = self.row_entries[answer]
        self._k.run(entry, *abi.public_arguments(entry, row=row, hashes=hashes, out=out))
