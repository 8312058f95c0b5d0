"""Copies our own modules into another package, so that a wheel reads rows with the very code that treecomp does.

Only the modules that are needed go in. An import of a name that a package's `__init__` gathers is pointed at the module
that defines it, and the `__init__` files are left empty, since they would bring in the rest.
"""

import ast
import functools
from collections.abc import Iterable
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePosixPath

_ROOT = "treecomp"
# What a wheel has in place of our dependencies.
_STAND_INS = {("clickhouse_cityhash.cityhash", "CityHash64"): ("treecomp.packaged.library", "hash_of")}


def vendored(modules: Iterable[str], home: str) -> dict[PurePosixPath, str]:
    """The source of these modules and of all that they import, by path, with the package `home` in place of ours."""
    sources: dict[PurePosixPath, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        path = PurePosixPath(*moved(module, home).split(".")).with_suffix(".py")
        if path in sources:
            continue
        mover = _ImportMover(home)
        sources[path] = ast.unparse(mover.visit(_parsed(module))) + "\n"
        pending += mover.imported
        for folder in path.parents[: module.count(".")]:
            sources[folder / "__init__.py"] = ""
    return sources


def moved(module: str, home: str) -> str:
    return home + module.removeprefix(_ROOT)


class _ImportMover(ast.NodeTransformer):
    def __init__(self, home: str) -> None:
        self.imported: list[str] = []
        self._home = home

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.ImportFrom]:
        statements = []
        for alias in node.names:
            assert node.module
            module, name = _STAND_INS.get((node.module, alias.name), (node.module, alias.name))
            if module.partition(".")[0] == _ROOT:
                module = _gathered_names(module).get(name, module)
                self.imported.append(f"{module}.{name}" if _resource(module).is_dir() else module)
                module = moved(module, self._home)
            local_name = alias.asname or alias.name
            statements.append(ast.ImportFrom(module, [ast.alias(name, None if local_name == name else local_name)], 0))
        return statements


def _resource(module: str, suffix: str = "") -> Traversable:
    return files(_ROOT).joinpath(module.removeprefix(f"{_ROOT}.").replace(".", "/") + suffix)


def _parsed(module: str) -> ast.Module:
    return ast.parse(_resource(module, ".py").read_text("utf-8"))


@functools.cache
def _gathered_names(module: str) -> dict[str, str]:
    """For a package: the module from which its `__init__` takes each name."""
    if not _resource(module).is_dir():
        return {}
    imports = [node for node in _parsed(f"{module}.__init__").body if isinstance(node, ast.ImportFrom)]
    return {alias.name: node.module for node in imports for alias in node.names if node.module}
