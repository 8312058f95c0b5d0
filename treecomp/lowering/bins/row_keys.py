"""Stands in for `RowBins` where there are no category sets, and so no need to search.

Keys, which `ir/ordering.py` defines, rise with the floats, so they serve as bins. A row has a slot for each feature's
key, where a missing value takes a stand-in that every split sends the right way. If some feature has no such key, there
are two slots for each: first with missing values lowest, and then with them highest. A last slot is always 0.
"""

import functools

import numpy as np

from treecomp.ir import Array, Ensemble
from treecomp.ir.ordering import Ordering
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import INDEX, U32, Number, Pointer
from treecomp.kernel.values import Operand, Value, is_nan, select
from treecomp.lowering.arrays import round_down


def keys_of(k: Builder, x: Value, if_missing: Operand) -> Value:
    """Of a float or a vector of them. Both zeros have the key of 0.0."""
    type = x.number
    value = k.let("value", x + 0.0)
    bits = k.let("bits", value.view(type.unsigned))
    ones_if_negative = bits.to(Number("i", type.bits)) >> (type.bits - 1)
    flips = ones_if_negative.to(type.unsigned.element) | 1 << (type.bits - 1)
    return select(is_nan(value), if_missing, bits ^ flips)


class RowKeys:
    """Keys are as wide as the features that they are made from. It reads and writes up to a vector past the rows."""

    def __init__(self, k: Builder, forest: Ensemble) -> None:
        trees = forest.trees
        self._k = k
        self._trees = trees
        self._n_features = len(forest.features)
        self._find_function = functools.cache(self._define_find)
        self.tests = functools.cache(self._tests)

        goes_right = np.flatnonzero(trees.is_split & trees.nodes.missing_right)
        stand_ins = self._stand_ins(U32)[trees.nodes.feature[goes_right]]  # what holds for these holds for wider ones
        self._has_stand_ins = bool(np.all(stand_ins > self.tests(U32)[goes_right]))
        self.slot_of_node = trees.nodes.feature
        if not self._has_stand_ins:
            self.slot_of_node = trees.nodes.feature + trees.nodes.missing_right * self._n_features
        self.n_slots = self._n_features * (1 if self._has_stand_ins else 2) + 1

    def find(self, x: Value, keys: Value, n_rows: Operand = 1, rows_at_once: int = 1) -> None:
        """Turn rows of features into rows of keys. Vectors run along a row here, so `rows_at_once` is ignored."""
        self._k.run(self._find_function(x.element), x, keys, n_rows)

    def _tests(self, type: Number) -> Array:
        """Per node: a row goes right if its key is above this."""
        floats = Number("f", type.bits)
        return Ordering(floats.dtype).of(round_down(self._trees.nodes.threshold, floats) + 0)  # -0.0 becomes 0.0

    def _stand_ins(self, type: Number) -> Array:
        """Per feature: the highest key that goes left wherever missing values do."""
        nodes = self._trees.nodes
        goes_left = np.flatnonzero(self._trees.is_split & ~nodes.missing_right)
        stand_ins = np.full(self._n_features + self._k.target.vector(type).lanes, 2**type.bits - 1, type.dtype)
        np.minimum.at(stand_ins, nodes.feature[goes_left], self.tests(type)[goes_left])
        return stand_ins

    def _define_find(self, type: Number) -> Function:
        k = self._k
        vector = k.target.vector(type)

        def write_keys(x: Value, keys: Value, stand_ins: Value | int) -> None:
            for feature in k.loop("feature", self._n_features, step=vector.lanes):
                stand_in = (stand_ins + feature).load(vector.unsigned) if isinstance(stand_ins, Value) else stand_ins
                k.store(keys + feature, keys_of(k, (x + feature).load(vector), stand_in))

        @k.function(x=Pointer(type), keys=Pointer(type.unsigned, writable=True), n_rows=INDEX)
        def find_keys(x: Value, keys: Value, n_rows: Value) -> None:
            for row in k.loop("row", n_rows):
                values = k.let("values", x + row * self._n_features)
                row_keys = k.let("row_keys", keys + row * self.n_slots)
                if self._has_stand_ins:
                    write_keys(values, row_keys, k.table("stand_ins", self._stand_ins(type.unsigned)))
                else:
                    write_keys(values, row_keys, 0)
                    write_keys(values, row_keys + self._n_features, 2**type.bits - 1)
                k.store(row_keys + (self.n_slots - 1), 0)

        return find_keys
