"""What `branches` and `walk` share: each row is read into features and bins before any tree sees it."""

from abc import ABC, abstractmethod

from treecomp.ir import Forest
from treecomp.kernel.builder import Builder
from treecomp.kernel.program import Function
from treecomp.kernel.types import I32, INDEX, Pointer, Type, number_of
from treecomp.kernel.values import Operand, Value
from treecomp.strategies.blocks import Rows
from treecomp.strategies.features import FeatureReader
from treecomp.strategies.leaves import LeafAdder
from treecomp.strategies.row_bins import define_bin_row
from treecomp.strategies.rulers import Rulers


class OneByOne(ABC):
    def __init__(self, k: Builder, forest: Forest, rulers: Rulers) -> None:
        self._k, self._forest, self._rulers = k, forest, rulers
        self._n_features, self._n_bins = len(forest.features), 2 * len(rulers)
        self._reader = FeatureReader(k, forest)
        self._bin_row = define_bin_row(k, rulers, self._reader.precision)
        self._leaves = LeafAdder(k, forest)
        self._row_parameters: dict[str, Type] = {
            "x": Pointer(self._reader.precision),
            "bins": Pointer(I32),
            "margins": Pointer(number_of(forest.base.dtype), writable=True),
        }

    @property
    @abstractmethod
    def _add_trees(self) -> Function:
        """Takes `_row_parameters` for one row, then the distance between its margins."""

    @abstractmethod
    def add_block(self, rows: Rows, margins: Value, scratch: Value) -> None: ...

    def add_row(self, row: Value, margins: Value) -> None:
        k = self._k
        x, bins = k.array("x", self._reader.precision, self._n_features), k.array("bins", I32, self._n_bins)
        self._read(row, 1, x, bins)
        k.run(self._add_trees, x, bins, margins, 1)

    def _read(self, row: Value, column_stride: Operand, x: Value, bins: Value) -> None:
        self._k.run(self._reader.read_row(row.element), row, column_stride, x)
        if self._n_bins:
            self._k.run(self._bin_row, x, bins)

    @property
    def _add_trees_parameters(self) -> dict[str, Type]:
        return {**self._row_parameters, "stride": INDEX}
