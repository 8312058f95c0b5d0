"""The model IR: what every importer produces and every strategy consumes."""

from treecomp.ir.arrays import Array, Ragged
from treecomp.ir.forest import Forest
from treecomp.ir.inputs import Columns, Features, InputRules
from treecomp.ir.output import Decision, Output, Transform
from treecomp.ir.trees import LEAF, LinearLeaves, Nodes, Trees

__all__ = [
    "LEAF",
    "Array",
    "Columns",
    "Decision",
    "Features",
    "Forest",
    "InputRules",
    "LinearLeaves",
    "Nodes",
    "Output",
    "Ragged",
    "Transform",
    "Trees",
]
