"""`treecomp check` and `treecomp bench`: the compiled model beside the library that wrote its file."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from treecomp.backends.host import host_target
from treecomp.choices import CpuName
from treecomp.cli.libraries import Labels, oracle_for, with_labels
from treecomp.cli.reports import Grid, Report
from treecomp.cli.tables.dialect import Dialect
from treecomp.errors import InputError
from treecomp.ir import Array, Forest, Unlisted
from treecomp.ir.probes import probe_rows
from treecomp.passes.absorbing import absorbed
from treecomp.predict import compile
from treecomp.rows import as_batches
from treecomp.rows.columns import Column, Labelled, as_objects

_MOST_ROWS = 20_000
_MOST_VALUES = 2**22
_BATCH_SIZES = (1, 100, 20_000)
_SECONDS = 0.3  # for each size and each side
_MOST_BATCHES = 50
_MADE_UP_LABELS = 20


def _batches(forest: Forest, path: Path | None, dialect: Dialect) -> Iterator[tuple[Array, Labels]]:
    hashed = forest.columns.hashed
    if path is None:
        n_rows = max(1, min(_MOST_ROWS, _MOST_VALUES // forest.columns.count))
        yield probe_rows(absorbed(forest), n_rows), {j: _made_up_labels(forest, j, n_rows) for j in hashed}
        return
    from treecomp.cli.tables.files import open_table
    from treecomp.cli.tables.model_rows import model_batches

    with open_table(path, dialect) as table:
        for frame, _ in model_batches(table, absorbed(forest).inputs, []):
            if not len(frame):
                continue
            _, (batch,) = as_batches(frame, forest.inputs, whole=True)
            rows = np.array(batch.piece(0, len(batch), forest.inputs).values, np.float64, order="C")
            rows[:, hashed] = 0
            yield rows, {j: _labels(frame.columns[j], j in forest.columns.ignored) for j in hashed}


def _made_up_labels(forest: Forest, column: int, n_rows: int) -> Array:
    """A model keeps only the hashes of its labels, apart from those that a pipeline replaces."""
    categories = forest.columns.categories[column]
    unlisted = [] if categories.unlisted is Unlisted.REFUSED else map(str, range(_MADE_UP_LABELS))
    labels = as_objects([*categories.labels, *unlisted])
    return labels[np.random.default_rng(column).integers(len(labels), size=n_rows)]


def _labels(column: Column, is_ignored: bool) -> Array:
    return np.full(len(column), "", object) if is_ignored else Labelled.of(column).objects()


def compare(model_path: Path, forest: Forest, path: Path | None, dialect: Dialect) -> Report:
    name, oracle = oracle_for(model_path, forest)
    model = compile(forest)
    n_rows = n_differ = 0
    largest = 0.0
    first = None
    for rows, labels in _batches(forest, path, dialect):
        found = model.predict_raw(with_labels(rows, labels)).reshape(len(rows), -1)
        expected = oracle(rows, labels).reshape(found.shape)
        differs = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
        if len(wrong := np.flatnonzero(differs.any(axis=1))):
            first = first or n_rows + int(wrong[0]) + 1
            largest = max(largest, float(np.abs(found[differs] - expected[differs]).max()))
        n_rows += len(rows)
        n_differ += len(wrong)
    if not n_rows:
        raise InputError(f"{path} has no rows to check")
    return {
        "compared_with": name,
        "rows": n_rows,
        "rows_that_differ": n_differ,
        "first_row_that_differs": first,
        "largest_difference": largest,
    }


def time_both(model_path: Path, forest: Forest, path: Path | None, dialect: Dialect, cpu: CpuName | None) -> Report:
    start = time.perf_counter()
    model = compile(forest, threads=1, cpu=cpu)
    seconds = time.perf_counter() - start
    name, oracle = oracle_for(model_path, forest)
    rows, labels = next(_batches(forest, path, dialect), (np.empty(0), {}))
    lines = []
    for size in sorted({min(size, len(rows)) for size in _BATCH_SIZES} - {0}):
        # Several batches take turns, since one would flatter the CPU's branch predictor.
        starts = range(0, len(rows) - size + 1, size)[:_MOST_BATCHES]
        picks = [slice(first, first + size) for first in starts]
        batches = [(rows[pick], {j: column[pick] for j, column in labels.items()}) for pick in picks]
        ours = _microseconds(lambda *batch: model.predict_raw(with_labels(*batch)), batches)
        theirs = _microseconds(oracle, batches)
        lines.append([size, ours, theirs, theirs / ours])
    return {
        "compared_with": name,
        "cpu": host_target(cpu).name,
        "seconds_to_compile": seconds,
        "microseconds_a_call": Grid(["rows", "treecomp", "source", "lead"], lines),
    }


def _microseconds(call: Callable[[Array, Labels], Array], batches: list[tuple[Array, Labels]]) -> float:
    times: list[float] = []
    while len(times) < 2 or sum(times) < _SECONDS:
        start = time.perf_counter()
        for batch in batches:
            call(*batch)
        times.append(time.perf_counter() - start)
    return min(times) / len(batches) * 1e6
