"""The one way that kernels are compiled."""

import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import numba

from rulecast_stream.jit.cache import KernelCache

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def kernel(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Compile with Numba on first use, keep the result on disk, and release the GIL."""
    return _kept(function)


def noalloc_kernel(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A `kernel` that allocates and returns no array, and so counts no references."""
    return _kept(function, _nrt=False)


def inline(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Compile a part of a kernel's inner loop. It must not allocate arrays.

    Without Numba's runtime, passing an array costs no atomic reference count. So a step may
    return an array only to another step: a kernel would release what was never acquired.
    """
    return _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def subroutine(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """A `inline` that may stay a call, so that the loop around it keeps its registers."""
    return _compile(function, _nrt=False, forceinline=False, no_cpython_wrapper=True)


def _kept(
    function: Callable[_Parameters, _Result], **options: bool
) -> Callable[_Parameters, _Result]:
    compiled = _compile(_named_by_sources(function), nogil=True, **options)
    compiled._cache = KernelCache(function)  # type: ignore[attr-defined]
    return compiled


def _compile(
    function: Callable[_Parameters, _Result], **options: bool
) -> Callable[_Parameters, _Result]:
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    return cast(Callable[_Parameters, _Result], compiled)


def _named_by_sources(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Numba names its cache file after the function, and misses edits to the files it calls."""
    function.__qualname__ += f"_{_sources_digest(Path(function.__code__.co_filename).parent):x}"
    return function


@cache
def _sources_digest(folder: Path) -> int:
    sources = (file.read_bytes() for file in sorted(folder.glob("*.py")))
    return zlib.crc32(
        b"".join(each for each in sources if b"rulecast_stream.jit" in each or b"numba" in each)
    )
