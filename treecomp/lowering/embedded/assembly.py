"""Puts an embedded kernel together."""

from dataclasses import dataclass

import numpy as np

from treecomp.errors import InputError, ModelError
from treecomp.ir import Ensemble, Forest
from treecomp.ir.answers import Answer
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Kernel
from treecomp.kernel.target import SCALAR
from treecomp.kernel.types import F64, Pointer, number_of
from treecomp.kernel.values import Null, Value, select
from treecomp.lowering import abi, outputs
from treecomp.lowering.embedded.bins import Bins
from treecomp.lowering.embedded.fixed_outputs import deciding_on_margins, fixed_transform
from treecomp.lowering.embedded.keys import Keys
from treecomp.lowering.embedded.options import Options
from treecomp.lowering.embedded.packed import PackedTrees
from treecomp.lowering.embedded.packer import Packer
from treecomp.lowering.embedded.precision import margin_range, numbers_for
from treecomp.lowering.embedded.self_test import define_self_test, plan_cases
from treecomp.lowering.embedded.unrolled import UnrolledTrees
from treecomp.lowering.entries import PublicEntries
from treecomp.lowering.inputs.features import FeatureReader
from treecomp.passes import simplify


@dataclass(frozen=True)
class Embedded:
    kernel: Kernel
    output_type: np.dtype[np.generic]
    bound: float  # on any margin's distance from the source library's
    margin_unit: float | None  # in fixed point
    score_unit: float | None  # in fixed point, unless integers cannot do the transform, and there is no `predict`


def lower_embedded(forest: Forest, options: Options) -> Embedded:
    """Preprocessing must have been absorbed."""
    if forest.combination and options.precision != "exact":
        raise InputError(
            f"the error of {options.precision} has no bound after the steps that follow this model's trees; "
            "use the precision exact"
        )
    k = Builder(SCALAR)
    parts = [_Part(k, simplify(ensemble), options) for ensemble in forest.ensembles]
    numbers = parts[0].numbers
    keys = parts[0].keys
    output_type = abi.public_output_type(forest) if forest.combination else number_of(numbers.base.dtype)
    entries = PublicEntries(k, forest, keys.input_type, output_type, widest=output_type)

    score_unit = None
    if numbers.unit:
        output = forest.output
        transform = fixed_transform(output, numbers.unit, margin_range(numbers))
        deciding = deciding_on_margins(output, numbers.unit) if output.decision else output
        entries.define_for_ensemble(parts[0].write_margins, transform.write if transform else None, deciding)
        score_unit = transform.unit if transform else None
    else:
        entries.define_for_rows([part.write_margins for part in parts])
    if options.batches:
        entries.define_for_batches([])
    functions = list(entries.functions)
    if options.self_test:
        cases = plan_cases(forest, numbers, keys, output_type)
        functions.append(define_self_test(k, forest, cases, entries.row_entries[Answer.MARGINS]))
    return Embedded(k.kernel(*functions), output_type.dtype, numbers.bound, numbers.unit, score_unit)


class _Part:
    """One ensemble's tables and code."""

    def __init__(self, k: Builder, ensemble: Ensemble, options: Options) -> None:
        self._k = k
        self._ensemble = ensemble
        self.keys = Keys(np.dtype(options.input), ensemble.rules, options.missing)
        self.numbers = numbers_for(ensemble, options.precision)
        packer = Packer(k, packs=options.optimize == "size")
        self._bins = Bins(packer, ensemble, self.keys)
        trees_kind = PackedTrees if packer.packs else UnrolledTrees
        self._trees = trees_kind(packer, self.numbers, self._bins)
        self._base_of = packer.numbers("base", self.numbers.base)

    def write_margins(self, row: Value, hashes: Value, out: Value) -> None:
        k = self._k
        ensemble = self._ensemble
        bins = self._bins
        sums = outputs.room_for_sums(k, ensemble, out)
        x = _read_linear_features(k, ensemble, self.keys, row)
        row_bins = k.array("bins", bins.type, bins.n_slots) if bins.n_slots else Null(Pointer(bins.type))
        bins.write(row, hashes, row_bins)
        for j in k.loop("output", len(self.numbers.base)):
            k.store(sums + j, self._base_of(j))
        self._trees.add_to_sums(row_bins, x, sums)
        if not self.numbers.unit:  # fixed-point leaves already have the scale and the bias in them
            scores = outputs.Scores(k, sums, stride=1, count=ensemble.n_outputs, type=sums.element)
            outputs.aggregate(self.numbers.forest, scores)
        if sums is not out:
            k.store(out, sums[0])


def _read_linear_features(k: Builder, forest: Ensemble, keys: Keys, row: Value) -> Value:
    """The features as float64, if any leaf reads them."""
    if not forest.trees.nodes.linear:
        return Null(Pointer(keys.input_type))
    if forest.keyed:
        raise ModelError("a header cannot have linear leaves beside looked-up features; export the model as .c")
    reader = FeatureReader(k, forest)
    columns = k.indices("leaf_columns", forest.features.column)
    x = k.array("x", F64, len(forest.features))
    for feature in k.loop("feature", len(forest.features)):
        given = k.let("given", row[columns.index(feature)])
        as_float = given if keys.are_floats else given.to(number_of(forest.rules.other_types_as))
        value = as_float.to(F64)
        if keys.missing is not None:
            value = select(given.equals(keys.missing), np.nan, value)
        k.store(x + feature, reader.apply_rules(value, feature))
    return x
