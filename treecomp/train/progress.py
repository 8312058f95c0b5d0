"""The progress bar that `verbose` asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock


@contextmanager
def progress(verbose: object, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Gives a function that any thread may tell how many units are done. The bar goes to standard error."""
    if not verbose:
        yield lambda done: None
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=unit, desc="Training") as bar:
        lock = Lock()

        def report(done: int) -> None:
            with lock:
                bar.update(max(0, done - bar.n))

        yield report
