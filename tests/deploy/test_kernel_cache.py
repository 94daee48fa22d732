"""A kernel in an installation that, like the home folder, cannot be written to."""

import os
import subprocess
import sys

import pytest

from rulecast_stream.jit.cache import portable_processors
from tests.deploy.image import ROOT

PROGRAM = """
from rulecast_stream.jit.decorators import kernel

@kernel
def twice(number):
    return 2 * number

print(twice(21), "compiled" if twice.stats.cache_misses else "loaded")
"""
PORTABLE = {"NUMBA_CPU_NAME": portable_processors()[0], "NUMBA_CPU_FEATURES": ""}


@pytest.fixture
def run(bubblewrap, tmp_path):
    (package := tmp_path / "package").mkdir()
    (package / "program.py").write_text(PROGRAM)
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}

    def run(writable=None, **variables):
        mounts = [
            "--ro-bind",
            "/",
            "/",
            *(["--bind", *[tmp_path / writable] * 2] if writable else []),
        ]
        done = subprocess.run(
            ["bwrap", "--unshare-user", *mounts, sys.executable, package / "program.py"],
            env=environment | {"PYTHONPATH": str(ROOT)} | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_an_installation_with_no_kernels_compiles_them_each_time(run):
    assert [run(), run()] == ["42 compiled", "42 compiled"]


def test_a_writable_cache_folder_keeps_them(run, tmp_path):
    (tmp_path / "kept").mkdir()
    runs = [run("kept", NUMBA_CACHE_DIR=str(tmp_path / "kept")) for _ in range(2)]
    assert runs == ["42 compiled", "42 loaded"]


@pytest.mark.parametrize("processor", [{}, PORTABLE], ids=["this processor", "its family"])
def test_installed_kernels_are_read_though_they_cannot_be_written(run, processor):
    assert [run("package", **processor), run()] == ["42 compiled", "42 loaded"]


def test_installed_kernels_that_do_not_suit_are_passed_over(run, tmp_path):
    run("package", **PORTABLE)
    assert run(NUMBA_BOUNDSCHECK="1") == "42 compiled"
    needs_avx = PORTABLE["NUMBA_CPU_NAME"] != "generic"
    assert run(NUMBA_ENABLE_AVX="0") == ("42 compiled" if needs_avx else "42 loaded")
    (tmp_path / "package" / "program.py").write_text(PROGRAM.replace("2 *", "3 *"))
    assert run() == "63 compiled"
