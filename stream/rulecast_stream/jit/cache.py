"""The disk cache of compiled kernels. Unlike Numba's own, it can load from a read-only folder."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from llvmlite import binding
from numba import config
from numba.core import caching

log = logging.getLogger(__name__)

# The CPU features that x86-64-v3 adds to baseline x86-64, as LLVM names them.
_X86_64_V3 = (
    *("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"),
    *("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"),
)


@cache
def portable_processors() -> tuple[str, ...]:
    """The families of processors whose code this machine can run, the fastest first."""
    with suppress(RuntimeError):  # LLVM cannot list every processor's features.
        features = binding.get_host_cpu_features()
        if config.ENABLE_AVX and all(map(features.get, _X86_64_V3)):
            return "x86-64-v3", "generic"
    return ("generic",)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """Tries Numba's cache in a writable folder, then the kernels precompiled at installation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        try:
            self._writable = caching.FunctionCache(function)
        except RuntimeError:
            self._writable = caching.NullCache()

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(OSError):  # Such as another user's files, which this one may not read.
            if found := self._writable.load_overload(signature, context):
                return found
        with suppress(OSError):
            if found := self._load_installed(signature, context):
                return found
        _log_compiling_once(can_cache=self._writable.cache_path is not None)
        log.debug("Compiling %s%s", self._function.__name__, signature)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # On a full disk, the next start just compiles again.
            self._writable.save_overload(signature, compiled)

    def _load_installed(self, signature: Any, context: Any) -> Any:
        if config.BOUNDSCHECK:  # Installed kernels check no bounds.
            return None
        families = portable_processors() if config.CPU_NAME is None else ()
        caches = (_InstalledCache(self._function, family) for family in (None, *families))
        return next(filter(None, (each.load_overload(signature, context) for each in caches)), None)


class _ReadOnlyLocator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        pass


class _InstalledCache(caching.FunctionCache):  # type: ignore[misc]
    """The kernels stored beside the source, for a CPU family, or with None for this exact CPU."""

    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_ReadOnlyLocator,)

    def __init__(self, function: Callable[..., Any], family: str | None) -> None:
        super().__init__(function)
        self._family = family

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        signature, target, code = super()._index_key(signature, codegen)
        return signature, (target[0], self._family, "") if self._family else target, code


@cache
def _log_compiling_once(*, can_cache: bool) -> None:
    if can_cache:
        log.info("Compiling kernels for this machine; later starts will be quicker")
    else:
        log.warning(
            "Compiling kernels at every start, since no folder can keep them; "
            "set NUMBA_CACHE_DIR to a writable one"
        )
