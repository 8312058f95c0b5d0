"""The arguments of a kernel's entries, stated once. Whatever defines an entry or calls one builds its list from here.

A *batch entry* takes the fields of `DenseRows` or `SparseRows`, and then those of `Prediction` or `Explanation`. The
same named tuples hold types where an entry is defined, and values where it is called:

    entry(*DenseRows(rows=..., row_stride=..., ...), *request(n_rows=..., answer=..., ...))

A caller that holds the entry's `Function` may instead name its arguments in a dictionary, for `argument_picker`.

A *public entry* is a function of an exported file. Its parameters are at the end of this module.
"""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from treecomp.ir import Array, Decision, Forest
from treecomp.ir.answers import Answer, Answers
from treecomp.ir.origin import Library
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, F32, F64, I32, I64, INDEX, SIZE, Number, Pointer, Type, number_of
from treecomp.kernel.values import Operand

ROW_TYPES = (F32, F64)  # a kernel that is built in the process has a batch entry for each, in this order
HASHES = Pointer(I32)  # row after row, each with a hash for every hashed column
OFFSETS = Pointer(F64)  # row after row, each with one for every margin


def answers_of(forest: Forest) -> Answers:
    is_xgboost = not forest.combination and forest.ensembles[0].origin.library is Library.XGBOOST
    return Answers(
        description=forest.description,
        output=forest.output,
        widths=tuple(answer_width(forest, answer) for answer in Answer),
        dtypes=tuple(answer_type(forest, answer).dtype for answer in Answer),
        is_combination=bool(forest.combination),
        has_numpy_softmax=is_xgboost and forest.output.decision is Decision.LARGEST_MARGIN,
    )


def offered_answers(forest: Forest) -> list[Answer]:
    if forest.combination:
        return [answer for answer in Answer if answer is Answer.MARGINS or len(values_of(forest, answer))]
    answers = [Answer.MARGINS, Answer.SCORES]
    if forest.output.decision:
        answers.append(Answer.CLASSES)
        if forest.n_outputs == 1:
            answers.append(Answer.NO_AND_YES)
    return answers


def values_of(forest: Forest, answer: Answer) -> Array:
    """Which of a combination's values make up an answer."""
    combination = forest.combination
    assert combination
    return {
        Answer.SCORES: combination.scores,
        Answer.NO_AND_YES: combination.no_and_yes,
        Answer.CLASSES: combination.class_numbers,
        Answer.DECISION_VALUES: combination.decision_values,
    }[answer]


def answer_width(forest: Forest, answer: Answer) -> int:
    """How many numbers a row's answer has."""
    if forest.combination and answer is not Answer.MARGINS:
        return len(values_of(forest, answer))
    if answer is Answer.NO_AND_YES:
        return 2
    if answer is Answer.CLASSES and not forest.output.is_yes_or_no:
        return len(forest.output.class_counts) or 1
    return forest.n_outputs


def answer_type(forest: Forest, answer: Answer) -> Number:
    if answer is Answer.CLASSES:
        return I64
    if forest.combination and answer is not Answer.MARGINS:
        return number_of(forest.combination.type_of(values_of(forest, answer)))
    return number_of(forest.margin_type)


class DenseRows[T](NamedTuple):
    rows: T  # points to the first value of the first row
    row_stride: T  # strides count elements, and may be negative
    column_stride: T
    hashes: T  # null if no column is hashed


class SparseRows[T](NamedTuple):
    """Compressed sparse rows: SciPy's `data`, `indices` and `indptr`."""

    values: T
    indices: T
    starts: T


class Prediction[T](NamedTuple):
    n_rows: T
    answer: T  # an `Answer`
    offsets: T  # null if the caller gave none
    out: T  # gets `answer_width` numbers of `answer_type` for each row
    scratch: T  # `Kernel.scratch_bytes` that start on a cache line, and that no other call is using


class Explanation[T](NamedTuple):
    n_rows: T
    out: T  # gets, for each row and output, a SHAP value for each column and then the bias
    scratch: T


type RowSource[T] = DenseRows[T] | SparseRows[T]
type Request[T] = Prediction[T] | Explanation[T]

PREDICTION_TYPES = Prediction[Type](n_rows=INDEX, answer=INDEX, offsets=OFFSETS, out=BUFFER, scratch=BUFFER)
EXPLANATION_TYPES = Explanation[Type](n_rows=INDEX, out=BUFFER, scratch=BUFFER)


def dense_types(row_type: Number) -> DenseRows[Type]:
    return DenseRows(rows=Pointer(row_type), row_stride=INDEX, column_stride=INDEX, hashes=HASHES)


def sparse_types(row_type: Number) -> SparseRows[Type]:
    return SparseRows(values=Pointer(row_type), indices=Pointer(I32), starts=Pointer(I64))


def batch_parameters(source: RowSource[Type], request: Request[Type]) -> dict[str, Type]:
    """The parameters of a batch entry, for `Builder.function`."""
    return source._asdict() | request._asdict()


def request[T](*, n_rows: T, answer: T | None, offsets: T, out: T, scratch: T) -> Request[T]:
    """The last arguments of a batch entry. One that explains has only one thing to give, so its `answer` is None."""
    if answer is None:
        return Explanation(n_rows, out, scratch)
    return Prediction(n_rows, answer, offsets, out, scratch)


def public_output_type(forest: Forest) -> Number:
    """An exported file has one, for margins and scores alike."""
    return F64 if forest.combination else number_of(forest.margin_type)


def public_row_parameters(forest: Forest, input: Number, output: Number | None) -> dict[str, Type]:
    """Those of `predict_raw` and `predict`, or with no `output`, of `classify`."""
    out = {"out": Pointer(output, writable=True)} if output else {}
    return {"row": Pointer(input), **_public_hashes(forest), **out}


def public_batch_parameters(forest: Forest, input: Number, output: Number) -> dict[str, Type]:
    """Those of `predict_raw_batch`, `predict_batch` and `explain_batch`. Here `scratch` need not be aligned."""
    out = Pointer(output, writable=True)
    return {"rows": Pointer(input), **_public_hashes(forest), "n_rows": SIZE, "out": out, "scratch": BUFFER}


def argument_picker(entry: Function) -> Callable[[Mapping[str, Any]], tuple[Any, ...]]:
    """Gives the arguments that an entry takes, in its order, from a dictionary by name that may hold others too.

    That is quicker than making the named tuples, which counts in a call of a few microseconds.
    """
    assert len(entry.parameters) > 1  # or `itemgetter` would give no tuple
    return itemgetter(*(parameter.name for parameter in entry.parameters))


def public_arguments(entry: Function, **arguments: Operand) -> tuple[Operand, ...]:
    """The arguments of a public entry, in its order. `hashes` is dropped if it has no such parameter."""
    return argument_picker(entry)(arguments)


def _public_hashes(forest: Forest) -> dict[str, Type]:
    """Few models hash a column, so the others spare their callers this parameter."""
    return {"hashes": HASHES} if forest.columns.hashed else {}
