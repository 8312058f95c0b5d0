"""Adding one leaf to one row's margins, given the leaf's number."""

import numpy as np

from treecomp.ir import Forest, LinearLeaves
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BOOL, F64, INDEX, Pointer
from treecomp.kernel.values import Operand, Value, is_nan, select


class LeafAdder:
    """Leaves have the numbers of `Trees.first_leaf`."""

    def __init__(self, k: Builder, forest: Forest) -> None:
        trees = forest.trees
        self._k, self._width = k, trees.leaf_width
        self._values = k.table("leaf_values", trees.nodes.value[trees.leaves])
        linear = trees.nodes.linear
        self._linear = self._define_linear(linear.take(trees.leaves)) if linear else None

    def add(self, leaf: Value, x: Value, margins: Value, stride: Operand) -> None:
        """Add to `margins[0]`, `margins[stride]` and so on. Linear leaves read features from `x`."""
        k = self._k
        leaf = k.let("leaf", leaf)
        for output in k.loop("output", self._width):
            margin = k.let("margin", margins + output * stride) if self._width > 1 else margins
            if self._linear:
                k.store(margin, margin[0] + k.call(self._linear, leaf, x))
            else:
                k.store(margin, margin[0] + self._values[leaf * self._width + output])

    def _define_linear(self, linear: LinearLeaves) -> Function:
        k = self._k
        intercepts = k.table("leaf_intercepts", linear.intercept)
        starts = k.indices("term_starts", linear.features.starts)
        features = k.indices("term_features", linear.features.values)
        coefficients = k.table("term_coefficients", linear.coefficients.values.astype(np.float64))

        @k.function(leaf=INDEX, x=Pointer(F64), returns=F64)
        def linear_leaf(leaf: Value, x: Value) -> None:
            total, missing = k.variable("total", intercepts[leaf]), k.variable("missing", 0, BOOL)
            for term in k.loop("term", starts.index(leaf + 1), start=starts.index(leaf)):
                value = k.let("value", x[features.index(term)])
                k.assign(total, total + coefficients[term] * value)
                k.assign(missing, missing | is_nan(value))
            k.give(select(missing, self._values[leaf], total))

        return linear_leaf
