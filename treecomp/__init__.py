"""treecomp compiles trained trees to native code that returns the source library's exact bits.

model = treecomp.compile("model.json")
model.predict(X)
"""

import importlib
from typing import TYPE_CHECKING

from treecomp import forks  # noqa: F401 (its fork handlers must be in place before any part is imported)
from treecomp.errors import BuildError, InputError, ModelError, TreecompError

if TYPE_CHECKING:
    from treecomp.drawing import draw, to_dot, to_svg, to_text, to_tikz
    from treecomp.exporters import export
    from treecomp.exporters.wheels import package
    from treecomp.importers import load
    from treecomp.importers.composing.averaging import average
    from treecomp.ir import Forest
    from treecomp.predict import CompiledModel, compile

__all__ = [
    "BuildError",
    "CompiledModel",
    "Forest",
    "InputError",
    "ModelError",
    "TreecompError",
    "average",
    "compile",
    "draw",
    "export",
    "load",
    "package",
    "to_dot",
    "to_svg",
    "to_text",
    "to_tikz",
]
_HOMES = {
    **dict.fromkeys(("draw", "to_dot", "to_svg", "to_text", "to_tikz"), "drawing"),
    **dict.fromkeys(("CompiledModel", "compile"), "predict"),
    "Forest": "ir",
    "average": "importers.composing.averaging",
    "export": "exporters",
    "load": "importers",
    "package": "exporters.wheels",
}


def __getattr__(name: str) -> object:
    """Each part is imported when first used, so that `treecomp --help` loads none of them."""
    if name not in _HOMES:
        raise AttributeError(f"module 'treecomp' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"treecomp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
