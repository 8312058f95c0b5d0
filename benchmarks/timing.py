"""The one way that anything here is measured."""

import re
import time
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
