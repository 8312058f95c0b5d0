"""The kernel of a wheel or a WebAssembly module: the batch entries of `batch.py`, each for several CPUs."""

from collections.abc import Sequence
from dataclasses import replace

from treecomp.choices import StrategyName
from treecomp.ir import Forest
from treecomp.kernel.builder import Builder
from treecomp.kernel.cityhash import define_hash
from treecomp.kernel.program import Function, Kernel
from treecomp.kernel.target import SCALAR, Target
from treecomp.kernel.types import Number
from treecomp.kernel.values import Value
from treecomp.lowering.batch import Batch, Summer
from treecomp.lowering.entries import dispatch_on_cpu
from treecomp.lowering.inputs.readers import DenseReader
from treecomp.passes import simplify


def lower_portable(
    forests: Sequence[Forest], strategy: StrategyName, targets: Sequence[Target], row_types: Sequence[Number]
) -> Kernel:
    """The entries are one for each of `row_types`, for each forest in turn; and then `hash`, if a column is hashed.

    The forests are one model's, for several forms of rows. The last of `targets` must run on any CPU of its kind.
    """
    if strategy == "branches":
        targets = [SCALAR]
    k = Builder(SCALAR)
    entries = []
    for forest in forests:
        ensembles = list(map(simplify, forest.ensembles))
        alternatives: dict[Number, list[Function]] = {row_type: [] for row_type in row_types}
        for target in targets:
            with k.alternative(target):
                batch = Batch(k, forest, [Summer(k, each, DenseReader(k, each), strategy) for each in ensembles])
                for row_type, functions in alternatives.items():
                    functions.append(batch.define_entry(row_type))
        entries += [_define_dispatcher(k, functions) for functions in alternatives.values()]
    if forests[0].columns.hashed:
        entries.append(define_hash(k))
    return replace(k.kernel(*entries, worth_optimizing=strategy != "branches"), target=targets[0])


def _define_dispatcher(k: Builder, alternatives: Sequence[Function]) -> Function:
    *preferred, last = alternatives

    @k.function(returns=None, **{parameter.name: parameter.type for parameter in last.parameters})
    def answer_batch(**arguments: Value) -> None:
        def run(function: Function) -> None:
            k.run(function, *arguments.values())

        dispatch_on_cpu(k, preferred, run, fall_back=lambda: run(last))

    return answer_batch
