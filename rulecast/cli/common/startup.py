"""Tuning the process for a command that reads files and exits. docs/data.md gives the savings."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Arrow imports pandas, and Numba imports BLAS, only to see whether they are installed.
_UNUSED_MODULES = ("pandas", "scipy.linalg")


class _ImportBlocker:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNUSED_MODULES:
            raise ModuleNotFoundError(f"{name} is not loaded by this command", name=name)


@contextmanager
def fast_startup() -> Iterator[None]:
    """Only for work that needs neither pandas nor scikit-learn, which cannot load within it."""
    blocker, thresholds = _ImportBlocker(), gc.get_threshold()
    sys.meta_path.insert(0, blocker)
    gc.set_threshold(200_000)  # Importing Numba makes many objects and little garbage.
    bytes(30 * 2**20)  # Freeing this raises glibc's mmap threshold, so batches reuse memory.
    try:
        yield
    finally:
        gc.freeze()  # Or the interpreter would visit every object once more at exit.
        gc.set_threshold(*thresholds)
        sys.meta_path.remove(blocker)
