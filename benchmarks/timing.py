"""The one way that anything here is measured."""

import re
import time
from itertools import cycle
from pathlib import Path


def ours(model):
    """The method of a compiled model that gives its scores, as the peers' do."""
    if model.forest.output.outlier_score is not None:
        return model.score_samples
    return model.predict if model.classes_ is None else model.predict_proba


def megabytes(name):
    """This process's VmRSS, the memory that it holds, or VmHWM, the most that it has held."""
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def best_seconds(call, least_calls=3, least_seconds=0.5):
    """The quickest of several calls, after one to warm up."""
    call()
    times = []
    while len(times) < least_calls or sum(times) < least_seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def batches_of(rows, size, most=2000):
    """Different rows for each call, since repeating them would flatter caches and the branch predictor."""
    return [rows[start : start + size] for start in range(0, rows.shape[0] - size + 1, size)[:most]]


def call_seconds(calls, rounds=5, seconds_a_round=0.02):
    """For each name's function and batches: the median and the 99th percentile of a call's time.

    The functions take turns, so that all meet the same noise, and each figure is that of its best round.
    """
    figures, pending = {name: [] for name in calls}, {name: cycle(batches) for name, (_, batches) in calls.items()}
    for _ in range(rounds):
        for name, (call, _) in calls.items():
            times, end = [], time.perf_counter() + seconds_a_round
            while len(times) < 2 or time.perf_counter() < end:
                batch, start = next(pending[name]), time.perf_counter()
                call(batch)
                times.append(time.perf_counter() - start)
            times.sort()
            figures[name].append((times[(len(times) - 1) // 2], times[len(times) * 99 // 100]))
    return {name: tuple(map(min, zip(*own, strict=True))) for name, own in figures.items()}
