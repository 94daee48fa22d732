import os
import signal
import time
from pathlib import Path

import pytest

from rulecast_stream.core.errors import RulecastError
from rulecast_stream.runtime.stop import StopFlag
from rulecast_stream.runtime.workers import WorkerPool
from tests.support.deployment import above, until


def workers_of(service):
    pid = service.process.pid
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [
        int(each)
        for each in children
        if b"spawn_main" in Path(f"/proc/{each}/cmdline").read_bytes()
    ]


def test_workers_are_counted_checked_and_stopped_as_one_process(site):
    scorer = site.create_topics().start("scorer", "--workers", "2", "--from", "earliest")
    assert scorer.get("/healthz")[0] == 200  # Though they are still starting.
    scorer.wait_until("assigned_partitions", 3)
    assert scorer.get("/readyz")[0] == 503

    site.publish(above("size", 89))
    until(lambda: scorer.get("/readyz")[0] == 200, site.logs)
    site.send([b"{"], site.control_topic, key="rules/garbled")
    until(lambda: scorer.log.count("Refused rules/garbled") == 2, site.logs)
    site.send([*({"size": number % 100} for number in range(3000)), *[b"[]"] * 9, *[{}] * 6, None])
    site.drain("scorer")
    truth = {
        "events_total": 3016,
        "null_events_total": 1,
        "dead_letters_total": 9,
        "judged_events_total": 3006,
        "missing_field_events_total": 6,
        "anomalies_total": 300,
        "rule_anomalies_total": 300,
        "rejected_documents_total": 1,
        "live_rules": 1,
        "assigned_partitions": 3,
    }
    until(lambda: scorer.metric("assigned_partitions") == 3, site.logs)
    assert {name: scorer.metric(name) for name in truth} == truth
    assert len(site.anomalies()) == 300

    # One worker that hangs makes the whole process' progress stand still, and no counter falls.
    workers = workers_of(scorer)
    os.kill(workers[0], signal.SIGSTOP)
    try:
        hung_at = time.time()
        assert scorer.metric("events_total") == 3016
        assert scorer.metric("progress_timestamp_seconds") <= hung_at
    finally:
        os.kill(workers[0], signal.SIGCONT)
    until(lambda: scorer.metric("progress_timestamp_seconds") > hung_at, site.logs)

    scorer.stop()
    assert not any(Path(f"/proc/{each}").exists() for each in workers)


def test_a_worker_that_dies_ends_the_process_so_that_it_is_restarted(site):
    archiver = site.create_topics().start("archiver", "--workers", "2").joined()
    os.kill(workers_of(archiver)[0], signal.SIGKILL)
    assert archiver.process.wait(120) == 1
    assert "ended with status -9" in archiver.log


def crash_in_the_last_flush(number, registry, stop):
    stop.has_started = True
    stop.wait(120)
    raise MemoryError


def test_a_worker_that_fails_while_stopping_fails_the_process():
    stop = StopFlag()
    stop.request()
    with pytest.raises(RulecastError, match="worker 0 ended with status 1"):
        WorkerPool(crash_in_the_last_flush, 1).join(stop)
