"""However watchers share the work, die or freeze, they give the incidents that `detect` does."""

import json
import random
import time
from functools import cache

import pytest
from confluent_kafka import Message

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms, to_iso
from rulecast_stream.kafka import chunked_log
from rulecast_stream.kafka.control.learning import entries_of
from rulecast_stream.services.watcher.state_records import Outage
from rulecast_stream.services.watcher.steps import open_step, snapshots, step_closer, step_watch
from tests.support.fake_watcher_broker import (
    FIRST,
    MINUTE_MS,
    SECOND,
    START_MS,
    FakeWatcherBroker,
    Killed,
    WatcherDriver,
)
from tests.support.web_log import detected, last_states, learn_from, web_log

SETTINGS = Settings(hash_key="k" * 16, incidents={"shards": 2, "resolve_after": "5m"})
LONG_AGO_MS = START_MS - 30 * DAY_MS
EVENTS = web_log(LONG_AGO_MS, 50, [(5, 4, 1), (22, 5, 70)])


@cache
def learned():
    return learn_from(web_log(LONG_AGO_MS - 5 * HOUR_MS, 300, seed=1), SETTINGS)


@cache
def expected():
    incidents = detected(EVENTS, SETTINGS, learned())
    assert [each["status"] for each in incidents.values()] == ["resolved"] * 2
    return incidents


def loaded(events=EVENTS, *, is_published=True):
    """The events were all sent just now, long after their own times."""
    broker = FakeWatcherBroker()
    broker.settings = SETTINGS
    send(broker, events)
    broker.control += entries_of(learned(), SETTINGS) if is_published else []
    return broker


def send(broker, events):
    rng = random.Random(0)
    for event in events:
        broker.add(rng.choice([FIRST, SECOND]), now_ms(), **event)


def test_two_members_share_the_shards_and_the_leader_tells_what_happened(caplog):
    caplog.set_level("INFO")
    broker = loaded()
    leader, other = WatcherDriver(broker, FIRST), WatcherDriver(broker, SECOND)
    leader.settle(other)

    assert last_states(broker.incidents) == expected()
    assert [caplog.text.count(each) for each in (" opened (", " resolved: ")] == [2, 2]
    assert leader.sample("steps_total", status="partial") == 1
    assert leader.sample("steps_total", status="complete") in range(45, 50)
    assert leader.sample("active_incidents", severity="page") == 0
    assert leader.sample("tracked_entities", entity="address") > 100
    assert other.sample("active_incidents", severity="page") is None
    assert min(each.sample("snapshot_bytes") for each in (leader, other)) > 0


@pytest.mark.parametrize("seed", range(8))
def test_no_mix_of_kills_lost_sessions_and_frozen_members_changes_an_incident(seed, monkeypatch):
    monkeypatch.setitem(snapshots.MAX_UNSAVED, "steps", 7)
    monkeypatch.setattr(chunked_log, "CHUNK_BYTES", 3000)
    broker, rng, frozen = loaded(), random.Random(seed), []
    owners = {each: WatcherDriver(broker, each) for each in (FIRST, SECOND)}
    for _ in range(90):
        fault, partition = rng.randrange(14), rng.choice([FIRST, SECOND])
        if fault == 0:
            owners[partition].step()
            frozen.append(owners[partition])
            owners[partition] = WatcherDriver(broker, partition)
        elif fault == 1 and frozen:
            frozen.pop().step(rng.randrange(30), commits=False)
        elif fault == 2:
            owners[partition].read(rng.randrange(20))
            owners[partition].lose([partition], rng.randrange(20))
        else:
            broker.fatal_write = broker.writes + rng.randint(1, 6) if fault < 6 else None
            try:
                owners[partition].step(rng.randrange(40))
            except Killed:
                owners[partition] = WatcherDriver(broker, partition)
            broker.fatal_write = None
    owners[FIRST].settle(owners[SECOND])
    assert last_states(broker.incidents) == expected()


def test_a_successor_needs_only_the_log_since_the_snapshots_and_repeats_no_record(monkeypatch):
    monkeypatch.setitem(snapshots.MAX_UNSAVED, "steps", 1)
    broker = loaded()
    member = WatcherDriver(broker)
    for _ in range(22):
        member.step(20)
    broker.totals.first = len(broker.totals.messages) // 2
    WatcherDriver(broker).settle()

    assert last_states(broker.incidents) == expected()
    assert len({json.dumps(each) for each in broker.incidents}) == len(broker.incidents)


def test_an_incident_keeps_its_id_when_the_documents_change_around_a_crash():
    broker = loaded()
    member = WatcherDriver(broker)
    while not broker.incidents:
        member.step(10)
    before = broker.incidents[0]
    broker.control += entries_of(learn_from(web_log(LONG_AGO_MS, 2), SETTINGS), SETTINGS)
    broker.state[:] = [each for each in broker.state if each.kind != "frontier"]
    WatcherDriver(broker).settle()

    assert broker.incidents.count(before) == 2
    second_attack = to_iso(LONG_AGO_MS + 22 * MINUTE_MS)
    assert {each["id"] for each in broker.incidents if each["opened"] < second_attack} == {
        before["id"]
    }


def test_events_wait_in_kafka_until_their_fields_are_known():
    broker = loaded(is_published=False)
    member = WatcherDriver(broker)
    assert not member.watcher.prepare()
    assert member.sample("problem", cause="no_rules") == 1
    broker.control += entries_of(learned(), SETTINGS)
    assert list(member.watcher.prepare()) == ["requests"]
    member.settle()
    assert last_states(broker.incidents) == expected()


