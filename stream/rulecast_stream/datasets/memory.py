"""Handing freed memory back to the system."""

import ctypes

import pyarrow as pa


def give_back_memory() -> None:
    """Allocators keep what each thread has freed for that thread, and a scan's threads are gone.

    Over five models that came to a third of the trainer's peak.
    """
    pa.default_memory_pool().release_unused()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # Only glibc has it, or needs it.
        trim(0)
