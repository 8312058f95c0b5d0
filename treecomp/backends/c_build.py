"""Builds a `Kernel` with the system's C compiler, and loads it with cffi."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import cffi

from treecomp.backends.c_printer import print_c
from treecomp.backends.native import SYMBOL_PREFIX, NativeCode
from treecomp.c_library import LIBRARY_SUFFIX
from treecomp.errors import BuildError
from treecomp.forks import delaying_forks
from treecomp.kernel.program import Kernel

LONGEST_QUOTE = 2000  # of a compiler's messages
_ON_WINDOWS = sys.platform == "win32"
_COMPILERS = ("cc", "clang", "gcc")


@delaying_forks()
def build(kernel: Kernel) -> NativeCode:
    with ExitStack() as clean_up:
        folder = clean_up.enter_context(tempfile.TemporaryDirectory(prefix="treecomp-", ignore_cleanup_errors=True))
        # The loader knows a library by its path, even once the file is gone, so no path may come up twice.
        library = Path(folder, uuid.uuid4().hex + LIBRARY_SUFFIX)
        source = Path(folder, "kernel.c")
        source.write_text(print_c(kernel, "in_process.c.j2", SYMBOL_PREFIX), "ascii")
        level = "-O2" if kernel.worth_optimizing else "-O0"
        arguments = [level, "-ffp-contract=off", "-shared", str(source), "-o", str(library)]
        if not _ON_WINDOWS:
            arguments += ["-pipe", "-fPIC", "-lm"]
        run_compiler(arguments, instead='use backend="llvm", which needs neither')
        return _load(kernel, library, clean_up.pop_all() if _ON_WINDOWS else ExitStack())  # it keeps a DLL's file open


def _compiler() -> str:
    return os.environ.get("CC", "").strip() or next(filter(shutil.which, _COMPILERS), _COMPILERS[0])


def run_compiler(arguments: list[str], instead: str) -> None:
    way_out = f"install GCC or Clang, name one in the CC environment variable, or {instead}"
    compiler = _compiler()
    try:
        command = shlex.split(compiler.replace("\\", "/") if _ON_WINDOWS else compiler)
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, errors="replace")
    except (OSError, ValueError) as error:
        raise BuildError(f"the C compiler {compiler!r} could not be run ({error}); {way_out}") from error
    if done.returncode:
        raise BuildError(f"the C compiler {compiler!r} failed; {way_out}. It said:\n{done.stderr[:LONGEST_QUOTE]}")


def _load(kernel: Kernel, path: Path, clean_up: ExitStack) -> NativeCode:
    ffi = cffi.FFI()
    ffi.cdef("".join(f"void {SYMBOL_PREFIX}{entry.name}(void);" for entry in kernel.entries))
    try:
        library = ffi.dlopen(str(path))
    except OSError as error:
        raise BuildError(f"{error}; set TMPDIR to a folder from which code may run") from error

    def address_of(name: str) -> int:
        return int(ffi.cast("uintptr_t", getattr(library, SYMBOL_PREFIX + name)))

    clean_up.callback(ffi.dlclose, library)
    return NativeCode(kernel, address_of, clean_up.close)
