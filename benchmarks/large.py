"""Models of production size: a call's time beside the fastest peer's, and what loading them takes."""

import json
import subprocess
import sys
from contextlib import suppress
from statistics import geometric_mean

import numpy as np

import treecomp
from benchmarks import peers
from benchmarks.timing import batches_of, best_seconds, call_seconds, ours
from benchmarks.workloads import PRODUCTION

SIZES = (1, 16, 128, 10_000)
_ROWS_FOR_THREADS = 40_000
# Each library is imported before the clock starts, and before the peak of memory is reset.
_LOAD = """
import json, pathlib, sys, time
from benchmarks.timing import megabytes
from {library} import load
pathlib.Path("/proc/self/clear_refs").write_text("5")
before, start = megabytes("VmRSS"), time.perf_counter()
model = load(sys.argv[1])
print(json.dumps([time.perf_counter() - start, megabytes("VmHWM") - before]))
"""


def fastest_peers(workload, model):
    """For each size: the fastest peer's name, its seconds a call, and ours. Each peer gets the rows that suit it."""
    rows = workload.rows()
    predictors = {}
    for name, make in peers.IN_PROCESS.items():
        with suppress(peers.UnableError):
            predict = make(workload)
            if peers.agrees(predict(rows[:200]), ours(model)(rows[:200])):
                predictors[name] = predict

    found = {}
    for size in SIZES:
        batches = batches_of(rows, size)
        calls = {name: (predict, batches) for name, predict in predictors.items()}
        for name in calls.keys() & {"lignum", "lignum compiled"}:
            calls[f"{name}, float64"] = predictors[name], [batch.astype(np.float64) for batch in batches]
        if workload.library == "catboost":
            calls["library, column-major"] = predictors["library"], list(map(np.asfortranarray, batches))
        trial = call_seconds(calls, rounds=1, seconds_a_round=0.05)
        fastest = min(trial, key=trial.get)
        final = call_seconds({fastest: calls[fastest], "treecomp": (ours(model), batches)}, 3, seconds_a_round=0.1)
        found[size] = fastest.split(",")[0], final[fastest][0], final["treecomp"][0]
    return found


def leads(cpu=None):
    by_model = []
    for workload in PRODUCTION:
        found = fastest_peers(workload, treecomp.compile(workload.source(), threads=1, cpu=cpu))
        by_model.append([theirs / mine for _, theirs, mine in found.values()])
        cells = {
            f"{size:,}": f"{mine * 1e6:,.1f} ({theirs / mine:.1f}x {peer})"
            for size, (peer, theirs, mine) in found.items()
        }
        yield {"model": workload.name} | cells
    means = [f"{geometric_mean(of_size):.1f}x" for of_size in zip(*by_model, strict=True)]
    yield {"model": f"geometric mean: {geometric_mean(np.ravel(by_model)):.1f}x"} | dict(zip(cells, means, strict=True))


def start_and_threads(workload):
    forest = treecomp.load(workload.source())
    one, two = (treecomp.compile(forest, threads=threads) for threads in (1, 2))
    rows = np.resize(workload.rows(), (_ROWS_FOR_THREADS, forest.columns.count))
    alone, shared = (best_seconds(lambda model=model: model.predict_raw(rows)) for model in (one, two))
    return {
        "model": workload.name,
        "nodes": f"{forest.n_nodes:,}",
        "seconds to compile": f"{best_seconds(lambda: treecomp.compile(treecomp.load(forest)), 1):.2f}",
        "two threads": f"{alone / shared:.2f}x",
    }


def loading(workload):
    path = workload.source()
    size = path.stat().st_size / 2**20
    cells = {"model": workload.name, "MB": f"{size:.0f}"}
    for library in "treecomp", "lignum":
        command = [sys.executable, "-c", _LOAD.format(library=library), path]
        seconds, peak = min(json.loads(subprocess.check_output(command)) for _ in range(3))
        cells |= {f"{library}, s": f"{seconds:.2f}", f"{library}, peak over file": f"{peak / size:.1f}"}
    return cells
