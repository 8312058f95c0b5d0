"""Turns a block's margins into the answer that was asked for, and writes that out.

A block holds its numbers output after output, and the caller wants them row after row.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from treecomp.ir import Forest, Output, Transform
from treecomp.ir.answers import Answer
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, F64, INDEX, Number, Pointer
from treecomp.kernel.values import Constant, Value, smaller
from treecomp.lowering import abi
from treecomp.lowering.blocks import STRIDE
from treecomp.lowering.outputs.combining import Combiner
from treecomp.lowering.outputs.decisions import classify
from treecomp.lowering.outputs.exponentials import Exponentials
from treecomp.lowering.outputs.scores import Scores
from treecomp.lowering.outputs.transforms import score_type, transform


class BlockMargins(NamedTuple):
    """One ensemble's."""

    region: Region
    n_outputs: int


def define_finish(k: Builder, forest: Forest, margins: Sequence[BlockMargins], float_type: Number | None) -> Function:
    combiner = Combiner(k, forest) if forest.combination else None
    in_place = None if combiner else _define_in_place(k, forest, margins[0].region.element)

    @k.function(scratch=BUFFER, n_rows=INDEX, answer=INDEX, out=BUFFER, done=INDEX)
    def finish(scratch: Value, n_rows: Value, answer: Value, out: Value, done: Value) -> None:
        """Writes a block's answers after the `done` that are already out."""
        row_margins = k.array("row_margins", F64, forest.n_outputs) if combiner else None
        for offered in abi.offered_answers(forest):
            element = abi.answer_type(forest, offered)
            if float_type and offered is not Answer.CLASSES:
                element = float_type
            width = abi.answer_width(forest, offered)
            with k.when(answer.equals(int(offered))):
                written = k.let("written", out.view(Pointer(element, writable=True)) + done * width)
                if in_place:
                    if offered is not Answer.MARGINS:
                        k.run(in_place[offered], margins[0].region.within(scratch), n_rows)
                    for row in k.loop("row", n_rows):
                        _copy_row(k, [BlockMargins(margins[0].region, width)], scratch, row, written + row * width)
                elif offered is Answer.MARGINS:
                    for row in k.loop("row", n_rows):
                        _copy_row(k, margins, scratch, row, written + row * width)
                else:
                    assert combiner
                    assert row_margins is not None
                    combine = combiner.define_answer(offered.name.lower(), abi.values_of(forest, offered), element)
                    for row in k.loop("row", n_rows):
                        _copy_row(k, margins, scratch, row, row_margins)
                        k.run(combine, row_margins, written + row * width)

    return finish


def _copy_row(k: Builder, margins: Sequence[BlockMargins], scratch: Value, row: Value, destination: Value) -> None:
    n_copied = 0
    for region, count in margins:
        for output in k.loop("output", count):
            number = region.within(scratch)[output * STRIDE + row]
            k.store(destination + (output + n_copied), number.to(destination.element))
        n_copied += count


def _define_in_place(k: Builder, forest: Forest, margin_type: Number) -> dict[Answer, Function]:
    """One ensemble's answers take the place of its margins, for a vector of rows at a time."""
    vector = score_type(k.target, forest.output, margin_type)
    exponentials = Exponentials(k, forest.output.exponential)

    def define(answer: Answer) -> Function:
        @k.function(f"to_{answer.name.lower()}", margins=Pointer(margin_type, writable=True), n_rows=INDEX)
        def in_place(margins: Value, n_rows: Value) -> None:
            for row in k.loop("row", n_rows, step=vector.lanes):
                exp = partial(exponentials.of_vector, n_lanes=smaller(n_rows - row, vector.lanes))
                scores = Scores(k, margins + row, stride=STRIDE, count=forest.n_outputs, type=vector, exact_exp=exp)
                _write_answer(forest.output, answer, scores)

        return in_place

    return {answer: define(answer) for answer in abi.offered_answers(forest) if answer is not Answer.MARGINS}


def _write_answer(output: Output, answer: Answer, scores: Scores) -> None:
    if answer is Answer.CLASSES:
        classify(output, scores)
    elif answer is Answer.SCORES:
        transform(output, scores)
    elif output.transform is Transform.LOG_SIGMOID:
        margin = scores[0]
        scores[0] = margin * -1.0
        scores[1] = margin
        transform(output, replace(scores, count=2))
    else:
        transform(output, scores)
        yes = scores[0]
        scores[1] = yes
        scores[0] = Constant(scores.type, 1.0) - yes
