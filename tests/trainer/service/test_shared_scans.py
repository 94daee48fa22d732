import signal
import threading
import time
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pytest

from rulecast_stream.datasets.scope import CountJob, Scope
from rulecast_stream.datasets.source import open_data
from rulecast_stream.runtime.stop import Stopped
from rulecast_trainer.service.shared_scans import share_scans

COUNT = CountJob(Scope())


@pytest.fixture
def source():
    """Also checks that the test leaves no thread behind."""
    before = set(threading.enumerate())
    yield open_data(pa.table({"n": range(7)}))
    assert set(threading.enumerate()) <= before


def test_functions_take_turns_in_order_and_wait_for_one_scan(source, monkeypatch):
    log, scan = [], source.scan
    monkeypatch.setattr(source, "scan", lambda jobs: log.append(len(jobs)) or scan(jobs))

    def count(name, scans, shared):
        rows = 0
        for _ in range(scans):
            time.sleep(0.05 * (name == "a"))  # The others would overtake it if they could run.
            log.append(name)
            rows += shared.run(COUNT).rows
        return rows

    scans = {"a": 2, "none": 0, "b": 3, "c": 1}
    outcomes = share_scans(source, {name: partial(count, name, scans[name]) for name in scans})
    assert list(outcomes.items()) == [("a", 14), ("none", 0), ("b", 21), ("c", 7)]
    assert log == ["a", "b", "c", 3, "a", "b", 2, "b", 1]


def test_a_function_that_raises_between_scans_stops_no_other(source):
    outcomes = share_scans(
        source,
        {
            "bad": lambda shared: shared.run(COUNT).rows / 0,
            "good": lambda shared: shared.run(COUNT).rows + shared.run(COUNT).rows,
        },
    )
    assert isinstance(outcomes["bad"], ZeroDivisionError)
    assert outcomes["good"] == 14


def test_a_stop_during_a_scan_unwinds_every_function(source):
    def stop(_):
        raise Stopped

    def persistent(name, shared):
        try:
            with suppress(Exception):
                shared.run(COUNT)
            log.append("went on")
        finally:
            log.append(name)
            shared.run(COUNT)  # It must not wait for a scan that will never come.

    log, source.on_progress = [], stop
    with pytest.raises(Stopped):
        share_scans(source, {name: partial(persistent, name) for name in "ab"})
    assert log == ["a", "b"]


def test_ctrl_c_during_a_turn_ends_the_running_and_the_waiting(source):
    def interrupt(shared):
        shared.run(COUNT)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        shared.run(COUNT)
        log.append("went on")

    log, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    functions = {"running": interrupt, "waiting": lambda shared: log.append(shared.run(COUNT))}
    try:
        with pytest.raises(KeyboardInterrupt):
            share_scans(source, functions)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert log == []