def test_history_that_is_sent_to_an_idle_watcher_is_not_late_and_ends_in_no_silence(monkeypatch):
    broker, seconds = loaded([]), time.time
    member = WatcherDriver(broker).settle()
    for waited in (20, 40, 60):
        monkeypatch.setattr(time, "time", lambda waited=waited: seconds() + waited)
        monkeypatch.setattr(time, "time_ns", lambda: int(time.time() * 1e9))
        send(broker, EVENTS if waited == 40 else [])
        member.settle()
    assert last_states(broker.incidents) == expected()
    assert member.sample("steps_total", status="complete") in range(45, 50)
    assert member.sample("uncounted_events_total", reason="late") == 0


def test_late_and_future_events_are_in_no_step():
    broker = loaded()
    member = WatcherDriver(broker).settle()
    send(broker, EVENTS[:3] + web_log(now_ms() + DAY_MS, 1, per_minute=2))
    member.settle()
    reasons = "late", "future"
    assert [member.sample("uncounted_events_total", reason=each) for each in reasons] == [3, 2]


@pytest.mark.parametrize("was_down", [False, True])
def test_missing_traffic_is_a_drop_unless_kafka_was_down(was_down):
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 5 + [0] * 3 + [100] * 5)
    broker.publish(100)
    if was_down:
        broker.outages = (Outage(START_MS + 5 * MINUTE_MS, START_MS + 8 * MINUTE_MS),)
    member = WatcherDriver(broker).settle()
    assert member.sample("steps_total", status="outage") == 3 * was_down
    assert [each["status"] for each in broker.incidents[:1]] == ([] if was_down else ["open"])
    assert all("traffic is silent" in each["title"] for each in broker.incidents)


def test_a_member_that_was_fenced_by_mistake_claims_again_and_its_gap_is_partial(monkeypatch):
    monkeypatch.setattr(step_watch, "RECLAIM_SECONDS", 0)
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 8)
    owner = WatcherDriver(broker)
    owner.step(100)
    WatcherDriver(broker, SECOND).step(commits=False)
    owner.step(50)
    owner.settle()
    assert owner.sample("step_closed_timestamp_seconds", step="60s") == START_MS / 1000 + 7 * 60
    assert owner.sample("steps_total", status="partial") >= 5


@pytest.mark.parametrize("loss", ["created anew", "truncated", "expired", "no snapshots"])
def test_an_open_incident_outlives_a_loss_in_the_watchers_topics(loss):
    broker = loaded()
    member = WatcherDriver(broker)
    while not broker.incidents:
        member.step(10)
    broker.totals.messages.append(Message("totals", 0, len(broker.totals.messages), b"?", b"?"))
    if loss == "created anew":
        broker.totals.messages, broker.totals.topic_id = [], "second"
    elif loss == "truncated":
        del broker.totals.messages[-10:]
    elif loss == "expired":
        broker.totals.first = len(broker.totals.messages)
    else:
        broker.snapshots.first = len(broker.snapshots.messages)
        member = WatcherDriver(broker)
    member.step()
    member.step()
    WatcherDriver(broker).settle()
    found = last_states(broker.incidents)
    assert {id: each["status"] for id, each in found.items()} == dict.fromkeys(
        expected(), "resolved"
    )


@pytest.mark.parametrize("cause", ["expiry", "other shards", "other shards and back"])
def test_an_incident_that_no_snapshot_holds_is_resolved_once(cause):
    broker = loaded()
    other = Settings(hash_key="k" * 16, incidents={"shards": 1, "resolve_after": "5m"})
    if cause == "other shards and back":
        WatcherDriver(broker).step(10)
        time.sleep(0.002)
        broker.settings, other = other, SETTINGS
    member = WatcherDriver(broker)
    while not broker.incidents:
        member.step(10)
    last = broker.incidents[-1]
    if cause == "expiry":
        for log in (broker.totals, broker.snapshots):
            log.first = len(log.messages)
    else:
        broker.settings = other
    WatcherDriver(broker).settle()
    WatcherDriver(broker).settle()

    (ending,) = (x for x in broker.incidents if x["id"] == last["id"] and x["ended"])
    assert ending["reason"].startswith(f"{last['reason']}. It is no longer watched")
    assert ending["updated"] > ending["ended"] == last["updated"]
    assert {each["status"] for each in last_states(broker.incidents).values()} == {"resolved"}


def test_a_stuck_partition_holds_only_so_many_rows_open(monkeypatch):
    monkeypatch.setattr(step_closer, "MAX_OPEN_ROWS", 100)
    leader = WatcherDriver(broker := loaded(), FIRST).settle()
    leader.settle(WatcherDriver(broker, SECOND))
    assert leader.sample("steps_total", status="overflow") > 30


def test_a_step_with_too_many_rows_keeps_its_heaviest_client(monkeypatch):
    monkeypatch.setattr(open_step, "MAX_STEP_ROWS", 1000)
    attack = [{**EVENTS[0], "ip": "198.19.0.9", "status": 401}] * 500
    broker = loaded(attack + web_log(LONG_AGO_MS, 1, per_minute=4000) + EVENTS[20:100])
    member = WatcherDriver(broker).settle()
    assert member.sample("coarsened_rows_total") > 500
    assert "198.19.0.9" in broker.incidents[0]["title"]
