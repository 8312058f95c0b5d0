"""Times treecomp beside its peers, and prints the tables of docs/performance.md.

python -m benchmarks.run [SECTION or WORKLOAD ...]
"""

import compileall
import functools
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

import treecomp
from benchmarks import (
    chart,
    embedded,
    explaining,
    inputs,
    large,
    library_call,
    limits,
    pipelines,
    production,
    quality,
    real_tables,
    sweep,
    training,
)
from benchmarks.peers import PEERS, UnableError, agrees, library
from benchmarks.tables import numeric_inputs, table_inputs
from benchmarks.timing import best_seconds, ours
from benchmarks.workloads import FOLDER, HEADLINE, PRODUCTION, TABLES, WORKLOADS
from treecomp.backends.host import host_target

BATCH, LARGE_BATCH, SMALL_BATCHES = 20_000, 200_000, (10, 100, 1000)
FIRST_BATCH = """
import sys, numpy, treecomp
model = treecomp.compile(sys.argv[1], backend=sys.argv[2], strategy=sys.argv[3])
model.predict(numpy.zeros((int(sys.argv[4]), model.forest.columns.count), "float32"))
"""


def print_table(title, rows):
    """Print each row, a dict of cells, as soon as it is measured."""
    for number, row in enumerate(rows):
        if not number:
            print(f"\n## {title}\n")
            print("| " + " | ".join(row) + " |\n|---" + "|--:" * (len(row) - 1) + "|")
        print("| " + " | ".join(row.values()) + " |", flush=True)


def per_row(seconds, rows):
    nanoseconds = seconds / len(rows) * 1e9
    return f"{nanoseconds:,.{int(nanoseconds < 20)}f}"


def against_peers(workload):
    rows = workload.rows()[:BATCH]
    models = [treecomp.compile(workload.source(), backend=backend, threads=1) for backend in ("llvm", "c")]
    for model in models:
        with suppress(UnableError):
            np.testing.assert_array_equal(model.predict_raw(rows), library(workload, raw=True)(rows))
    cells, peers = {"workload": workload.name}, []
    for name, measure in PEERS.items():
        try:
            seconds, answers = measure(workload, rows)
        except UnableError:
            cells[name] = "-"
            continue
        is_right = agrees(answers, ours(models[0])(rows))
        cells[name] = per_row(seconds, rows) if is_right else "wrong"
        peers += [seconds] if is_right else []
    llvm, c = (best_seconds(lambda model=model: ours(model)(rows)) for model in models)
    return cells | {"treecomp": per_row(llvm, rows), "its C": per_row(c, rows), "lead": f"{min(peers) / llvm:.1f}x"}


def other_calls(workload):
    one, two = (treecomp.compile(workload.source(), threads=threads) for threads in (1, 2))
    rows, cells = workload.rows(), {"workload": workload.name}
    for size in SMALL_BATCHES:
        batches = np.split(rows[: size * 100], 100)  # repeating one row would flatter the branch predictor
        seconds = best_seconds(lambda batches=batches: [one.predict(batch) for batch in batches])
        cells[f"{size:,} rows, µs"] = f"{seconds / len(batches) * 1e6:.1f}"
    for name, batch in ("float64", rows[:BATCH].astype(float)), ("column-major", np.asfortranarray(rows[:BATCH])):
        cells[f"{name}, ns/row"] = per_row(best_seconds(lambda batch=batch: one.predict(batch)), batch)
    many = np.resize(rows, (LARGE_BATCH, rows.shape[1]))
    alone, shared = (best_seconds(lambda model=model: model.predict(many), 10) for model in (one, two))
    return cells | {"two threads": f"{alone / shared:.2f}x"}


def start_up(workload):
    cells, source = {"workload": workload.name}, workload.source()
    for backend, strategy in ("llvm", "auto"), ("c", "auto"), ("llvm", "branches"):
        if workload.library == "sklearn":  # it has no file, so this is the compile alone
            start = functools.partial(treecomp.compile, source, backend=backend, strategy=strategy)
        else:
            command = [sys.executable, "-c", FIRST_BATCH, source, backend, strategy, str(BATCH)]
            start = functools.partial(subprocess.run, command, check=True)
        cells[f"{backend}, {strategy}"] = f"{best_seconds(start, 1):.2f}"
    return cells


