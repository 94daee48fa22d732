"""The decorators that compile kernels and their helpers with Numba."""

from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba

from rulecast_stream.jit.cache import KernelCache
from rulecast_stream.jit.sources import sources_checksum

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def kernel(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Compile with Numba on first use, cache the result on disk, and release the GIL."""
    return _compile_cached(function)


def noalloc_kernel(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A `kernel` without reference counting. It must neither allocate nor return an array."""
    return _compile_cached(function, _nrt=False)


def inline(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Compile a helper that is inlined into kernels. It must not allocate arrays.

    Without Numba's runtime, passing an array costs no atomic reference count. So a helper may
    return an array only to another helper: a `kernel` would release a reference it never took.
    """
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def subroutine(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Like `inline`, but it may stay a call, which leaves the calling loop its registers."""
    return _compile(function, _nrt=False, forceinline=False, no_cpython_wrapper=True)


def _compile_cached(
    function: Callable[_Parameters, _Result], **options: bool
) -> Callable[_Parameters, _Result]:
    # Numba names its cache files after the function, so changed sources never load stale code.
    function.__qualname__ += f"_{sources_checksum(Path(function.__code__.co_filename)):x}"
    compiled = _compile(function, nogil=True, **options)
    compiled._cache = KernelCache(function)  # type: ignore[attr-defined]
    return compiled


def _compile(
    function: Callable[_Parameters, _Result], **options: bool
) -> Callable[_Parameters, _Result]:
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    return cast(Callable[_Parameters, _Result], compiled)
