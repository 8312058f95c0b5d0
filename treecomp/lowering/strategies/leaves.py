"""Adding leaves to one row's margins, for the strategies that take a row at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from treecomp.ir import Array, Ensemble, LinearLeaves, Trees
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BOOL, F64, INDEX, Pointer, number_of
from treecomp.kernel.values import Operand, Value, is_nan, select
from treecomp.lowering.arrays import ceil_div, distinct_rows, round_up
from treecomp.lowering.idioms import loop_over_list

_CACHED_BYTES = 2**19  # a smaller table of leaves stays in the cache, so there is no gain in shrinking it
_MOST_SHARED_ENTRIES = 2**16  # more would widen the nodes
_SUMS_AT_ONCE = 4  # vectors of them


@dataclass(frozen=True, eq=False)
class LeafEntries:
    """A leaf's *entry* is the number by which a strategy names it when it is added."""

    of_leaf: Array  # in the order of `Trees.leaves`
    values: Array  # (entries, outputs of a tree)
    is_value: bool = False  # whether an entry is the bits of the leaf's value, so that `values` is not read


def plan_entries(trees: Trees, shares: bool, entry_bits: int) -> LeafEntries:
    """By default, an entry is the leaf's number.

    A value that fits in `entry_bits` serves as its entry, which saves a look-up. With `shares`, equal leaves may have
    one entry, as the pure leaves of a random forest then do.
    """
    values = trees.nodes.value[trees.leaves]
    is_constant = not trees.nodes.linear
    if is_constant and trees.leaf_width == 1 and 8 * values.itemsize <= entry_bits:
        return LeafEntries(values.view(f"u{values.itemsize}").ravel(), values, is_value=True)
    if is_constant and shares and values.nbytes > _CACHED_BYTES:
        distinct_values, entries = distinct_rows(values)
        if len(distinct_values) <= _MOST_SHARED_ENTRIES:
            return LeafEntries(entries, distinct_values)
    return LeafEntries(np.arange(len(values)), values)


def order_of_addition(trees: Trees) -> Array:
    """The trees, grouped by output. Each output's trees keep their order, which is all that the bits depend on."""
    if trees.leaf_width > 1:  # their outputs may overlap
        return np.arange(len(trees))
    return np.argsort(trees.first_output, kind="stable")


