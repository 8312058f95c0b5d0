"""The loop over a batch, which is the body of every predicting entry.

In outline:

    for each block of up to 512 rows:
        for each ensemble:
            lay out the block's rows            # a reader from `inputs/`
            margins = base
            margins += each tree's leaf         # one of `strategies/`
        write the answer that was asked for     # `outputs/`
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from treecomp.choices import StrategyName
from treecomp.ir import Ensemble, Forest
from treecomp.ir.arrays import starts_of
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.target import SCALAR, Target
from treecomp.kernel.types import INDEX, Number, Pointer, number_of
from treecomp.kernel.values import Address, Value, coerce
from treecomp.lowering import abi, outputs
from treecomp.lowering.blocks import STRIDE, Block, each_block
from treecomp.lowering.inputs.readers import Reader, reader_for
from treecomp.lowering.outputs.finishing import BlockMargins, define_finish
from treecomp.lowering.strategies.assembly import Strategies
from treecomp.lowering.strategies.planner import choose
from treecomp.passes import simplify


def lower(forest: Forest, strategy: StrategyName, target: Target, *, sparse: bool = False) -> Kernel:
    """A kernel with a predicting batch entry for each of `abi.ROW_TYPES`. Preprocessing must have been absorbed."""
    is_unrolled = strategy == "branches"
    k = Builder(SCALAR if is_unrolled else target)
    ensembles = list(map(simplify, forest.ensembles))
    batch = Batch(k, forest, [Summer(k, each, reader_for(k, each, sparse), strategy) for each in ensembles])
    entries = [batch.define_entry(row_type) for row_type in abi.ROW_TYPES]
    return k.kernel(*entries, worth_optimizing=not is_unrolled)


class Offsets(NamedTuple):
    """Those that a caller gave for one ensemble's margins."""

    are_given: Value
    first: Value
    per_row: int


def _without_bias(ensemble: Ensemble) -> Ensemble:
    return replace(ensemble, aggregation=replace(ensemble.aggregation, bias=None))


class Summer[R: Reader]:
    """Works out one ensemble's margins for a block."""

    def __init__(self, k: Builder, ensemble: Ensemble, reader: R, strategy: StrategyName) -> None:
        self._k = k
        self.ensemble = ensemble
        self.reader = reader
        self.strategies = Strategies(k, reader.core, choose(reader.core, strategy, k.target))
        self.base = k.table("base", reader.core.base)
        self._type = number_of(ensemble.base.dtype)
        region = k.reserve(self._type, outputs.numbers_per_row(ensemble) * STRIDE)
        self.margins = BlockMargins(region, ensemble.n_outputs)
        self._start = self._define_start()
        self._aggregate = self._define_aggregate(ensemble)

    def write_margins(self, source: Mapping[str, Value], block: Block, offsets: Offsets, scratch: Value) -> None:
        k = self._k
        done, count = block
        aggregation = self.ensemble.aggregation
        replaces_base = aggregation.offset_replaces_start and aggregation.bias is None
        margins = k.let("margins", self.margins.region.within(scratch))
        with self.reader.block(source, done, count, scratch) as rows:
            k.run(self._start, margins, count)
            if replaces_base:
                with k.when(offsets.are_given):
                    self._for_offsets(offsets, block, margins, lambda _, offset: offset)
            self.strategies.add_block(rows, margins, scratch)
        if aggregation.offset_replaces_start and not replaces_base:
            with k.when(offsets.are_given):
                k.run(self._define_aggregate(_without_bias(self.ensemble)), margins, count)
            with k.otherwise():
                k.run(self._aggregate, margins, count)
        elif self._aggregate.body:
            k.run(self._aggregate, margins, count)
        if not replaces_base:
            with k.when(offsets.are_given):
                self._for_offsets(offsets, block, margins, lambda margin, offset: margin + offset)

    def _for_offsets(
        self, offsets: Offsets, block: Block, margins: Value, combined: Callable[[Value, Value], Value]
    ) -> None:
        k = self._k
        for row in k.loop("row", block.n_rows):
            of_row = offsets.first + (block.done + row) * offsets.per_row
            for output in k.loop("output", self.ensemble.n_outputs):
                margin = margins + (output * STRIDE + row)
                k.store(margin, combined(margin[0], of_row[output].to(self._type)))

    def _define_start(self) -> Function:
        k = self._k
        vector = k.target.vector(self._type)

        @k.function(margins=Pointer(self._type, writable=True), n_rows=INDEX)
        def start_margins(margins: Value, n_rows: Value) -> None:
            for output in k.loop("output", self.reader.core.n_outputs):
                for row in k.loop("row", n_rows, step=vector.lanes):
                    k.store(margins + (output * STRIDE + row), coerce(self.base[output], vector))

        return start_margins

    def _define_aggregate(self, ensemble: Ensemble) -> Function:
        k = self._k
        vector = k.target.vector(self._type)

        @k.function(margins=Pointer(self._type, writable=True), n_rows=INDEX)
        def aggregate(margins: Value, n_rows: Value) -> None:
            for row in k.loop("row", n_rows, step=vector.lanes):
                sums = outputs.Scores(k, margins + row, stride=STRIDE, count=self.ensemble.n_outputs, type=vector)
                outputs.aggregate(ensemble, sums)

        return aggregate


class Batch[R: Reader]:
    """The tables and functions that the entries for all types of row share.

    With `float_type`, all answers but class numbers are written in that, and not in the types of `abi.answer_type`.
    """

    def __init__(self, k: Builder, forest: Forest, summers: list[Summer[R]], float_type: Number | None = None) -> None:
        self._k = k
        self._summers = summers
        self._finish = define_finish(k, forest, [summer.margins for summer in summers], float_type)

    def define_entry(self, row_type: Number) -> Function:
        k = self._k
        parameters = abi.batch_parameters(self._summers[0].reader.source_types(row_type), abi.PREDICTION_TYPES)

        @k.function(f"run_{row_type}", **parameters, returns=None)
        def run(n_rows: Value, answer: Value, offsets: Value, out: Value, scratch: Value, **source: Value) -> None:
            """Writes each row's answer to `out`, row after row."""
            for summer in self._summers:
                summer.reader.prepare(source, n_rows, scratch)
            are_given = k.let("has_offsets", Address(INDEX, offsets).differs(0))
            firsts = starts_of([summer.ensemble.n_outputs for summer in self._summers]).tolist()
            for block in each_block(k, n_rows):
                for summer, first in zip(self._summers, firsts, strict=False):
                    summer.write_margins(source, block, Offsets(are_given, offsets + first, firsts[-1]), scratch)
                k.run(self._finish, scratch, block.n_rows, answer, out, block.done)

        return run
