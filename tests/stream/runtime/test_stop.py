"""A process ends in time, whatever it hangs in."""

import signal
import subprocess
import sys
import time

import pytest

from tests.support.deployment import until

PROGRAM = """
import ctypes, sys, threading
from functools import partial
from rulecast_stream.runtime import stop as module
from rulecast_stream.runtime.workers import WorkerPool

module._STARTING_DEADLINE_SECONDS = 0.1
module.DEADLINE_SECONDS = float(sys.argv[2])

def hang(library=ctypes.CDLL):
    '''Like Kafka's client, a lock in C goes on waiting through signals.'''
    libc, lock = library(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(lock)
    libc.pthread_mutex_lock(lock)

def work(mode, number, registry, stop):
    stop.has_started = mode != "starting"
    print("running", flush=True)
    if mode == "failed":
        stop.request("the cause")
    if mode == "gil":
        stop.wait(600)
        threading.Event().wait(0.3)
    hang(ctypes.PyDLL if mode == "gil" else ctypes.CDLL)

if __name__ == "__main__":
    stop = module.StopFlag.on_signals(has_deadline=True)
    if sys.argv[1] == "workers":
        WorkerPool(partial(work, "gil"), 1).join(stop)
    if sys.argv[1] == "stuck worker":
        WorkerPool(partial(work, "running"), 1).join(stop)
    work(sys.argv[1], 0, None, stop)
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(mode, deadline_seconds):
        (tmp_path / "program.py").write_text(PROGRAM)
        command = [sys.executable, tmp_path / "program.py", mode, str(deadline_seconds)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(process := subprocess.Popen(command, text=True, **pipes))
        assert process.stdout.readline() == "running\n"
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("mode", "status", "message"),
    [
        ("running", 1, "rulecast: could not stop within 0.6 s"),
        ("running", 1, "It was in hang (program.py:14), from work (program.py:"),
        ("failed", 1, "rulecast: the cause"),
        ("gil", 1, "in hang"),
        ("starting", 0, ""),
    ],
)
def test_a_stop_that_hangs_in_c_ends_at_the_deadline(start, mode, status, message):
    process = start(mode, 0.6)
    if mode != "failed":
        process.terminate()
    assert message in process.communicate(timeout=60)[1]
    assert process.returncode == status


def test_a_worker_that_hangs_says_where_and_fails_its_parent(start):
    process = start("stuck worker", 0.6)
    process.terminate()
    assert "It was in hang (program.py:" in process.communicate(timeout=60)[1]
    assert process.returncode == 1


@pytest.mark.parametrize("mode", ["running", "workers"])
def test_a_second_signal_ends_the_process_and_its_workers_at_once(start, mode):
    process = start(mode, 600)
    process.terminate()
    time.sleep(0.5)
    until(lambda: process.send_signal(signal.SIGINT) or process.poll(), pause=0.2)
    # The pipes close only once the workers have ended too.
    assert "stopped at once by a second signal" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
