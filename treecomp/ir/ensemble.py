"""`Ensemble`: one set of trees, with the rules by which its library reads rows and turns margins into answers."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from treecomp.ir.arrays import Array, freeze, require
from treecomp.ir.forest import Forest
from treecomp.ir.inputs import Columns, Features, InputRules, Inputs
from treecomp.ir.keyed import KeyedTable
from treecomp.ir.limits import Limit
from treecomp.ir.origin import Origin
from treecomp.ir.output import Aggregation, Output
from treecomp.ir.trees import LEAF, Trees


@dataclass(frozen=True)
class EarlyStop:
    """What a source records of the round at which its validation score was best."""

    best_iteration: int  # from 0
    saved_trees: int  # a forest has fewer if its source predicts only up to that round


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble(Forest):
    """Sums start at `base`. Each tree in turn adds the leaf that the row reaches, in the number type of `base`.

    Construction checks every index, so code generated from a forest follows them unchecked.
    """

    columns: Columns
    features: Features
    trees: Trees
    base: Array  # one per output
    rules: InputRules = field(default_factory=InputRules)
    keyed: tuple[KeyedTable, ...] = ()  # their columns follow the user's
    aggregation: Aggregation = field(default_factory=Aggregation)
    output: Output = field(default_factory=Output)
    description: str = "a forest"  # for people only
    early_stop: EarlyStop | None = None  # for people only
    origin: Origin = field(default_factory=Origin)

    combination = None  # no field: one ensemble has nothing to combine

    def __post_init__(self) -> None:
        freeze(self, base=None)
        trees = self.trees
        nodes = trees.nodes
        require(self.base.ndim == 1 and Limit.OUTPUTS.check(self.n_outputs) > 0, "it has no outputs")
        require(self.base.dtype in (np.float32, np.float64), "its margins are neither float32 nor float64")
        require(nodes.value.dtype == self.base.dtype, "its leaves and its base differ in type")
        self._check_columns()
        is_in_range = (nodes.feature >= LEAF) & (nodes.feature < len(self.features))
        require(is_in_range, "a split's feature index is out of range")
        fitting_outputs = self.n_outputs - trees.leaf_width + 1
        require(
            trees.leaf_width and _are_within(trees.first_output, fitting_outputs), "a tree's output is out of range"
        )
        needs_numbers = [nodes.feature[trees.is_split & nodes.by_category]]
        if nodes.linear:
            needs_numbers.append(nodes.linear.features.values)
            require(_are_within(nodes.linear.features.values, len(self.features)), "a leaf's feature is out of range")
            in_float64 = self.base.dtype == self.rules.precision == np.float64
            require(trees.leaf_width == 1 and in_float64, "linear leaves must take float64 values and give one")
        is_infinite = np.isinf(self.features.replacement[np.concatenate(needs_numbers)])
        require(~is_infinite, "a feature that is replaced by an infinity meets more than thresholds")
        self._check_outputs()
        self._check_origin()

    def _check_columns(self) -> None:
        n_columns = self.columns.count + sum(table.width for table in self.keyed)
        hashed = set(self.columns.hashed)
        require(_are_within(self.features.column, n_columns), "a feature index is out of range")
        require(hashed.isdisjoint(self.features.column.tolist()), "a categorical column is read as a number")
        for part in (part for table in self.keyed for part in table.parts):
            in_range = 0 <= part.column < self.columns.count
            require(in_range and part.kind.reads_hash == (part.column in hashed), "a key's column is out of range")
        require(self.read_columns.isdisjoint(self.columns.ignored), "it reads a column that it lists as ignored")

    def _check_origin(self) -> None:
        origin = self.origin
        if origin.round_starts is not None:
            n_trees = len(self.trees) + len(origin.spare_trees or ())
            require(origin.round_starts[-1] == n_trees, "its rounds and its trees disagree")
        if origin.leaf_shape is not None:
            require(min(origin.leaf_shape, default=0) >= 0, "its leaves have no shape")

    def _check_outputs(self) -> None:
        bias = self.aggregation.bias
        weights = self.aggregation.median_weights
        has_each_bias = bias is None or bias.shape == self.base.shape
        require(has_each_bias, f"it has {self.n_outputs} outputs, but not as many biases")
        if weights is not None:
            fits = self.n_outputs == 1 and self.base.dtype == np.float64 and weights.shape == (len(self.trees),)
            are_weights = len(weights) and np.all(weights >= 0)
            require(fits and are_weights, "a median needs one output and a weight for each tree")
        self.output.check_fits(self.n_outputs)

    @property
    def ensembles(self) -> tuple[Ensemble, ...]:
        return (self,)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.columns, self.rules, self.features, self.keyed)


def _are_within(indices: Array, count: int) -> bool:
    return bool(np.all((indices >= 0) & (indices < count)))
