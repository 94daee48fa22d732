"""No kill, freeze or odd timestamp changes a window's total, or repeats an incident."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.services.watcher.state_records import Outage
from tests.support.fake_watcher_broker import (
    FIRST,
    MINUTE_MS,
    SECOND,
    START_MS,
    FakeWatcherBroker,
    Killed,
    WatcherDriver,
)


def alerts(broker):
    by_id = {each["id"]: each for each in broker.anomalies}
    return [(each["status"], each["incident"]["side"]) for each in by_id.values()]


def test_a_kill_at_any_write_changes_no_total_and_makes_no_second_incident():
    counts = [100, 100, 10, 10, 100, 100, 100, 100]

    def run(fatal_write):
        broker = FakeWatcherBroker()
        broker.add_minutes(counts)
        broker.publish(100)
        broker.fatal_write = fatal_write
        with suppress(Killed):
            WatcherDriver(broker).read_all(events=35)
        broker.fatal_write = None
        WatcherDriver(broker).read_all(events=23)
        return broker

    uninterrupted = run(None)
    of_steps = uninterrupted.settings.totals_topic, uninterrupted.settings.snapshots_topic
    writes = [n for n, topic in enumerate(uninterrupted.written_topics, 1) if topic not in of_steps]
    assert len(writes) > 60
    for fatal_write in writes:
        broker = run(fatal_write)
        assert broker.column("events")[:6] == counts[:6], fatal_write
        assert broker.column("status")[:6] == uninterrupted.column("status")[:6], fatal_write
        assert alerts(broker) == [("open", "below"), ("resolved", "below")], fatal_write


def test_an_alert_that_was_decided_is_sent_after_a_kill_even_if_the_bands_have_changed():
    def run_until_killed(fatal_write):
        broker = FakeWatcherBroker()
        broker.add_minutes([100, 10, 100, 100])
        broker.publish(100)
        broker.fatal_write = fatal_write
        with suppress(Killed):
            WatcherDriver(broker).read_all()
        return broker

    first_alert = next(number for number in range(1, 99) if run_until_killed(number + 1).anomalies)
    broker = run_until_killed(first_alert)
    assert broker.anomalies == []
    broker.publish(10)
    WatcherDriver(broker).read_all()
    assert alerts(broker)[0] == ("open", "below")


def test_a_frozen_member_that_wakes_after_it_was_replaced_changes_no_total():
    broker = FakeWatcherBroker()
    broker.add_minutes([200] * 5)
    frozen = WatcherDriver(broker)
    frozen.step(30)
    successor = WatcherDriver(broker)
    successor.step(50)
    frozen.step(10)
    successor.read_all()
    frozen.step(10)
    assert broker.column("events") == [200] * 4


@pytest.mark.parametrize("seed", range(12))
def test_no_mix_of_kills_lost_sessions_and_frozen_members_counts_an_event_twice(seed):
    broker, rng = FakeWatcherBroker(), random.Random(seed)
    broker.add_minutes([100] * 8)
    owner, frozen = WatcherDriver(broker), []
    for _ in range(60):
        fault = rng.randrange(8)
        if fault == 0:
            frozen.append(owner)
            owner = WatcherDriver(broker)
        elif fault == 1 and frozen:
            frozen.pop(rng.randrange(len(frozen))).step(rng.randrange(30))
        elif fault == 2:
            owner.read(rng.randrange(20))
            if rng.random() < 0.5:
                owner.watcher.after_poll(owner.offsets.get)
            owner.lose(rng.choice([[FIRST], [SECOND], [FIRST, SECOND]]), rng.randrange(20))
        else:
            broker.fatal_write = broker.writes + rng.randint(1, 5) if fault == 3 else None
            try:
                owner.step(rng.randrange(20))
            except Killed:
                owner = WatcherDriver(broker)
            broker.fatal_write = None
    owner.read_all()
    assert broker.column("events") == [100] * 7


def test_events_that_the_client_delivers_twice_count_once():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 3)
    member = WatcherDriver(broker)
    member.step(30)
    member.offsets[FIRST] -= 5
    member.read_all()
    assert broker.column("events") == [100, 100]


def test_windows_wait_for_the_slowest_partition_however_long_it_takes():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 6)
    fast, slow = WatcherDriver(broker, FIRST).read_all(), WatcherDriver(broker, SECOND)
    for member in (fast, slow, fast):
        member.step(requested_ms=now_ms() + HOUR_MS)
    assert broker.windows == {}

    slow.read_all()
    fast.step()
    assert broker.column("events") == [100] * 5


def test_an_event_counts_until_its_window_closes_and_is_late_after():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 4)
    member = WatcherDriver(broker)
    member.step(1000, only=[FIRST])
    broker.add(FIRST, START_MS)  # Far behind its own partition, but the other is slower still.
    member.read_all()
    broker.add(FIRST, START_MS + 1)
    member.read_all()
    assert broker.column("events") == [101, 100, 100]
    assert member.metric("late_events_total") == 1


def test_an_event_that_is_counted_while_another_member_closes_its_window_is_late():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 2)
    other, leader = WatcherDriver(broker, SECOND).read_all(), WatcherDriver(broker, FIRST)
    leader.read_all()
    broker.add(SECOND, START_MS)
    other.offsets[SECOND] += 1
    other.watcher.handle(MessageBatch.from_messages(broker.events[SECOND][-1:]))
    other.watcher.flush()  # It has not read the state topic since the window closed.
    leader.step()
    assert broker.column("events") == [100]
    assert leader.metric("late_events_total") + other.metric("late_events_total") == 1


@pytest.mark.parametrize("outlier_ms", [2 * HOUR_MS, 400 * DAY_MS, -9000 * DAY_MS, -START_MS])
@pytest.mark.parametrize("position", [0, 1, 70])
def test_an_outlying_timestamp_closes_nothing(outlier_ms, position):
    broker = FakeWatcherBroker()
    for number in range(300):
        for partition in broker.events:
            if number == position:
                broker.add(partition, START_MS + outlier_ms)
            broker.add(partition, START_MS + number * 1000)
    member = WatcherDriver(broker).read_all(events=1)
    usual = {at: row["events"] for (at, _), row in broker.windows.items() if at >= 0}
    assert usual == dict.fromkeys(range(4), 120)
    assert member.metric("late_events_total") <= (2 if outlier_ms < 0 else 0)
    assert member.metric("unjudged_windows_total", reason="no_band") <= 5


def test_a_gap_in_a_backlog_is_a_silence_unless_kafka_was_down():
    brokers = FakeWatcherBroker(), FakeWatcherBroker()
    brokers[1].outages = (Outage(START_MS + 2 * MINUTE_MS, START_MS + 4 * MINUTE_MS),)
    for broker in brokers:
        broker.add_minutes([100, 100, 0, 0, 100, 100, 100])
        broker.publish(100)
        WatcherDriver(broker).read_all()
    assert alerts(brokers[0])[0] == ("open", "silent")
    assert alerts(brokers[1]) == []
    assert brokers[1].column("unjudged")[:4] == [None, None, "outage", "outage"]


def test_windows_whose_events_expired_unread_get_no_verdict():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 8)
    broker.publish(100)
    WatcherDriver(broker).step(60)
    broker.committed = dict.fromkeys(broker.events, 230)
    WatcherDriver(broker).read_all()
    assert alerts(broker) == []
    assert set(broker.column("unjudged")) == {"partial"}


def test_the_events_of_a_topic_that_was_created_anew_are_no_repeats():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 2)
    WatcherDriver(broker).read_all()
    broker.events, broker.topic_id = {FIRST: [], SECOND: []}, "second"
    broker.committed = {FIRST: 0, SECOND: 0}
    broker.add_minutes([100] * 2, first=2)
    WatcherDriver(broker).read_all()
    assert broker.column("events") == [100] * 3


def test_a_flood_of_keys_spoils_no_watched_total_and_makes_no_labels():
    broker, rng, expected = FakeWatcherBroker(key="path"), random.Random(0), Counter()
    for number in range(18_000):
        path = "/home" if rng.random() < 0.1 else f"/{number}"
        expected[number // 6000] += path == "/home"
        broker.add((FIRST, SECOND)[number % 2], START_MS + number * 10, path=path)
    broker.publish(600, "/home")
    member = WatcherDriver(broker).read_all(events=2500)
    assert broker.column("events", "/home") == [expected[0], expected[1]]
    assert max(len(entry.value or b"") for entry in broker.state) < 10_000
    samples = (sample for metric in member.registry.collect() for sample in metric.samples)
    assert {each.labels["key"] for each in samples if "key" in each.labels} == {"/home"}


def test_an_incident_ends_when_the_bands_of_its_key_are_withdrawn():
    broker = FakeWatcherBroker(key="country")
    broker.add_minutes([100] * 2, country="DE")
    broker.publish(100, "DE")
    broker.publish(100, "FR")
    member = WatcherDriver(broker).read_all()
    assert member.metric("open_incidents", key="FR") == 1

    broker.control.append(ControlEntry("bands", "traffic/FR", None))
    broker.add_minutes([100], first=2, country="DE")
    member.read_all()
    assert alerts(broker) == [("open", "silent"), ("resolved", "silent")]
    assert member.metric("open_incidents", key="FR") is None


def test_a_member_that_was_fenced_shows_no_incident_that_ended_meanwhile():
    broker = FakeWatcherBroker(key="country")
    broker.add_minutes([100] * 2, country="DE")
    broker.publish(100, "FR")
    frozen = WatcherDriver(broker).read_all()
    assert frozen.metric("open_incidents", key="FR") == 1

    broker.control.append(ControlEntry("bands", "traffic/FR", None))
    broker.add_minutes([100], first=2, country="DE")
    WatcherDriver(broker).read_all()
    frozen.read_all()
    assert frozen.metric("open_incidents", key="FR") is None


def test_an_invalid_document_leaves_the_last_good_bands_in_force():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 2)
    broker.publish(100)
    broker.control += [
        ControlEntry("bands", "traffic", b"{"),
        ControlEntry("series", "traffic", b'{"k": -1}'),
    ]
    broker.state.append(ControlEntry("part", "of/another/release", b'{"format": 2}'))
    member = WatcherDriver(broker).read_all()
    assert broker.column("status") == ["inside"]
    assert member.registry.get_sample_value("rulecast_rejected_documents_total") == 2


def test_the_state_topic_keeps_nothing_of_closed_windows():
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 60)
    broker.publish(100)
    WatcherDriver(broker).read_all()
    compacted = {(entry.kind, entry.name): entry.value for entry in broker.state}
    kept = Counter(kind for (kind, _), value in compacted.items() if value)
    assert kept == {"mark": 2, "part": 2, "frontier": 2, "memory": 1, "snapshot": 2}
