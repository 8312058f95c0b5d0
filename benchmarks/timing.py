"""The one way that anything here is timed."""

import time


def ours(model):
    """The method of a compiled model that gives its scores, as the peers' do."""
    if model.forest.output.outlier_score is not None:
        return model.score_samples
    return model.predict if model.classes_ is None else model.predict_proba


def best_seconds(call, least_calls=3, least_seconds=0.5):
    """The quickest of several calls, after one to warm up."""
    call()
    times = []
    while len(times) < least_calls or sum(times) < least_seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
