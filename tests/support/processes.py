"""Looking into a process: its memory, and its kernels."""

import gc
from pathlib import Path


def peak_memory(process_id):
    """In bytes, or 0 off Linux. A child's `ru_maxrss` would start from its parent's."""
    status = Path(f"/proc/{process_id}/status")
    return (
        int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 if status.exists() else 0
    )


def loaded_kernels():
    """How many this process has compiled or read from disk, counting each set of types."""
    from numba.core.dispatcher import Dispatcher

    gc.unfreeze()  # Frozen objects are not listed.
    return sum(len(each.overloads) for each in gc.get_objects() if isinstance(each, Dispatcher))
