"""Puts the stages of bit-slicing together. The package's docstring lists them, with a worked example."""

from treecomp.ir import Array
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import BUFFER, INDEX, U64, Pointer, number_of
from treecomp.kernel.values import Value
from treecomp.lowering.arrays import distinct
from treecomp.lowering.blocks import Rows
from treecomp.lowering.idioms import loop_over_list
from treecomp.lowering.shapes import leaf_counts
from treecomp.lowering.strategies.sliced.bits.masks import MASK_WORDS, plan_masks, write_constant_masks
from treecomp.lowering.strategies.sliced.bits.router import Router
from treecomp.lowering.strategies.sliced.bits.routing import plan_routing
from treecomp.lowering.strategies.sliced.bits.set_masks import define_set_masks
from treecomp.lowering.strategies.sliced.bits.threshold_masks import define_threshold_masks
from treecomp.lowering.strategies.sliced.shared import Shared
from treecomp.lowering.strategies.sliced.tables import Form


class BitSliced:
    def __init__(self, k: Builder, shared: Shared, twig_levels: Array) -> None:
        self._k = k
        self._shared = shared
        self._part = part = shared.part(twig_levels)
        masks = plan_masks(part.cut.crowns, part.binning, shared.segments, shared.fragments)
        self._routing = plan_routing(part.cut.crowns, part.binning, masks, part.tables)
        self._mask_region = k.reserve(U64, self._routing.n_masks * MASK_WORDS)
        self._bin_users = [define_threshold_masks(k, masks.thresholds, shared.segments, self._mask_region)]
        if shared.fragments.n_tables:
            self._bin_users.append(define_set_masks(k, masks, shared.segments, self._mask_region))
        if part.cut.has_twigs:
            self._bin_users.append(shared.slots.fill)
        self._add_trees = self._define_add_trees()

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        self._shared.columns.bin(rows, scratch, self._bin_users)
        self._k.run(self._add_trees, rows.count, margins, scratch)

    def _define_add_trees(self) -> Function:
        k = self._k
        routing = self._routing
        tables = self._part.tables
        adder = self._part.adder
        router = Router(k, routing, leaf_counts(self._part.cut.crowns))
        # The code for a table is unrolled, so there is a version for each shape that occurs.
        shapes, shape_of_table = distinct(bits=tables.bits, form=tables.form)
        table_shapes = k.indices("table_shapes", shape_of_table)
        table_starts = k.indices("group_starts", routing.table_starts)
        margins_type = Pointer(number_of(self._shared.forest.base.dtype), writable=True)

        @k.function(n_rows=INDEX, margins=margins_type, scratch=BUFFER)
        def add_sliced_trees(n_rows: Value, margins: Value, scratch: Value) -> None:
            """Routes the block through every tree, and adds the leaves."""
            masks = k.let("masks", self._mask_region.within(scratch))
            write_constant_masks(k, masks)
            for group in k.loop("group", len(routing.steps)):
                router.take_steps(group, masks)
                for table in loop_over_list(k, "table", table_starts, group):
                    indices = k.let("indices", adder.indices_of(table, scratch))
                    for shape, (form, bits) in enumerate(zip(shapes.form.tolist(), shapes.bits.tolist(), strict=True)):
                        with k.when(table_shapes.index(table).equals(shape)):
                            router.find_indices(Form(form), bits, table, masks, n_rows, indices)
                    adder.add(table, n_rows, margins, scratch)

        return add_sliced_trees
