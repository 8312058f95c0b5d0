"""treecomp compiles trained trees to native code that returns the source library's exact bits.

model = treecomp.compile("model.json")
model.predict(X)
"""

from treecomp.drawing import draw, to_dot, to_svg, to_text, to_tikz
from treecomp.errors import BuildError, InputError, ModelError, TreecompError
from treecomp.exporters import export
from treecomp.importers import load
from treecomp.ir import Forest
from treecomp.predict import CompiledModel, compile

__all__ = [
    "BuildError",
    "CompiledModel",
    "Forest",
    "InputError",
    "ModelError",
    "TreecompError",
    "compile",
    "draw",
    "export",
    "load",
    "to_dot",
    "to_svg",
    "to_text",
    "to_tikz",
]
