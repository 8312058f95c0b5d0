"""An exported kernel that is tuned for batches, with code for several CPUs behind one set of public entries."""

from collections.abc import Sequence
from dataclasses import replace

from treecomp.choices import StrategyName
from treecomp.errors import InputError
from treecomp.ir import Forest
from treecomp.kernel.builder import CACHE_LINE, Builder
from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.target import SCALAR, Target
from treecomp.kernel.types import U8, Number
from treecomp.kernel.values import Value
from treecomp.lowering import abi, outputs
from treecomp.lowering.batch import Batch, Summer
from treecomp.lowering.entries import MarginWriter, PublicEntries, dispatch_on_cpu
from treecomp.lowering.inputs.readers import DenseReader
from treecomp.lowering.shap import Explainer, Game
from treecomp.lowering.strategies.lanes import Lanes
from treecomp.lowering.strategies.walk import Walk, plan_walks
from treecomp.passes import simplify


def lower_exported(
    forest: Forest, strategy: StrategyName, targets: Sequence[Target], row_type: Number, explains: bool
) -> Kernel:
    """Strategies that need vectors get code for each of `targets`, which has the best first."""
    if strategy in ("branches", "walk"):
        targets = [SCALAR]
    k = Builder(SCALAR)  # for what comes before the choice of a target, and for single rows
    explaining_entries = _define_explaining_entries(k, forest, targets, row_type) if explains else []
    ensembles = list(map(simplify, forest.ensembles))
    output_type = abi.public_output_type(forest)

    batch_entries = []
    # For each ensemble: functions that add its trees to one row's margins, on the CPUs that can run them.
    row_functions: list[list[Function]] = [[] for _ in ensembles]
    for target in targets:
        with k.alternative(target):
            summers = [Summer(k, ensemble, DenseReader(k, ensemble), strategy) for ensemble in ensembles]
            batch_entries.append(Batch(k, forest, summers, output_type).define_entry(row_type))
            for summer, functions in zip(summers, row_functions, strict=True):
                if isinstance(summer.strategies.by_row, Lanes):
                    keyed = summer.reader.keyed
                    functions.append(
                        summer.strategies.by_row.define_add_one_row(keyed.precision if keyed else row_type)
                    )

    has_vectors = targets != [SCALAR]
    writers = [_row_writer(k, *pair, has_vectors) for pair in zip(summers, row_functions, strict=True)]
    entries = PublicEntries(k, forest, row_type, output_type)
    entries.define_for_rows(writers)
    entries.define_for_batches(batch_entries)
    if explains:
        entries.define_for_explaining(explaining_entries)
    k.reserve(U8, CACHE_LINE)  # room to align the scratch area
    return replace(k.kernel(*entries.functions), target=targets[0])


def _row_writer(
    k: Builder, summer: Summer[DenseReader], vector_functions: list[Function], has_vectors: bool
) -> MarginWriter:
    ensemble = summer.ensemble
    reader = summer.reader
    scalar_strategy = (
        Walk(k, reader.core, plan_walks(reader.core.trees), most_rows=1) if has_vectors else summer.strategies.by_row
    )

    def write_margins(row: Value, hashes: Value, out: Value) -> None:
        sums = outputs.room_for_sums(k, ensemble, out)
        if reader.keyed:
            row = reader.keyed.stage_row(row, hashes)
        for output in k.loop("output", reader.core.n_outputs):
            k.store(sums + output, summer.base[output])
        dispatch_on_cpu(
            k,
            vector_functions,
            run=lambda function: k.run(function, row, sums),
            fall_back=lambda: scalar_strategy.add_row(row, sums),
        )
        outputs.aggregate(ensemble, outputs.Scores(k, sums, stride=1, count=ensemble.n_outputs, type=sums.element))
        if sums is not out:
            k.store(out, sums[0])

    return write_margins


def _define_explaining_entries(k: Builder, forest: Forest, targets: Sequence[Target], row: Number) -> list[Function]:
    """The last one runs on any CPU."""
    ensemble, *others = forest.ensembles
    if others:
        raise InputError(
            "exported code cannot explain ensembles of different kinds together; export it without explain"
        )
    game = Game.of(ensemble)
    if targets[-1].cpu_features:
        targets = [*targets, SCALAR]
    entries = []
    for target in targets:
        with k.alternative(target):
            explainer = Explainer(k, game, DenseReader(k, game.forest), abi.public_output_type(forest))
            entries.append(explainer.define_entry(row))
    return entries
