"""The kernels as they ship, with no bounds checks. Each test needs a process of its own."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.guard_pages import CACHE

SETUP = """
import numpy as np
from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.kernels import cells
from rulecast_stream.columns.scanner import Scanner
from tests.support.guard_pages import KernelGuard

guard = KernelGuard()

def scan(padding):
    Scanner(["a"]).scan_joined(bytearray(b'{"a":1}\\0' + bytes(padding)), np.array([7]), bytes)

def read_lengths(outputs, slot=0):
    cells.read_lengths(Columns(["a"], 8).cells, slot, np.empty(outputs))

def format_true(room):
    columns, sizes = Columns.from_events([{"a": True}], ["a"]), np.empty(1, np.uint8)
    rows, target = np.zeros(1, np.int64), np.empty(room, np.uint8)
    cells.format_cells(columns.cells, 0, rows, cells.new_scratch(), target, sizes)
"""


def run_unchecked(program):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(CACHE)}
    del environment["NUMBA_BOUNDSCHECK"]
    return subprocess.run(
        [sys.executable, "-c", program],
        cwd=CACHE.parents[1],
        env=environment,
        capture_output=True,
        text=True,
    )


def test_no_kernel_touches_a_guard_page_and_all_agree_with_orjson():
    done = run_unchecked("from tests.support.guard_pages import fuzz; fuzz(0, seeds=600)")
    assert done.returncode == 0, done.stderr
    calls = json.loads(done.stdout.partition("Kernel calls:")[2])
    kernels = "scan_events unescape_cells convert_strings match_documents split_arrays copy_strings"
    kernels += " find_repeats write_texts write_marks"
    assert all(calls[name] > 50 for name in kernels.split()), calls


@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        ("scan(padding=64)", "scan(padding=40)"),
        ("read_lengths(8)", "read_lengths(9)"),
        ("guard.at_end = False; read_lengths(8)", "read_lengths(8, slot=-2)"),
        ("format_true(room=4)", "format_true(room=3)"),
    ],
    ids=["too little padding", "a read past the end", "a read before the start", "a write"],
)
def test_an_access_out_of_bounds_crashes(sound, faulty):
    done = run_unchecked(f"{SETUP}\n{sound}\nprint('sound', flush=True)\n{faulty}")
    assert done.stdout == "sound\n", done.stderr
    assert -done.returncode in (signal.SIGSEGV, signal.SIGBUS)
