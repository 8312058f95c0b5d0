"""Builds a `Kernel` into an object file with LLVM."""

import llvmlite.binding as llvm

from treecomp.backends.llvm_printer import TableForm, print_llvm
from treecomp.backends.platforms import Platform
from treecomp.kernel.narrowing import narrowed
from treecomp.kernel.program import Kernel


def object_file(kernel: Kernel, prefix: str, platform: Platform, for_library: bool = False) -> bytes:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple = platform.triple or llvm.get_process_triple()
    machine = llvm.Target.from_triple(triple).create_target_machine(
        cpu=platform.cpu,
        features=platform.features,
        abiname=platform.abi,
        opt=2 if kernel.worth_optimizing else 0,
        reloc="pic" if platform.is_64_bit else "static",
        codemodel="default",
    )
    if not platform.is_64_bit and not platform.targets:  # vector kernels need their 64-bit integers
        kernel = narrowed(kernel)
    text = print_llvm(kernel, prefix, TableForm.AS_BYTES)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = triple
        module.data_layout = str(machine.target_data)
        if for_library and platform.library_suffix == ".dll":
            for entry in kernel.entries:
                module.get_function(prefix + entry.name).storage_class = "dllexport"
        return bytes(machine.emit_object(module))
