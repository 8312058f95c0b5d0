"""Counts the AArch64 instructions that each strategy runs for a row, under QEMU. That stands in for timing NEON.

python -m benchmarks.neon [WORKLOAD ...]
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.resources import files
from pathlib import Path

import numpy as np

import treecomp
from benchmarks import peers
from benchmarks.workloads import FIRST_HELD_OUT_ROW, WORKLOADS

SIZES = (1, 16, 512)
STRATEGIES = ("auto", "bitsliced", "bytesliced", "lanes")
DRIVER = """
#include "model.h"
static _Alignas(64) const unsigned char rows[] = {
#embed "rows.f32"
};
static model_output out[N_ROWS * MODEL_N_OUTPUTS];
static char scratch[MODEL_SCRATCH_BYTES];

void _start(void) {
    model_predict_raw_batch((const float *)rows, N_ROWS, out, scratch);
    __asm__ volatile("mov x0, #0; mov x8, #93; svc #0"); /* exit */
}
"""
COMPILE = [sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-musl", "-std=c23", "-O1", "-nostdlib"]


def instructions(folder, n_rows):
    """QEMU lists each block of code once, and then each time that it runs."""
    headers = files("ziglang") / "lib/include"
    options = ["-static", "-ffreestanding", "-isystem", headers, f"-DN_ROWS={n_rows}"]
    subprocess.run([*COMPILE, *options, "driver.c", "model.o", "-o", "driver"], cwd=folder, check=True)
    subprocess.run(["qemu-aarch64", "-d", "in_asm,exec,nochain", "-D", "log", "driver"], cwd=folder, check=True)
    log = (folder / "log").read_text()
    blocks = re.findall(r"^IN:.*\n((?:0x.*\n)+)", log, re.MULTILINE)
    lengths = {int(block.partition(":")[0], 16): block.count("\n") for block in blocks}
    runs = Counter(re.findall(r"^Trace .*?\[\w+/(\w+)/", log, re.MULTILINE))
    return sum(lengths[int(address, 16)] * count for address, count in runs.items())


def main(names):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "driver.c").write_text(DRIVER)
        for name in names:
            workload = WORKLOADS[name]
            np.ascontiguousarray(workload.rows()[FIRST_HELD_OUT_ROW:][: max(SIZES)], "f4").tofile(folder / "rows.f32")
            for strategy in STRATEGIES:
                options = {"strategy": strategy, "target": "aarch64", "input": "float32"}
                treecomp.export(peers.model_of(workload), folder / "model.o", **options)
                print(name, strategy, {size: instructions(folder, size) // size for size in SIZES}, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["xgb-d6", "lgb-31", "cat-d6"])
