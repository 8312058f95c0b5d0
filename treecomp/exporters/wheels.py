"""`package`: a model as a wheel that depends on NumPy alone."""

import base64
import hashlib
import io
import keyword
import os
import re
import sys
import zipfile
from dataclasses import replace
from itertools import combinations
from pathlib import Path, PurePosixPath

from treecomp.atomic import replacing
from treecomp.backends import linking
from treecomp.backends.platforms import PLATFORMS, Platform, named_platform, this_cpu, this_platform
from treecomp.backends.templates import render
from treecomp.choices import StrategyName, TargetName
from treecomp.errors import BuildError, InputError
from treecomp.exporters.literals import PythonSpeller
from treecomp.exporters.vendoring import moved, vendored
from treecomp.forks import delaying_forks
from treecomp.importers import CategoryLabels, Source, load
from treecomp.ir import Forest, Inputs
from treecomp.ir.derived import Form
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.program import Kernel
from treecomp.lowering import abi
from treecomp.lowering.portable import lower_portable
from treecomp.packaged import library
from treecomp.packaged.model import PackagedModel
from treecomp.passes.absorbing import absorbed
from treecomp.passes.merging import merged
from treecomp.predict.launcher import Needs
from treecomp.predict.model import check_threads
from treecomp.predict.runner import predicting_piece_rows

_NAME = re.compile(r"[a-z]([a-z0-9_]*[a-z0-9])?", re.ASCII | re.IGNORECASE)
_VERSION = re.compile(r"\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?", re.ASCII)
_TAKEN_NAMES = {"numpy", "treecomp", *sys.stdlib_module_names, *keyword.kwlist}
# Each group of a pipeline's columns may be worked on in float32 or not, and each such form of rows needs a kernel.
_MOST_GROUPS_MIXED = 2
_READABLE_FILE = 0o100644 << 16  # as a zip file holds a mode


def package(
    source: Source,
    directory: str | os.PathLike[str],
    *,
    name: str = "model",
    version: str = "1.0",
    target: TargetName | None = None,
    strategy: StrategyName = "auto",
    threads: int | None = None,
    missing: float | None = None,
    categories: CategoryLabels | None = None,
) -> Path:
    """Write a wheel into `directory`, and give its path. Once it is installed, `import name` gives the model.

    `target` is the platform that it is for, by default this one. The other options are those of `compile`.
    """
    if not _NAME.fullmatch(name) or name in _TAKEN_NAMES:
        raise InputError(
            f"the name {name!r} must be letters, digits and _, from a letter to a letter or digit, "
            "and no keyword or module of Python's"
        )
    if not _VERSION.fullmatch(version):
        raise InputError(f"the version must be one that pip takes, such as 1.0 or 2027.1.8, not {version!r}")
    check_threads(threads)
    platform = _platform(target)
    forest = load(source, missing=missing, categories=categories)
    tag = f"py3-none-{platform.wheel_tag}"
    distribution = f"{re.sub('_+', '_', name).lower()}-{version}"

    members = _package_files(forest, name, platform, strategy, threads)
    about = PurePosixPath(f"{distribution}.dist-info")
    members[about / "METADATA"] = render("package_metadata.j2", forest=forest, name=name, version=version).encode()
    members[about / "WHEEL"] = f"Wheel-Version: 1.0\nGenerator: treecomp\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    members[about / "RECORD"] = _record(members, about / "RECORD")

    path = Path(directory, f"{distribution}-{tag}.whl")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BuildError(f"{path.parent}: the folder cannot be made: {error.strerror}") from None
    with replacing(path) as draft:
        draft.write_bytes(_zipped(members))
    return path


def _platform(target: TargetName | None) -> Platform:
    """Zig links against an old C library, so that the wheel also runs on older systems than this one."""
    if target is None:
        host = this_platform()
        named = named_platform(this_cpu(), host.library_suffix)
        return named if named and named.wheel_tag and linking.has_zig() else host
    offered = [name for name, platform in PLATFORMS.items() if platform.wheel_tag]
    if target not in offered:
        raise InputError(f"a wheel's target must be one of {', '.join(offered)}, not {target!r}")
    return PLATFORMS[target]


@delaying_forks()
def _package_files(
    forest: Forest, name: str, platform: Platform, strategy: StrategyName, threads: int | None
) -> dict[PurePosixPath, bytes]:
    forms = _forms(forest)
    forests = [merged(absorbed(forest, form)) for form in forms]
    kernel = lower_portable(forests, strategy, platform.targets, abi.ROW_TYPES)
    needs = Needs(kernel.scratch_bytes, CACHE_LINE, predicting_piece_rows(forests[0], sparse=False))

    speller = PythonSpeller()
    arguments = {
        "inputs": _without_tables(forest.inputs),
        "answers": abi.answers_of(forest),
        "entries": _entry_names(kernel, forms),
        "parameters": tuple(parameter.name for parameter in kernel.entries[0].parameters),
        "needs": needs,
        "threads": threads,
    }
    spelled = {parameter: speller.spell(value) for parameter, value in arguments.items()}
    home = f"{name}._treecomp"
    classes = [PackagedModel, *speller.classes]
    imports = sorted((moved(kind.__module__, home), kind.__name__) for kind in classes)

    sources = vendored([kind.__module__ for kind in classes], home)
    sources[PurePosixPath(name, "_model.py")] = render("package_model.py.j2", imports=imports, arguments=spelled)
    sources[PurePosixPath(name, "__init__.py")] = render("package_init.py.j2", forest=forest, name=name, home=home)
    sources[PurePosixPath(name, "py.typed")] = ""
    members = {path: text.encode() for path, text in sorted(sources.items())}
    file_name = library.STEM + platform.library_suffix
    library_path = PurePosixPath(*moved(library.__name__, home).split(".")).with_name(file_name)
    members[library_path] = linking.shared_library(kernel, library.PREFIX, platform, file_name)
    return members


def _forms(forest: Forest) -> list[Form]:
    """Those that get a kernel, starting with the plain one."""
    groups = range(len(forest.columns.groups))
    sizes = range(len(groups) + 1) if len(groups) <= _MOST_GROUPS_MIXED else (0, len(groups))
    return [Form(frozenset(narrow)) for size in sizes for narrow in combinations(groups, size)]


def _entry_names(kernel: Kernel, forms: list[Form]) -> dict[Form, dict[int, str]]:
    entries = iter(kernel.entries)
    return {form: {row_type.size: next(entries).name for row_type in abi.ROW_TYPES} for form in forms}


def _without_tables(inputs: Inputs) -> Inputs:
    """Reading rows needs only the columns that make each key. The kernel has the tables."""
    keyed = tuple(replace(table, keys=table.keys[:0], values=table.values[:1]) for table in inputs.keyed)
    return replace(inputs, keyed=keyed)


def _record(members: dict[PurePosixPath, bytes], own_path: PurePosixPath) -> bytes:
    lines = []
    for path, content in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        lines.append(f"{path},sha256={digest},{len(content)}\n")
    return "".join([*lines, f"{own_path},,\n"]).encode()


def _zipped(members: dict[PurePosixPath, bytes]) -> bytes:
    """With no dates, so that the same model gives the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path, content in members.items():
            member = zipfile.ZipInfo(str(path))
            member.external_attr = _READABLE_FILE
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
