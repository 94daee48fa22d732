"""`OffsetCommitter` by itself: when it flushes, stores, discards and retries."""

from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from rulecast_stream.core.errors import OutputFailed
from rulecast_stream.kafka.committer import OffsetCommitter
from rulecast_stream.kafka.loop_metrics import LoopMetricsBuffer
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import ConsumerMetrics

FIRST, SECOND = Partition("requests", 0), Partition("requests", 1)


class RecordingHandler:
    """`calls` lists its flushes and discards, and the offsets stored, in order."""

    def __init__(self):
        self.calls, self.fails = [], False

    def is_due(self, waited_seconds):
        return waited_seconds >= 5

    def flush(self):
        self.calls.append("flush")
        if self.fails:
            raise OutputFailed("the disk is full")

    def discard(self):
        self.calls.append("discard")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=100, monotonic=lambda: clock.seconds)
    monkeypatch.setattr("rulecast_stream.kafka.committer.time", clock)
    return clock


@pytest.fixture
def handler():
    return RecordingHandler()


@pytest.fixture
def committer(handler, clock):
    """It has events of both partitions pending."""
    metrics = LoopMetricsBuffer(ConsumerMetrics(CollectorRegistry()))
    committer = OffsetCommitter(handler, handler.calls.append, metrics)
    committer.mark_handled(FIRST, 3)
    committer.mark_handled(SECOND, 7)
    return committer


def test_it_flushes_and_then_stores_each_partitions_latest_offset_once(committer, handler):
    committer.mark_handled(FIRST, 4)
    committer.commit()
    committer.commit()
    assert handler.calls == ["flush", {FIRST: 4, SECOND: 7}, "flush", {}]


def test_the_oldest_pending_event_decides_when_a_commit_is_due(committer, clock):
    clock.seconds += 4
    committer.mark_handled(FIRST, 4)
    assert not committer.is_due
    clock.seconds += 1
    assert committer.is_due
    committer.commit()
    assert not committer.is_due


def test_a_failed_flush_stores_nothing_and_its_retry_stores_all(committer, handler):
    handler.fails = True
    with pytest.raises(OutputFailed) as failure:
        committer.commit()
    committer.back_off(failure.value)
    assert committer.is_failing
    assert committer.is_due

    handler.fails = False
    committer.commit()
    assert handler.calls == ["flush", "flush", {FIRST: 3, SECOND: 7}]
    assert not committer.is_failing


def test_the_backoff_doubles_up_to_ten_seconds_and_a_success_resets_it(committer, clock):
    def backoff_seconds():
        committer.back_off(OutputFailed())
        started = clock.seconds
        while committer.is_backing_off:
            clock.seconds += 0.125
        return clock.seconds - started

    assert [backoff_seconds() for _ in range(8)] == [0.25, 0.5, 1, 2, 4, 8, 10, 10]
    committer.commit()
    assert backoff_seconds() == 0.25


def test_a_revoke_commits_only_if_its_partitions_have_pending_events(committer, handler):
    committer.on_revoke([Partition("requests", 2)])
    assert handler.calls == []
    committer.on_revoke([FIRST])
    assert handler.calls == ["flush", {FIRST: 3, SECOND: 7}]


def test_a_revoke_whose_flush_fails_never_stores_the_partition(committer, handler):
    handler.fails = True
    committer.on_revoke([FIRST])
    assert committer.is_backing_off
    handler.fails = False
    committer.commit()
    assert handler.calls == ["flush", "flush", {SECOND: 7}]


def test_a_revoke_does_not_wait_for_an_output_that_is_known_to_fail(committer, handler):
    committer.back_off(OutputFailed())
    committer.on_revoke([FIRST])
    assert handler.calls == []


def test_a_loss_stores_nothing_and_discards_only_when_no_partition_needs_the_outputs(
    committer, handler
):
    committer.on_lost([FIRST])
    assert handler.calls == []
    committer.on_lost([SECOND])
    committer.commit()
    assert handler.calls == ["discard", "flush", {}]


def test_a_clean_exit_commits(committer, handler):
    with committer.commit_on_exit():
        assert handler.calls == []
    assert handler.calls == ["flush", {FIRST: 3, SECOND: 7}]


def test_after_a_crash_not_even_a_revoke_stores_anything(committer, handler):
    with pytest.raises(ZeroDivisionError), committer.commit_on_exit():
        raise ZeroDivisionError
    committer.on_revoke([FIRST, SECOND])
    assert handler.calls == []