class LeafAdder:
    def __init__(self, k: Builder, forest: Ensemble, *, shares: bool = False, entry_bits: int = 0) -> None:
        trees = forest.trees
        entries = plan_entries(trees, shares, entry_bits)
        self.entries = entries.of_leaf
        self.order = order_of_addition(trees)
        self._k = k
        self._width = trees.leaf_width
        element = number_of(forest.base.dtype)
        self._vector = k.target.vector(element) if self._width > 1 else element
        n_vectors = ceil_div(self._width, self._vector.lanes)
        self._n_sums = ceil_div(n_vectors, ceil_div(n_vectors, _SUMS_AT_ONCE))
        self._n_padded = round_up(n_vectors, self._n_sums) * self._vector.lanes  # outputs that are summed
        self._outputs_in_order = trees.first_output[self.order]
        self._entry_is_value = entries.is_value
        self._values = k.table("leaf_values", np.pad(entries.values.ravel(), (0, self._n_padded - self._width)))
        linear = trees.nodes.linear
        self._linear_leaf = self._define_linear_leaf(linear.take(trees.leaves)) if linear else None

    def add(self, entry: Value, x: Value, margins: Value, stride: Operand) -> None:
        """Add one leaf to `margins[0]`, `margins[stride]` and so on. Linear leaves read features from `x`."""
        k = self._k
        entry = k.let("leaf", entry)
        for output in k.loop("output", self._width):
            margin = k.let("margin", margins + output * stride) if self._width > 1 else margins
            k.store(margin, margin[0] + self._value(entry, output, x))

    def add_in_order(
        self,
        entry_at: Callable[[Value], Value],
        x: Value,
        margins: Value,
        stride: Value,
        chunk: Value | None = None,
        chunk_trees: int = 0,
    ) -> None:
        """Add every tree, or one chunk of them. `entry_at` takes a tree's position in `order`.

        The trees come in runs that add to the same outputs, and a run's sums stay in registers.
        """
        k = self._k
        outputs = self._outputs_in_order
        n_trees = len(outputs)
        changes_output = np.diff(outputs, prepend=-1) != 0
        chunk_trees = chunk_trees or max(1, n_trees)
        starts_chunk = np.arange(n_trees) % chunk_trees == 0
        starts = np.flatnonzero(changes_output | starts_chunk)
        run_starts = k.indices("run_starts", np.append(starts, n_trees))
        run_outputs = k.indices("run_outputs", outputs[starts])
        if chunk is None:
            runs = k.loop("run", len(starts))
        else:
            chunk_starts = np.arange(0, n_trees + chunk_trees, chunk_trees)
            runs = loop_over_list(k, "run", k.indices("chunk_runs", np.searchsorted(starts, chunk_starts)), chunk)

        for run in runs:
            first_margin = k.let("first_margin", margins + run_outputs.index(run) * stride)

            def entries(run: Value = run) -> Iterator[Value]:
                for position in loop_over_list(k, "position", run_starts, run):
                    yield k.let("leaf", entry_at(position))

            if self._width > 1:
                self._add_vectors(entries, first_margin, stride)
            else:
                total = k.variable("total", first_margin[0])
                for entry in entries():
                    k.assign(total, total + self._value(entry, 0, x))
                k.store(first_margin, total)

    def _add_vectors(self, entries: Callable[[], Iterator[Value]], first_margin: Value, stride: Value) -> None:
        """`entries` is a loop in the kernel. It runs once for as many outputs as registers hold."""
        k = self._k
        vector = self._vector
        sums = k.array("sums", vector, self._n_padded // vector.lanes)
        for output in k.loop("output", self._n_padded, start=self._width):
            k.store(sums + output, 0.0)
        for output in k.loop("output", self._width):
            k.store(sums + output, first_margin[output * stride])
        offsets = range(0, self._n_sums * vector.lanes, vector.lanes)
        for first in k.loop("first", self._n_padded, step=offsets.stop):
            totals = {offset: k.variable("total", (sums + (first + offset)).load(vector)) for offset in offsets}
            for entry in entries():
                values = k.let("values", self._values + (entry * self._width + first))
                for offset, total in totals.items():
                    k.assign(total, total + (values + offset).load(vector))
            for offset, total in totals.items():
                k.store(sums + (first + offset), total)
        for output in k.loop("output", self._width):
            k.store(first_margin + output * stride, sums[output])

    def _value(self, entry: Value, output: Operand, x: Value) -> Value:
        if self._entry_is_value:
            type = self._values.element
            return entry.to(type.unsigned).view(type)
        if self._linear_leaf:
            return self._k.call(self._linear_leaf, entry, x)
        return self._values[entry * self._width + output]

    def _define_linear_leaf(self, linear: LinearLeaves) -> Function:
        k = self._k
        intercepts = k.table("leaf_intercepts", linear.intercept)
        term_starts = k.indices("term_starts", linear.features.starts)
        features = k.indices("term_features", linear.features.values)
        coefficients = k.table("term_coefficients", linear.coefficients.values.astype(np.float64))

        @k.function(leaf=INDEX, x=Pointer(F64), returns=F64)
        def linear_leaf(leaf: Value, x: Value) -> None:
            total = k.variable("total", intercepts[leaf])
            any_missing = k.variable("any_missing", 0, BOOL)
            for term in loop_over_list(k, "term", term_starts, leaf):
                value = k.let("value", x[features.index(term)])
                k.assign(total, total + coefficients[term] * value)
                k.assign(any_missing, any_missing | is_nan(value))
            k.give(select(any_missing, self._values[leaf], total))

        return linear_leaf
