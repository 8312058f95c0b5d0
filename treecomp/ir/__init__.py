"""The model IR: what every importer produces and every strategy consumes."""

from treecomp.ir.arrays import Array, Ragged
from treecomp.ir.forest import Forest
from treecomp.ir.inputs import Accepts, Categories, Coding, Columns, Features, InputRules, Unlisted
from treecomp.ir.keyed import KeyedTable, KeyPart, PartKind
from treecomp.ir.output import Aggregation, Decision, Output, Transform
from treecomp.ir.trees import LEAF, LinearLeaves, Nodes, Trees

__all__ = [
    "LEAF",
    "Accepts",
    "Aggregation",
    "Array",
    "Categories",
    "Coding",
    "Columns",
    "Decision",
    "Features",
    "Forest",
    "InputRules",
    "KeyPart",
    "KeyedTable",
    "LinearLeaves",
    "Nodes",
    "Output",
    "PartKind",
    "Ragged",
    "Transform",
    "Trees",
    "Unlisted",
]
