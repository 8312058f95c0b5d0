"""What `branches` and `lanes` share: a row is read into features and bins, and then meets the trees.

Throughout, `x` points to a row's features and `bins` to its bins.
"""

from abc import ABC, abstractmethod
from functools import cached_property

from treecomp.ir import Ensemble
from treecomp.kernel.builder import Builder, Region
from treecomp.kernel.program import Function
from treecomp.kernel.types import INDEX, Number, Pointer, Type, number_of
from treecomp.kernel.values import Operand, Value
from treecomp.lowering.bins.row_bins import RowBins
from treecomp.lowering.blocks import STRIDE, Rows
from treecomp.lowering.inputs.features import FeatureReader
from treecomp.lowering.strategies.leaves import LeafAdder


class OneByOne(ABC):
    """A subclass writes `_write_trees`. `shares_leaves` lets equal leaves have one entry, as `plan_entries` says."""

    def __init__(self, k: Builder, forest: Ensemble, bins: RowBins, *, shares_leaves: bool = True) -> None:
        self._k = k
        self._forest = forest
        self._n_features = len(forest.features)
        self._reader = FeatureReader(k, forest)
        self._bins = bins
        self._leaves = LeafAdder(k, forest, shares=shares_leaves)
        self._row_parameters: dict[str, Type] = {
            "x": Pointer(self._reader.precision),
            "bins": Pointer(bins.type),
            "margins": Pointer(number_of(forest.base.dtype), writable=True),
        }

    @abstractmethod
    def _write_trees(self, x: Value, bins: Value, margins: Value, stride: Value) -> None:
        """Add every tree to one row's margins, which lie `stride` apart."""

    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None:
        k = self._k
        x_region, bins_region = self._regions
        x = k.let("x", x_region.within(scratch))
        bins = k.let("bins", bins_region.within(scratch))
        for row in k.loop("row", rows.count):
            self._add_row(rows.row(row), x, bins, margins + row, column_stride=rows.column_stride, margin_stride=STRIDE)

    def add_row(self, row: Value, margins: Value) -> None:
        """Add every tree to the adjacent margins of one dense row, using the stack alone."""
        x = self._k.array("x", self._reader.precision, self._n_features)
        bins = self._k.array("bins", self._bins.type, self._bins.n_slots)
        self._add_row(row, x, bins, margins, column_stride=1, margin_stride=1)

    def define_add_one_row(self, row_type: Number) -> Function:
        """`add_row` as a function."""

        @self._k.function(row=Pointer(row_type), margins=self._row_parameters["margins"])
        def add_one_row(row: Value, margins: Value) -> None:
            self.add_row(row, margins)

        return add_one_row

    def _add_row(
        self, row: Value, x: Value, bins: Value, margins: Value, *, column_stride: Operand, margin_stride: int
    ) -> None:
        self._reader.read_row(row, column_stride, x)
        self._bins.find(x, bins)
        self._k.run(self._add_trees, x, bins, margins, margin_stride)

    @cached_property
    def _regions(self) -> tuple[Region, Region]:
        """Reserved on first use, since a strategy that is only given lone rows needs no scratch."""
        x_region = self._k.reserve(self._reader.precision, self._n_features)
        bins_region = self._k.reserve(self._bins.type, self._bins.n_slots)
        return x_region, bins_region

    @cached_property
    def _add_trees(self) -> Function:
        @self._k.function(**self._row_parameters, stride=INDEX, returns=None)
        def add_trees(x: Value, bins: Value, margins: Value, stride: Value) -> None:
            self._write_trees(x, bins, margins, stride)

        return add_trees
