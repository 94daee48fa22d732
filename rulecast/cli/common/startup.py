"""Starting a command that needs Arrow and Numba in half the time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rulecast_stream.runtime.memory import reuse_freed_memory

# Arrow loads pandas, and Numba loads BLAS, only to see whether they are installed.
_UNNEEDED = ("pandas", "scipy.linalg")


class _Hider:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _UNNEEDED:
            raise ModuleNotFoundError(f"{name} is not loaded by this command", name=name)


@contextmanager
def lean_start() -> Iterator[None]:
    """For work that needs neither pandas nor scikit-learn."""
    hider, thresholds = _Hider(), gc.get_threshold()
    sys.meta_path.insert(0, hider)
    gc.set_threshold(200_000)  # Loading makes many objects and little garbage.
    reuse_freed_memory()
    try:
        yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)
        sys.meta_path.remove(hider)
