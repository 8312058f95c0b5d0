"""Reading features from a user's row: the forest's input rules, for scalars and vectors alike."""

import functools

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.ir.arrays import places
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function, Table
from treecomp.kernel.types import INDEX, Number, Pointer, number_of
from treecomp.kernel.values import Operand, Value, select
from treecomp.lowering.arrays import round_down


def compared_type(forest: Ensemble, row_type: Number) -> Number:
    """Float32 rows are compared as they are, twice as many at a time, unless linear leaves need them wider."""
    precision = number_of(forest.rules.precision)
    if forest.trees.nodes.linear or precision.bits < row_type.bits:
        return precision
    return row_type


def wider(a: Number, b: Number) -> Number:
    return a if a.bits >= b.bits else b


class FeatureReader:
    def __init__(self, k: Builder, forest: Ensemble) -> None:
        self._k = k
        self._forest = forest
        self.precision = number_of(forest.rules.precision)
        self._columns = k.indices("feature_columns", forest.features.column)
        self._replaces = not np.isnan(forest.features.replaced_from).all()
        self._read_row_function = functools.cache(self._define_read_row)
        self._replaced_ranges = functools.cache(self._replaced_range_tables)

    def read_row(self, row: Value, column_stride: Operand, x: Value) -> None:
        """Write all of one row's features to `x`, which is of the forest's precision or of `compared_type`."""
        self._k.run(self._read_row_function(row.element, x.element), row, column_stride, x)

    def apply_rules(self, x: Value, feature: Value) -> Value:
        """A feature's value from its column's, which is in the forest's precision or a narrower one."""
        k = self._k
        type = x.number.element
        x = k.let("value", x)
        if self._forest.rules.zero_up_to:
            tiny = float(round_down(np.array(self._forest.rules.zero_up_to), type))
            x = k.let("value", _replace_between(x, -tiny, tiny, 0.0))
        if self._replaces:
            low, high, replacement = (table[feature] for table in self._replaced_ranges(type))
            x = k.let("value", _replace_between(x, low, high, replacement))
        return x

    def _replaced_range_tables(self, type: Number) -> tuple[Table, Table, Table]:
        """Each end is rounded inward."""
        features = self._forest.features
        replaced_from = self._k.table("replaced_from", -round_down(-features.replaced_from, type))
        replaced_to = self._k.table("replaced_to", round_down(features.replaced_to, type))
        return replaced_from, replaced_to, self._k.table("replacement", features.replacement.astype(type.dtype))

    def _define_read_row(self, row_type: Number, x_type: Number) -> Function:
        k = self._k
        columns = self._forest.features.column
        lanes = k.target.vector(wider(row_type, x_type)).lanes
        starts = _vector_starts(columns, lanes, self._forest.columns.count)
        n_vectors = len(starts) - 1
        n_read_by_vectors = int(starts[-1])

        def read_by_vectors(row: Value, x: Value) -> None:
            first_features = k.indices("first_features", starts[:-1])
            first_columns = k.indices("first_columns", columns[starts[:-1]])
            for vector in k.loop("vector", n_vectors):
                first = k.let("first", first_features.index(vector))
                values = (row + first_columns.index(vector)).load(row_type.times(lanes))
                k.store(x + first, self.apply_rules(values.to(x_type), first))

        @k.function(row=Pointer(row_type), column_stride=INDEX, x=Pointer(x_type, writable=True))
        def read_row(row: Value, column_stride: Value, x: Value) -> None:
            """Picks the features that the trees use, and reads them as the source library does."""
            first_unread: Operand = 0
            if n_read_by_vectors > n_vectors and not self._replaces:
                first_unread = k.variable("done", 0)
                with k.when(column_stride.equals(1)):
                    read_by_vectors(row, x)
                    k.assign(first_unread, n_read_by_vectors)
            for feature in k.loop("feature", len(columns), start=first_unread):
                value = row[self._columns.index(feature) * column_stride].to(x_type)
                k.store(x + feature, self.apply_rules(value, feature))

        return read_row


def _vector_starts(columns: Array, lanes: int, n_columns: int) -> Array:
    """The first feature of each vector that reads neighbouring columns, and then the first that is left to read.

    A vector's last lanes may hold other columns, which the next then overwrites. None reaches past either row's end.
    """
    starts_run = np.diff(columns, prepend=-2) != 1
    run_lengths = np.diff(np.flatnonzero(starts_run), append=len(columns))
    starts = np.flatnonzero(places(run_lengths) % lanes == 0)
    fits = (starts + lanes <= len(columns)) & (columns[starts] + lanes <= n_columns)
    return np.append(starts, len(columns))[: np.logical_and.accumulate(fits).sum() + 1]


def _replace_between(x: Value, low: Operand, high: Operand, replacement: Operand) -> Value:
    return select(x <= high, select(x >= low, replacement, x), x)
