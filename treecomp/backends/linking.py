"""Links a `Kernel` into a shared library or a WebAssembly module. Zig's linkers do that for any platform."""

import importlib.util
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from treecomp.backends.c_build import LONGEST_QUOTE, run_compiler
from treecomp.backends.objects import object_file
from treecomp.backends.platforms import WEB, Platform
from treecomp.errors import BuildError
from treecomp.kernel.program import Kernel

_OBJECT = "kernel.o"
_DLL_MACHINES = {"x86_64": "i386:x86-64", "aarch64": "arm64"}
_STACK_PROBES = ("__chkstk", "___chkstk_ms == __chkstk")  # Windows' own, also under MinGW's name
_WASM_STACK_BYTES = 8 * 2**20  # as a thread has on Linux


def has_zig() -> bool:
    return importlib.util.find_spec("ziglang") is not None


def shared_library(kernel: Kernel, prefix: str, platform: Platform, file_name: str) -> bytes:
    """On macOS and Windows, a library holds its own `file_name`, by which programs that link to it find it."""
    with tempfile.TemporaryDirectory(prefix="treecomp-") as temporary:
        source = Path(temporary, _OBJECT)
        source.write_bytes(object_file(kernel, prefix, platform, for_library=True))
        library = Path(temporary, "out", file_name)
        library.parent.mkdir()
        arguments = ["-shared", str(source), "-o", str(library)]
        if platform.library_suffix == ".dylib":
            arguments.append(f"-Wl,-install_name,@rpath/{file_name}")
        if platform.zig_target:
            runtime = _runtime(kernel, platform, Path(temporary))
            _run_zig(["cc", "-target", platform.zig_target, "-O2", "-s", *arguments, *runtime])
        else:
            run_compiler([*arguments, "-lm"], instead="export a .o, which needs neither")
        return library.read_bytes()


def _runtime(kernel: Kernel, platform: Platform, folder: Path) -> list[str]:
    """The arguments that give a library what its kernel calls. Maths comes from the system, as the JIT's does."""

    def copy_of(name: str) -> str:
        (folder / name).write_bytes(files("treecomp.runtime").joinpath(name).read_bytes())
        return str(folder / name)

    architecture = platform.zig_target.partition("-")[0]
    arguments = [copy_of("cpu_features.c")] if architecture == "x86_64" else []
    if platform.library_suffix != ".dll":
        return [*arguments, "-lm"]
    for system_library, symbols in ("ucrtbase", kernel.maths_symbols), ("ntdll", _STACK_PROBES):
        definitions = folder / f"{system_library}.def"
        definitions.write_text("\n".join([f"LIBRARY {system_library}.dll", "EXPORTS", *symbols]), "ascii")
        imports = str(definitions.with_suffix(".lib"))
        _run_zig(["dlltool", "-m", _DLL_MACHINES[architecture], "-d", str(definitions), "-l", imports])
        arguments.append(imports)
    return [*arguments, copy_of("dll_main.c"), "-nostdlib", "-isystem", _zig_headers()]


def _zig_headers() -> str:
    """Clang's own, such as cpuid.h."""
    return str(files("ziglang").joinpath("lib", "include"))


def wasm_module(kernel: Kernel) -> bytes:
    """It exports its entries, its memory and `__heap_base`, and imports any maths functions from `env`."""
    with tempfile.TemporaryDirectory(prefix="treecomp-") as temporary:
        source = Path(temporary, _OBJECT)
        source.write_bytes(object_file(kernel, "", WEB))
        module = source.with_suffix(".wasm")
        exports = [f"--export={name}" for name in ("__heap_base", *(entry.name for entry in kernel.entries))]
        layout = ["--stack-first", "-z", f"stack-size={_WASM_STACK_BYTES}"]
        options = ["--no-entry", "--import-undefined", "--strip-all", *layout, *exports]
        _run_zig(["wasm-ld", *options, str(source), "-o", str(module)])
        return module.read_bytes()


def _run_zig(arguments: list[str]) -> None:
    if not has_zig():
        raise BuildError("linking this file needs Zig's linker; run: pip install ziglang")
    command = [sys.executable, "-P", "-m", "ziglang", *arguments]
    # Zig's cache goes by paths from the working folder, so that is always the same.
    done = subprocess.run(command, cwd=tempfile.gettempdir(), capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise BuildError(f"Zig's linker failed. It said:\n{done.stderr[:LONGEST_QUOTE]}")
