"""Times a C program that is linked to an exported library."""

import subprocess
import tempfile
from pathlib import Path

import treecomp
from benchmarks.timing import best_seconds

_ROWS = 20_000
_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "model.h"

int main(void) {
    model_input *rows = malloc(sizeof *rows * ROWS * MODEL_N_FEATURES);
    model_output *out = malloc(sizeof *out * ROWS * MODEL_N_OUTPUTS);
    void *scratch = malloc(MODEL_SCRATCH_BYTES);
    size_t n = fread(rows, sizeof *rows * MODEL_N_FEATURES, ROWS, stdin);
    double best = 1e9;
    for (double total = 0; total < 0.5;) {
        struct timespec start, stop;
        clock_gettime(CLOCK_MONOTONIC, &start);
        model_predict_raw_batch(rows, n, out, scratch);
        clock_gettime(CLOCK_MONOTONIC, &stop);
        double seconds = (stop.tv_sec - start.tv_sec) + (stop.tv_nsec - start.tv_nsec) * 1e-9;
        best = seconds < best ? seconds : best, total += seconds;
    }
    printf("%.9f", best);
}
"""


def beside_python(workload):
    rows, model = workload.rows()[:_ROWS], treecomp.compile(workload.source(), threads=1)
    with tempfile.TemporaryDirectory() as folder:
        treecomp.export(model.forest, library := Path(folder, "model.so"))
        Path(folder, "main.c").write_text(_PROGRAM)
        subprocess.run(["cc", "-O2", f"-DROWS={_ROWS}", "main.c", library], cwd=folder, check=True)
        in_c = float(subprocess.check_output(Path(folder, "a.out"), input=rows.tobytes()))
    times = {"Python": best_seconds(lambda: model.predict_raw(rows)), "C program": in_c}
    return {"workload": workload.name} | {name: f"{seconds / _ROWS * 1e9:,.0f}" for name, seconds in times.items()}