def prediction(chosen):
    plain = [workload for workload in chosen if workload not in TABLES]
    headline = [workload for workload in chosen if workload in HEADLINE]
    print_table(f"Nanoseconds a row, in batches of {BATCH:,} on one thread", map(against_peers, plain))
    print_table("Other calls", map(other_calls, headline))
    print_table("Seconds from starting Python to the first batch", map(start_up, headline))
    tables = (row for workload in chosen if workload in TABLES for row in table_inputs(workload))
    print_table("Labelled frames and sparse rows: microseconds a call, and the lead over the library", tables)
    if HEADLINE[0] in chosen:
        print_table(f"{HEADLINE[0].name} by kind of input: microseconds a call", numeric_inputs(HEADLINE[0]))


def single_rows():
    print_table("Microseconds for one row: the median, and the 99th percentile", map(sweep.one_row, HEADLINE))


def production_size():
    for cpu in [host_target().name] + ["avx2"] * host_target().name.startswith("avx512"):
        print_table(f"Microseconds a call with {cpu}, and the lead over the fastest peer", large.leads(cpu))
    print_table("Compiling, and threads", map(large.start_and_threads, PRODUCTION))


def loading():
    files = [workload for workload in PRODUCTION if workload.library != "sklearn"]
    print_table("Loading a file", map(large.loading, files))


def records():
    print_table("Records and small frames: microseconds a call, and the lead over lignum", inputs.beside_lignum())


def whole_pipelines():
    print_table("Pipelines: one record, and a batch", pipelines.all_pipelines())


def every_shape():
    results = [sweep.measure(case) for case in sweep.CASES]
    print_table("The lead over the fastest peer, by rows in a call", map(sweep.leads, results))
    print_table("The time of auto, over that of the best strategy", filter(None, map(sweep.regrets, results)))
    print(f"\nThe chart is {chart.draw(results, FOLDER.parent / 'sweep.svg')}")


def at_the_limit():
    print_table("Nanoseconds a row, at best and as measured", map(limits.beside_the_limit, HEADLINE[:-1]))


def classic_training():
    print_table("Training trees, forests and AdaBoost", training.against_peers(training.CLASSIC_RUNS))
    print_table("Seconds to import treecomp.train and fit", training.first_fits(["RandomForestClassifier"]))


def headers():
    if shutil.which("arm-none-eabi-gcc"):
        print_table("Headers on Cortex-M", embedded.against_peers())
    else:
        print(f"\nHeaders are not measured. {embedded.__doc__.splitlines()[-1]}")
    print_table("Nanoseconds a row, from Python and from a C program", map(library_call.beside_python, HEADLINE))


def boosting():
    print_table("Training gradient boosting", training.against_peers(training.BOOSTING_RUNS))
    print_table("Seconds to import treecomp.train and fit", training.first_fits(["GradientBoostingClassifier"]))


def boosting_quality():
    print_table("Loss with defaults, on the held-out tables", quality.with_defaults(real_tables.HELD_OUT))


def tuning():
    print_table("Loss with defaults, on the tables that they were chosen on", quality.with_defaults(real_tables.TUNING))
    print_table("Loss at equal settings, over the library's", quality.at_equal_settings())


def explanations():
    print_table(f"Seconds to explain {explaining.ROWS:,} rows", map(explaining.against_peers, explaining.CHOSEN))


def in_production():
    print_table("Scoring a CSV file", production.csv_files())
    print_table("Seconds for two million rows on two workers", production.on_clusters())
    print_table("Megabytes held by a long-lived process", production.long_lives())


SECTIONS = {
    "prediction": lambda: prediction([workload for workload in WORKLOADS.values() if workload not in PRODUCTION]),
    "row": single_rows,
    "large": production_size,
    "loading": loading,
    "inputs": records,
    "pipelines": whole_pipelines,
    "sweep": every_shape,
    "limits": at_the_limit,
    "explaining": explanations,
    "trees": classic_training,
    "boosting": boosting,
    "quality": boosting_quality,
    "tuning": tuning,
    "embedded": headers,
    "production": in_production,
}


def main(names):
    if unknown := set(names) - WORKLOADS.keys() - SECTIONS.keys():
        sys.exit(f"there is no {unknown.pop()}; choose from {', '.join([*SECTIONS, *WORKLOADS])}")
    compileall.compile_dir(Path(treecomp.__file__).parent, quiet=1)  # as an installation would
    print(f"Vector instructions: {host_target().name}")
    prediction([WORKLOADS[name] for name in names if name in WORKLOADS])
    for name in names or SECTIONS:
        if name in SECTIONS:
            SECTIONS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
