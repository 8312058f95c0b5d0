"""Adds linear leaves, for all rows at once.

A leaf table makes one pass over the block for each feature that any of its leaves reads. Each row looks up its leaf's
coefficient, which is NaN where that leaf has no such term. Passes go by rising feature; a leaf whose terms do not rise
continues in a further round of passes, so that its sum keeps its order.
"""

from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, LinearLeaves, Ragged
from treecomp.ir.arrays import starts_of
from treecomp.kernel.types import F64
from treecomp.kernel.values import Constant, Value, is_nan, select
from treecomp.lowering.arrays import distinct
from treecomp.lowering.blocks import BLOCK_ROWS, STRIDE
from treecomp.lowering.idioms import add_to, loop_over_list
from treecomp.lowering.strategies.sliced.sums import LeafLookup, Sums, by_leaf_index
from treecomp.lowering.strategies.sliced.tables import NO_LEAF


@dataclass(frozen=True, eq=False)
class Passes:
    features: Ragged  # per leaf table: the feature of each of its passes
    coefficients: Array  # (passes, leaf indices)


def plan_passes(linear: LinearLeaves, leaves: Array) -> Passes:
    """`leaves` has a row of nodes for each leaf table."""
    table, index = np.nonzero(leaves != NO_LEAF)
    linear = linear.take(leaves[table, index])
    # Per term:
    feature = linear.features.values
    leaf = linear.features.owners
    falls_so_far = starts_of(np.diff(feature) <= 0)[: len(feature)]
    round_ = falls_so_far - falls_so_far[linear.features.starts[leaf]]

    passes, pass_of_term = distinct(table=table[leaf], round=round_, feature=feature)
    coefficients = np.full((len(passes.table), leaves.shape[1]), np.nan)
    coefficients[pass_of_term, index[leaf]] = linear.coefficients.values
    return Passes(Ragged.grouped(passes.feature, passes.table, len(leaves)), coefficients)


class LinearSums(Sums):
    def _write(
        self, bits: int, count: int, number: Value, indices: Value, n_rows: Value, margins: Value, x: Value
    ) -> None:
        k = self._k
        leaves = self._leaves(bits)
        vector = k.target.vector(F64)
        nodes = self._forest.trees.nodes
        assert nodes.linear
        passes = plan_passes(nodes.linear, leaves)
        pass_starts = k.indices("pass_starts", passes.features.starts)
        pass_offsets = k.indices("pass_offsets", passes.features.values * STRIDE)
        intercepts = LeafLookup(k, "intercept_tables", by_leaf_index(nodes.linear.intercept, leaves))
        fallbacks = LeafLookup(k, "leaf_tables", by_leaf_index(nodes.value[:, 0], leaves))
        coefficients = LeafLookup(k, "coefficient_tables", passes.coefficients)

        totals = k.array("totals", vector, BLOCK_ROWS // vector.lanes)
        missing_flags = k.array("missing_flags", vector, BLOCK_ROWS // vector.lanes)  # NaN once a row's leaf reads one
        for row, intercept in intercepts.loop(number, indices, n_rows):
            k.store(totals + row, intercept)
            k.store(missing_flags + row, Constant(vector, 0.0))

        for term in loop_over_list(k, "term", pass_starts, number):
            column = k.let("column", x + pass_offsets.index(term))
            for row, looked_up in coefficients.loop(term, indices, n_rows):
                coefficient = k.let("coefficient", looked_up)
                value = k.let("value", (column + row).load(vector))
                total = k.let("total", (totals + row).load(vector))
                flag = k.let("flag", (missing_flags + row).load(vector))
                has_no_term = is_nan(coefficient)
                k.store(totals + row, select(has_no_term, total, total + coefficient * value))
                k.store(missing_flags + row, select(has_no_term, flag, select(is_nan(value), value, flag)))

        for row, fallback in fallbacks.loop(number, indices, n_rows):
            read_missing = is_nan((missing_flags + row).load(vector))
            add_to(k, margins + row, select(read_missing, fallback, (totals + row).load(vector)))
