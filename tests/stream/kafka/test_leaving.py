"""A stop in each state of a rebalance, on real Kafka.

A member joins by itself, but its rebalance goes no further until it polls. So a test can hold one.
"""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from unittest.mock import Mock

import pytest
from confluent_kafka import ConsumerGroupState

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.group_offsets import GroupOffsets
from rulecast_stream.kafka.leaving import leave_group
from tests.support.deployment import until
from tests.support.reader import Reader

# Nothing times out within a test, so whatever waits for a timeout never ends.
PATIENT = {"session.timeout.ms": 290_000, "heartbeat.interval.ms": 100}
MEMBERS = {
    "cooperative": PATIENT,
    "eager": PATIENT | {"partition.assignment.strategy": "range"},
    "static": PATIENT | {"group.instance.id": "one"},
    "kafka-4": {"group.protocol": "consumer"},
}
GAVE_UP = "Could not leave group"


@pytest.fixture
def site(site, monkeypatch):
    monkeypatch.setattr("rulecast_stream.kafka.loop.tune_gc", lambda: None)
    monkeypatch.setattr("rulecast_stream.kafka.consumer_health._STATISTICS_MS", 50)
    site.configure(new_topics={"partitions": 1}, kafka=PATIENT, broker_timeout="100s")
    site.connect()[1].create([site.topic])
    return site


def describe(site):
    group = f"{site.name}-test"
    answer = site.admin.describe_consumer_groups([group])[group]
    return None if answer.exception() else answer.result()


def is_stable(site, members):
    group = describe(site)
    if not group or group.state != ConsumerGroupState.STABLE or len(group.members) != members:
        return False
    return any(each.assignment.topic_partitions for each in group.members)


def client_state(reader):
    return reader._loop._consumer_health._statistics.get("cgrp", {}).get("join_state")


def join(site):
    consumer = site.connect()[0].group_consumer()
    consumer.subscribe([site.topic], on_assign=lambda *_: None)
    return consumer


@pytest.fixture
def held_rebalance(site):
    """A reader with three uncommitted events, in mid-join, and the member that it waits for."""
    site.send([b"0", b"1", b"2"], partition=0)
    reader = Reader(site)
    reader.step_until(lambda: 2 in reader.numbers)
    with closing(join(site)) as slow:
        reader.step_until(lambda: is_stable(site, 2) and client_state(reader) == "steady")
        with closing(join(site)):
            reader.step_until(lambda: len(describe(site).members) == 3)
            reader.step_until(lambda: client_state(reader) == "wait-join")
            yield reader, slow
            slow.poll(0.1)


@pytest.mark.parametrize("kind", MEMBERS)
def test_a_stop_does_not_take_up_the_partitions_that_came_while_it_flushed(
    site, kind, caplog, monkeypatch
):
    site.configure(kafka=MEMBERS[kind])
    taken = []  # It asks for the group's offsets, which a closing client never answers.
    monkeypatch.setattr(GroupOffsets, "assign", lambda _, new: taken.extend(new) or {})
    reader = Reader(site)
    until(lambda: is_stable(site, 1))
    reader.stop()
    assert not taken
    assert len(describe(site).members) == (kind == "static")
    assert GAVE_UP not in caplog.text


def test_a_member_with_no_partitions_tells_kafka_that_it_leaves(site):
    owner = Reader(site)
    owner.step_until(lambda: client_state(owner) == "steady")
    spare = Reader(site)
    spare.step_until(lambda: is_stable(site, 2) and client_state(spare) == "steady")
    spare.stop()
    assert len(describe(site).members) == 1
    owner.stop()


def test_a_member_that_stops_as_it_first_joins_waits_for_its_id_and_leaves_under_it(monkeypatch):
    """Kafka gives the id within a round trip, so only a stand-in can be stopped before that."""
    monkeypatch.setattr("rulecast_stream.kafka.leaving._MEMBER_ID_SECONDS", 100)
    consumer, left_as = Mock(poll=Mock(return_value=None)), []
    consumer.memberid = lambda: "given" if consumer.poll.call_count > 5 and not left_as else ""
    consumer.unsubscribe = lambda: left_as.append(consumer.memberid())
    leave_group(Clients(Settings(), "test"), consumer)
    assert left_as == ["given"]


def test_a_stop_during_a_rebalance_commits_once_that_has_ended(site, held_rebalance, caplog):
    reader, slow = held_rebalance
    flushed = threading.Event()
    reader.flush = flushed.set
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(reader.stop)
        flushed.wait()
        wait([stopping], 0.3)  # So that it has begun to leave.
        until(lambda: slow.poll(0.05) or stopping.done())
        stopping.result()
    assert site.lag("test") == 0
    assert len(describe(site).members) == 2
    assert GAVE_UP not in caplog.text


def test_a_rebalance_that_does_not_end_fails_no_stop(site, held_rebalance, caplog, monkeypatch):
    monkeypatch.setattr("rulecast_stream.runtime.stop.DEADLINE_SECONDS", 0.3)
    reader, _ = held_rebalance
    reader.stop()
    assert GAVE_UP in caplog.text
    assert site.lag("test") == 3
