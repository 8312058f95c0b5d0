"""Builds a `Kernel` in memory with LLVM. It needs no C compiler."""

import ctypes
import sys

import llvmlite.binding as llvm

from treecomp.backends.llvm_printer import TableForm, print_llvm
from treecomp.backends.native import SYMBOL_PREFIX, NativeCode
from treecomp.c_library import c_library
from treecomp.errors import BuildError
from treecomp.forks import delaying_forks
from treecomp.kernel.program import Kernel


@delaying_forks()
def build(kernel: Kernel) -> NativeCode:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The code uses the features of the kernel's target alone; naming the CPU here would add all of the host's.
    architecture = llvm.Target.from_triple(llvm.get_process_triple())
    level = 2 if kernel.worth_optimizing else 0
    machine = architecture.create_target_machine(opt=level, codemodel="jitdefault", jit=True)
    # A context keeps every constant that it has seen, so each module gets one that is freed with it.
    context = llvm.create_context()
    module = llvm.parse_assembly(print_llvm(kernel, SYMBOL_PREFIX, TableForm.BY_ADDRESS), context)
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise BuildError(f'this system forbids executable memory ({error}); try backend="c"') from error
    if sys.platform == "win32":
        _bind_maths_functions(module)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()

    def free() -> None:
        # Left to the garbage collector, the context might go first, and take the process with it.
        engine.close()
        context.close()

    return NativeCode(kernel, lambda name: engine.get_function_address(SYMBOL_PREFIX + name), free)


def _bind_maths_functions(module: llvm.ModuleRef) -> None:
    """A Windows process may hold two C libraries, and LLVM would take a function from either."""
    for function in module.functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            llvm.add_symbol(function.name, ctypes.cast(c_library()[function.name], ctypes.c_void_p).value)
