import ctypes
import platform
import runpy

from rulecast_trainer.service import allocator


def test_without_glibc_no_c_library_is_loaded(monkeypatch):
    """On Windows, `ctypes.CDLL(None)` raises."""
    loaded = []
    monkeypatch.setattr(platform, "libc_ver", lambda: ("", ""))
    monkeypatch.setattr(ctypes, "CDLL", loaded.append)
    module = runpy.run_path(allocator.__file__)
    module["limit_malloc_arenas"]()
    module["trim_heap"]()
    assert loaded == []
