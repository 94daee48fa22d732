"""Making a short command start and end sooner."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reduced_gc() -> Iterator[None]:
    """Collects garbage less often: importing Numba makes many objects and little garbage."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.freeze()  # Or the interpreter would visit them all once more at exit.
        gc.set_threshold(*thresholds)
