"""The functions that an exported file offers to other programs."""

from contextlib import nullcontext

from treecomp.ir import Decision, Forest
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.target import SCALAR, Target
from treecomp.kernel.types import BUFFER, F32, I32, INDEX, SIZE, Pointer, number_of
from treecomp.kernel.values import HasVectors, Value
from treecomp.passes import simplify
from treecomp.strategies import outputs
from treecomp.strategies.batch import Answer, Batch
from treecomp.strategies.planner import StrategyName, plan

_ROW = Pointer(F32)


def lower_interface(forest: Forest, strategy: StrategyName, target: Target) -> Kernel:
    """A kernel whose entries are the public functions. Only bit-slicing uses the target's vectors."""
    forest = simplify(forest)
    k = Builder(SCALAR if strategy in ("branches", "walk") else target)
    chosen, margin = plan(k, forest, strategy), number_of(forest.base.dtype)
    out = Pointer(margin, writable=True)
    batches = Batch(k, forest, chosen)
    run = batches.define(F32)

    def scores(first: Value) -> outputs.Scores:
        return outputs.Scores(k, first, 1, forest.n_outputs, margin)

    @k.function(row=_ROW, out=out)
    def predict_raw(row: Value, out: Value) -> None:
        """Writes one row's margins."""
        for output in k.loop("output", forest.n_outputs):
            k.store(out + output, batches.base[output])
        chosen.by_row.add_row(row, out)

    @k.function(row=_ROW, out=out)
    def predict(row: Value, out: Value) -> None:
        """Writes one row's scores: its margins after the output transform."""
        k.run(predict_raw, row, out)
        outputs.transform(forest.output, scores(out))

    def define_batch(name: str, one_row: Function, answer: Answer) -> Function:
        @k.function(name, rows=_ROW, n_rows=SIZE, out=out, scratch=BUFFER)
        def batch(rows: Value, n_rows: Value, out: Value, scratch: Value) -> None:
            count, n_columns = k.let("count", n_rows.to(INDEX)), forest.columns.count
            with k.when(HasVectors()) if k.target.cpu_features else nullcontext():
                k.run(run, rows, count, n_columns, 1, int(answer), out.view(BUFFER), k.aligned(scratch))
            if k.target.cpu_features:
                with k.otherwise():
                    for row in k.loop("row", count):
                        k.run(one_row, rows + row * n_columns, out + row * forest.n_outputs)

        return batch

    entries = [predict_raw, predict]
    if forest.output.decision and (forest.n_outputs == 1 or forest.output.decision is not Decision.ABOVE_HALF):

        @k.function(row=_ROW, returns=I32)
        def classify(row: Value) -> None:
            """The number of one row's class."""
            margins = k.array("margins", margin, forest.n_outputs)
            k.run(predict_raw, row, margins)
            outputs.classify(forest.output, scores(margins))
            k.give(margins[0].to(I32))

        entries.append(classify)
    entries.append(define_batch("predict_raw_batch", predict_raw, Answer.MARGINS))
    entries.append(define_batch("predict_batch", predict, Answer.SCORES))
    k.reserve(BUFFER.to, CACHE_LINE)  # room to align the scratch area
    return k.kernel(*entries)
