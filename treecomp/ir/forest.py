"""`Forest`: a whole model, from a user's row to the answer, with no trace of the library that trained it."""

from dataclasses import dataclass, field

import numpy as np

from treecomp.ir.arrays import Array, freeze, require
from treecomp.ir.inputs import Columns, Features, InputRules
from treecomp.ir.limits import Limit
from treecomp.ir.output import Decision, Output
from treecomp.ir.trees import Trees


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """Margins start at `base`. Each tree in turn adds the leaf that the row reaches, in the number type of `base`.

    Construction checks every index, so code generated from a forest follows them unchecked.
    """

    columns: Columns
    features: Features
    trees: Trees
    base: Array  # one per output
    rules: InputRules = field(default_factory=InputRules)
    output: Output = field(default_factory=Output)
    description: str = "a forest"  # for people only

    def __post_init__(self) -> None:
        freeze(self, base=None)
        trees, nodes = self.trees, self.trees.nodes
        require(self.base.ndim == 1 and Limit.OUTPUTS.check(self.n_outputs) > 0, "it has no outputs")
        require(self.base.dtype in (np.float32, np.float64), "its margins are neither float32 nor float64")
        require(nodes.value.dtype == self.base.dtype, "its leaves and its base differ in type")
        require(_within(self.features.column, self.columns.count), "a feature index is out of range")
        require(_within(nodes.feature[trees.splits], len(self.features)), "a split's feature index is out of range")
        fitting_outputs = self.n_outputs - trees.leaf_width + 1
        require(trees.leaf_width and _within(trees.first_output, fitting_outputs), "a tree's output is out of range")
        if nodes.linear:
            require(_within(nodes.linear.features.values, len(self.features)), "a leaf's feature is out of range")
            in_float64 = self.base.dtype == self.rules.precision == np.float64
            require(trees.leaf_width == 1 and in_float64, "linear leaves must take float64 values and give one")
        if self.output.classes is not None:
            n_classes = 2 if self.output.decision is Decision.ABOVE_HALF else self.n_outputs
            require(len(self.output.classes) == n_classes, f"it has {n_classes} classes, but not as many labels")

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    def __repr__(self) -> str:
        return f"<Forest: {self.description}; {self.summary}>"

    @property
    def summary(self) -> str:
        counts = {
            "tree": len(self.trees),
            "split": len(self.trees.splits),
            "column": self.columns.count,
            "output": self.n_outputs,
        }
        return ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())


def _within(indices: Array, count: int) -> bool:
    return bool(np.all((indices >= 0) & (indices < count)))
