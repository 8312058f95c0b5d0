"""The one way that anything here is timed."""

import time


def best_seconds(call, least_calls=3, least_seconds=0.5):
    """The quickest of several calls, after one to warm up."""
    call()
    times = []
    while len(times) < least_calls or sum(times) < least_seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
