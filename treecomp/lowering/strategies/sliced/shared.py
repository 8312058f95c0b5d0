"""The plans, tables and functions that the two ways of slicing a forest have in common."""

from dataclasses import dataclass
from functools import cached_property

from treecomp.ir import Array, Ensemble
from treecomp.kernel.builder import Builder
from treecomp.lowering.bins.edges import Binning
from treecomp.lowering.strategies.sliced.adder import TableAdder
from treecomp.lowering.strategies.sliced.columns import Columns
from treecomp.lowering.strategies.sliced.crowns import Cut, cut_trees
from treecomp.lowering.strategies.sliced.fragments import plan_fragments
from treecomp.lowering.strategies.sliced.segments import plan_segments
from treecomp.lowering.strategies.sliced.slots import Slots
from treecomp.lowering.strategies.sliced.tables import LeafTables, cheapest_forms, plan_tables
from treecomp.lowering.strategies.sliced.twigs import TwigAdder


@dataclass(frozen=True, eq=False)
class SlicedPart:
    """What a router takes, and what adds the leaves that it finds."""

    cut: Cut
    binning: Binning  # of the crowns
    tables: LeafTables
    adder: TableAdder | TwigAdder


class Shared:
    def __init__(self, k: Builder, forest: Ensemble, binning: Binning) -> None:
        self._k = k
        self._binning = binning
        self._parts: dict[bytes, SlicedPart] = {}
        self.forest = forest
        self.segments = plan_segments(binning)
        self.fragments = plan_fragments(binning.sets, self.segments)
        self.columns = Columns(k, forest, self.segments)

    @cached_property
    def slots(self) -> Slots:
        return Slots(self._k, self.forest.trees, self._binning, self.segments, self.fragments)

    def part(self, twig_levels: Array) -> SlicedPart:
        """With twigs of so many levels in each tree."""
        key = twig_levels.tobytes()
        if key not in self._parts:
            self._parts[key] = self._make_part(cut_trees(self.forest.trees, twig_levels))
        return self._parts[key]

    def _make_part(self, cut: Cut) -> SlicedPart:
        tables = plan_tables(cut.crowns, cheapest_forms(cut.crowns))
        if cut.has_twigs:
            twig_adder = TwigAdder(self._k, self.forest, cut, tables, self.slots)
            return SlicedPart(cut, self._binning.take(cut.whole_node), tables, twig_adder)
        if tables.has_tall:  # no shuffle reaches so many entries, so each row loads its leaf, as from a twig
            return SlicedPart(cut, self._binning, tables, TwigAdder(self._k, self.forest, cut, tables, None))
        return SlicedPart(cut, self._binning, tables, TableAdder(self._k, self.forest, tables, self.columns.x_region))
