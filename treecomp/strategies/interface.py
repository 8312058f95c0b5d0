"""The functions that an exported file offers to other programs."""

from contextlib import nullcontext

from treecomp.ir import Forest
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.cityhash import define_hash
from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.target import SCALAR, Target
from treecomp.kernel.types import BUFFER, F32, I32, INDEX, SIZE, U64, Pointer, Type, number_of
from treecomp.kernel.values import Constant, HasVectors, Null, Value
from treecomp.passes import simplify
from treecomp.strategies import outputs
from treecomp.strategies.batch import Answer, Batch, answer_width
from treecomp.strategies.blocks import Rows
from treecomp.strategies.keyed import HASHES
from treecomp.strategies.planner import StrategyName
from treecomp.strategies.readers import DenseReader

_ROW = Pointer(F32)
_NO_HASHES = Null(HASHES)


def lower_interface(forest: Forest, strategy: StrategyName, target: Target) -> Kernel:
    """A kernel whose entries are the public functions. Only bit-slicing uses the target's vectors."""
    k = Builder(SCALAR if strategy in ("branches", "walk") else target)
    entries = _Interface(k, simplify(forest), strategy).define()
    k.reserve(BUFFER.to, CACHE_LINE)  # room to align the scratch area
    return k.kernel(*entries)


class _Interface:
    def __init__(self, k: Builder, forest: Forest, strategy: StrategyName) -> None:
        self._k, self._forest, self._reader = k, forest, DenseReader(k, forest)
        self._batch, self._margin = Batch(k, forest, self._reader, strategy), number_of(forest.base.dtype)
        self._run, self._out = self._batch.define(F32), Pointer(self._margin, writable=True)
        # A parameter that only a model with hashed columns has.
        self._hashes = {"hashes": HASHES} if forest.columns.hashed else {}

    def define(self) -> list[Function]:
        k, forest = self._k, self._forest

        @k.function(row=_ROW, **self._hashes, out=self._out, returns=None)
        def predict_raw(row: Value, out: Value, hashes: Value = _NO_HASHES) -> None:
            """Writes one row's margins."""
            self._write_margins(row, hashes, out)

        @k.function(row=_ROW, **self._hashes, out=self._out, returns=None)
        def predict(row: Value, out: Value, **hashes: Value) -> None:
            """Writes one row's scores: its margins after the output transform."""
            k.run(predict_raw, row, *hashes.values(), out)
            outputs.transform(forest.output, self._scores(out))

        entries = [predict_raw, predict]
        if forest.output.decision and answer_width(forest, Answer.CLASSES) == 1:

            @k.function(row=_ROW, **self._hashes, returns=I32)
            def classify(row: Value, **hashes: Value) -> None:
                """The number of one row's class."""
                margins = k.array("margins", self._margin, forest.n_outputs)
                k.run(predict_raw, row, *hashes.values(), margins)
                outputs.classify(forest.output, self._scores(margins))
                k.give(margins[0].to(I32))

            entries.append(classify)
        entries += [self._define_batch(predict_raw, Answer.MARGINS), self._define_batch(predict, Answer.SCORES)]
        return [*entries, define_hash(k)] if self._hashes else entries

    def _scores(self, first: Value) -> outputs.Scores:
        return outputs.Scores(self._k, first, 1, self._forest.n_outputs, self._margin)

    def _write_margins(self, row: Value, hashes: Value, out: Value) -> None:
        k, forest, keyed = self._k, self._forest, self._reader.keyed
        has_median = forest.aggregation.median_weights is not None
        sums = k.array("sums", self._margin, outputs.room_for(forest)) if has_median else out
        if keyed:
            columns, one = k.array("columns", keyed.precision, keyed.count), Constant(INDEX, 1)
            keyed.write(Rows(row, one, one, one), hashes, columns, k.array("lines", U64, keyed.n_lines), alone=True)
            row = columns
        for output in k.loop("output", self._reader.core.n_outputs):
            k.store(sums + output, self._batch.base[output])
        self._batch.plan.by_row.add_row(row, sums)
        outputs.aggregate(forest, self._scores(sums))
        if has_median:
            k.store(out, sums[0])

    def _define_batch(self, one_row: Function, answer: Answer) -> Function:
        k, forest, n_columns = self._k, self._forest, self._forest.columns.count
        parameters: dict[str, Type] = {
            "rows": _ROW,
            **self._hashes,
            "n_rows": SIZE,
            "out": self._out,
            "scratch": BUFFER,
        }

        @k.function(f"{one_row.name}_batch", **parameters, returns=None)
        def batch(rows: Value, n_rows: Value, out: Value, scratch: Value, hashes: Value = _NO_HASHES) -> None:
            count = k.let("count", n_rows.to(INDEX))
            with k.when(HasVectors()) if k.target.cpu_features else nullcontext():
                k.run(self._run, rows, n_columns, 1, hashes, count, int(answer), out.view(BUFFER), k.aligned(scratch))
            if k.target.cpu_features:
                with k.otherwise():
                    for row in k.loop("row", count):
                        own_hashes = [hashes + row * len(forest.columns.hashed)] if self._hashes else []
                        k.run(one_row, rows + row * n_columns, *own_hashes, out + row * forest.n_outputs)

        return batch
