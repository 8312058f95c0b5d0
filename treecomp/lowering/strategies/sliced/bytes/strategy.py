"""Puts the stages of byte-slicing together. The package's docstring has a worked example."""

import numpy as np

from treecomp.ir import Array
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, INDEX, Pointer, number_of
from treecomp.kernel.values import Value
from treecomp.lowering.blocks import BLOCK_ROWS, Rows
from treecomp.lowering.strategies.sliced.bytes.router import ByteRouter
from treecomp.lowering.strategies.sliced.bytes.steps import plan_steps
from treecomp.lowering.strategies.sliced.shared import Shared
from treecomp.lowering.strategies.sliced.tables import INDEX_BITS, Form


class ByteSliced:
    def __init__(self, k: Builder, shared: Shared, twig_levels: Array) -> None:
        self._k = k
        self._shared = shared
        self._part = shared.part(twig_levels)
        steps = plan_steps(self._part, shared.slots)
        self._router = ByteRouter(k, steps, shared.slots)
        self._first_lists = k.indices("first_lists", steps.first_list)
        self._add_trees = self._define_add_trees()

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        self._shared.columns.bin(rows, scratch, [self._shared.slots.fill])
        self._k.run(self._add_trees, rows.count, margins, scratch)

    def _define_add_trees(self) -> Function:
        k = self._k
        tables = self._part.tables
        adder = self._part.adder
        # A tree's shape is 0, unless it is symmetric: then it is the count of bytes in its leaf index.
        shape_of_tree = (tables.form == Form.SYMMETRIC) * (1 + (tables.bits > INDEX_BITS))
        tree_shapes = k.indices("tree_shapes", shape_of_tree)
        margins_type = Pointer(number_of(self._shared.forest.base.dtype), writable=True)

        @k.function(n_rows=INDEX, margins=margins_type, scratch=BUFFER)
        def add_byte_sliced_trees(n_rows: Value, margins: Value, scratch: Value) -> None:
            """Routes the block through every tree, and adds the leaves."""
            for tree in k.loop("tree", len(shape_of_tree)):
                indices = k.let("indices", adder.indices_of(tree, scratch))
                for shape in np.unique(shape_of_tree).tolist():
                    with k.when(tree_shapes.index(tree).equals(shape)):
                        for byte in range(max(1, shape)):
                            out = indices + byte * BLOCK_ROWS
                            self._router.route(
                                self._first_lists.index(tree) + byte, n_rows, scratch, out, is_symmetric=shape > 0
                            )
                adder.add(tree, n_rows, margins, scratch)

        return add_byte_sliced_trees
