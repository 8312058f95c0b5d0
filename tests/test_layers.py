"""Imports go one way. docs/architecture.md says what each part is for."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "treecomp"

# Small modules that any part may use: errors, the lists of options, safe writing of files, forks, threads and libc.
_COMMON = {"errors", "choices", "atomic", "forks", "threads", "c_library"}
_COMPILER = {"ir", "kernel", "rows", "importers", "passes", "lowering", "backends"}
_LIBRARY = {*_COMPILER, "predict", "train"}
MAY_IMPORT = {
    "ir": set(),
    "kernel": set(),
    "rows": {"ir"},
    "importers": {"ir"},
    "passes": {"ir"},
    "lowering": {"ir", "kernel", "passes"},  # which passes are safe depends on the kernel: SHAP needs every split
    "backends": {"kernel"},
    "predict": _COMPILER,
    "train": {"ir", "rows", "predict"},
    "packaged": {"ir", "rows", "predict"},
    "exporters": {*_LIBRARY, "packaged"},
    "drawing": _LIBRARY,
    "clusters": _LIBRARY,
    "cli": {*_LIBRARY, "exporters", "drawing", "__init__"},
    "__main__": {"cli"},
    "__init__": {*_LIBRARY, "exporters", "drawing"},
    "runtime": set(),
    "templates": set(),
    **{name: set() for name in sorted(_COMMON)},
    "threads": {"forks"},
}


def files_of(part):
    return sorted((PACKAGE / part).rglob("*.py")) or [PACKAGE / f"{part}.py"]


def imported_names(path):
    """Each with its line. Imports within functions count too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}:{node.lineno} has a relative import"
            yield from ((f"{node.module}.{alias.name}", node.lineno) for alias in node.names)


def part_of(name):
    """None for what is not treecomp's."""
    package, _, inside = name.partition(".")
    if package != "treecomp":
        return None
    part = inside.partition(".")[0]
    return part if part in MAY_IMPORT else "__init__"


def test_every_part_has_its_place():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == MAY_IMPORT.keys()


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_what_lies_below_it(part):
    allowed = {None, part, *MAY_IMPORT[part], *({"errors"} if part in _COMMON else _COMMON)}
    forbidden = [
        f"{path.relative_to(PACKAGE)}:{line} imports {name}"
        for path in files_of(part)
        for name, line in imported_names(path)
        if part_of(name) not in allowed
    ]
    assert not forbidden
