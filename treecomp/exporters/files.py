"""`export`: a model as a C or LLVM IR file."""

import os
import re
from pathlib import Path

from treecomp.atomic import replacing
from treecomp.backends.host import host_target
from treecomp.errors import InputError
from treecomp.importers import CategoryLabels, Source, load
from treecomp.ir import Forest
from treecomp.kernel.program import Kernel
from treecomp.strategies.interface import lower_interface
from treecomp.strategies.planner import StrategyName

_TEMPLATES = {".c": "model.c.j2", ".ll": "model.ll.j2"}
_NAME = re.compile(r"(?!treecomp(_|$))[a-z][a-z0-9_]*", re.ASCII | re.IGNORECASE)


def export(
    source: Source,
    path: str | os.PathLike[str],
    *,
    name: str = "model",
    strategy: StrategyName = "auto",
    missing: float | None = None,
    categories: CategoryLabels | None = None,
) -> None:
    """Write a model as C (`.c`) or LLVM IR (`.ll`). `name` starts every symbol, as in `name_predict`.

    `source`, `missing` and `categories` are those of `load`. If this fails, a file already at `path` stays as it was.
    """
    path = Path(path)
    if path.suffix not in _TEMPLATES:
        raise InputError(f"{path}: the extension picks the output, and must be one of {', '.join(_TEMPLATES)}")
    if not _NAME.fullmatch(name):
        raise InputError(f"the name {name!r} must be a letter, then letters, digits or _, and not treecomp itself")
    forest = load(source, missing=missing, categories=categories)
    kernel = lower_interface(forest, strategy, host_target())
    with replacing(path) as draft:
        draft.write_text(_render(path.suffix, kernel, forest, name, strategy), "ascii")


def _render(suffix: str, kernel: Kernel, forest: Forest, name: str, strategy: StrategyName) -> str:
    # Imported here, so that predicting never loads jinja2.
    from treecomp.backends.c_printer import print_c
    from treecomp.backends.llvm_printer import print_llvm
    from treecomp.backends.templates import render

    template, facts = _TEMPLATES[suffix], {"forest": forest, "name": name, "strategy": strategy}
    if suffix == ".c":
        return print_c(kernel, template, f"{name}_", **facts)
    return render(template, kernel=kernel, module=print_llvm(kernel, f"{name}_"), **facts)
