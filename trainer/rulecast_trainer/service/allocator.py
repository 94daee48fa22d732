"""Tuning glibc's malloc, so that memory freed by one model's training serves the next model.

With another C library these functions do nothing. docs/scale.md gives the measured savings.
"""

import ctypes
import platform

_M_ARENA_MAX = -8  # From malloc.h.
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def limit_malloc_arenas() -> None:
    """Threads started from now on share the existing arenas.

    Otherwise each gets its own, and free memory at the top of one survives `trim_heap`.
    """
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Return free pages to the system, including those between blocks that are still in use."""
    if _glibc:
        _glibc.malloc_trim(0)
