"""Builds bare-metal programs with Zig's C compiler, and runs their functions on a CPU that Unicorn emulates."""

import subprocess
import sys
from dataclasses import dataclass

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm64_const as arm64
from unicorn import arm_const as arm
from unicorn import riscv_const as riscv

ZIG_CC = [sys.executable, "-m", "ziglang", "cc"]
_RAM, _RAM_BYTES, _STACK_BYTES, _PAGE, _PAINT = 0x2000_0000, 2**26, 2**18, 4096, 0xA5


@dataclass(frozen=True)
class Core:
    flags: tuple  # for Zig
    machine: tuple
    model: int | None
    arguments: tuple  # its registers; the first holds the result too
    stack_pointer: int
    link: int


def _cortex(flags, model):
    registers = tuple(arm.UC_ARM_REG_R0 + i for i in range(4))
    machine = unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS
    return Core(flags, machine, model, registers, arm.UC_ARM_REG_SP, arm.UC_ARM_REG_LR)


CORES = {
    "cortex-m0": _cortex(("--target=thumb-freestanding-eabi", "-mcpu=cortex_m0"), arm.UC_CPU_ARM_CORTEX_M0),
    "cortex-m4f": _cortex(
        ("--target=thumb-freestanding-eabihf", "-mcpu=cortex_m4+vfp4d16sp"), arm.UC_CPU_ARM_CORTEX_M4
    ),
    "aarch64": Core(
        ("--target=aarch64-freestanding",),
        (unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM),
        None,
        tuple(arm64.UC_ARM64_REG_X0 + i for i in range(6)),
        arm64.UC_ARM64_REG_SP,
        arm64.UC_ARM64_REG_LR,
    ),
    "riscv32": Core(
        ("--target=riscv32-freestanding", "-mcpu=generic_rv32+m+a+c"),
        (unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32),
        None,
        tuple(riscv.UC_RISCV_REG_X10 + i for i in range(6)),
        riscv.UC_RISCV_REG_SP,
        riscv.UC_RISCV_REG_RA,
    ),
}


def build(core, sources, program, entry, flags=()):
    """Link what `entry` reaches."""
    command = [
        *ZIG_CC,
        *CORES[core].flags,
        "-O2",
        "-fno-stack-protector",
        *flags,
        f"-Wl,--entry={entry}",
        *sources,
        "-o",
        program,
    ]
    subprocess.run(command, check=True)


class Board:
    def __init__(self, core, program):
        self._core, self._free = CORES[core], _RAM + _STACK_BYTES
        self._cpu = unicorn.Uc(*self._core.machine)
        if self._core.model is not None:
            self._cpu.ctl_set_cpu_model(self._core.model)
        with program.open("rb") as file:
            elf = ELFFile(file)
            parts = [(part["p_vaddr"], part["p_memsz"], part.data()) for part in elf.iter_segments("PT_LOAD")]
            self.entry = elf["e_entry"]
            self.symbols = {
                own.name: own["st_value"] for table in elf.iter_sections("SHT_SYMTAB") for own in table.iter_symbols()
            }
            sections = [own for own in elf.iter_sections() if own["sh_flags"] & 2]  # those that are loaded
        self.flash_bytes = sum(own["sh_size"] for own in sections if own["sh_type"] != "SHT_NOBITS")
        self.ram_bytes = sum(own["sh_size"] for own in sections if own["sh_flags"] & 1)  # those that are written
        self._cpu.mem_map(0, (max(start + size for start, size, _ in parts) // _PAGE + 256) * _PAGE)  # and a heap
        self._cpu.mem_map(_RAM, _RAM_BYTES)
        for start, _, data in parts:
            self._cpu.mem_write(start, data)
        self._cpu.mem_write(_RAM, bytes([_PAINT]) * _STACK_BYTES)
        self.instructions = 0

    def count_instructions(self):
        def count(*_):
            self.instructions += 1

        self._cpu.hook_add(unicorn.UC_HOOK_CODE, count)

    def put(self, data):
        """Copy bytes to the board's memory, and give their address."""
        address, self._free = self._free, self._free + (len(data) // 16 + 1) * 16
        self._cpu.mem_write(address, data)
        return address

    def get(self, address, size):
        return bytes(self._cpu.mem_read(address, size))

    def call(self, function, *arguments):
        for register, value in zip(self._core.arguments, arguments, strict=False):
            self._cpu.reg_write(register, value)
        self._cpu.reg_write(self._core.stack_pointer, _RAM + _STACK_BYTES)
        self._cpu.reg_write(self._core.link, _PAGE | function & 1)  # an odd address means Thumb code
        self._cpu.emu_start(function, _PAGE)
        return self._cpu.reg_read(self._core.arguments[0])

    @property
    def stack_bytes(self):
        """The most that any call has used."""
        return len(self.get(_RAM, _STACK_BYTES).lstrip(bytes([_PAINT])))
