"""No kill, freeze or odd timestamp changes a window's total, or repeats an incident."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.services.watcher.state_records import Outage
from tests.support.watcher_world import FIRST, MINUTE_MS, SECOND, START_MS, Killed, Member, World


def told(world):
    by_id = {each["id"]: each for each in world.anomalies}
    return [(each["status"], each["incident"]["side"]) for each in by_id.values()]


def test_a_kill_at_any_write_changes_no_total_and_makes_no_second_incident():
    counts = [100, 100, 10, 10, 100, 100, 100, 100]

    def run(fatal_write):
        world = World()
        world.add_minutes(counts)
        world.publish(100)
        world.fatal_write = fatal_write
        with suppress(Killed):
            Member(world).read_all(events=35)
        world.fatal_write = None
        Member(world).read_all(events=23)
        return world

    whole = run(None)
    assert whole.writes > 60
    for fatal_write in range(1, whole.writes):
        world = run(fatal_write)
        assert world.column("events")[:6] == counts[:6], fatal_write
        assert world.column("status")[:6] == whole.column("status")[:6], fatal_write
        assert told(world) == [("open", "below"), ("resolved", "below")], fatal_write


def test_an_alert_that_was_decided_is_sent_after_a_kill_even_if_the_bands_have_changed():
    def begun(fatal_write):
        world = World()
        world.add_minutes([100, 10, 100, 100])
        world.publish(100)
        world.fatal_write = fatal_write
        with suppress(Killed):
            Member(world).read_all()
        return world

    first_alert = next(number for number in range(1, 99) if begun(number + 1).anomalies)
    world = begun(first_alert)
    assert world.anomalies == []
    world.publish(10)
    Member(world).read_all()
    assert told(world)[0] == ("open", "below")


def test_a_frozen_member_that_wakes_after_it_was_replaced_changes_no_total():
    world = World()
    world.add_minutes([200] * 5)
    frozen = Member(world)
    frozen.step(30)
    successor = Member(world)
    successor.step(50)
    frozen.step(10)
    successor.read_all()
    frozen.step(10)
    assert world.column("events") == [200] * 4


@pytest.mark.parametrize("seed", range(12))
def test_no_mix_of_kills_lost_sessions_and_frozen_members_counts_an_event_twice(seed):
    world, chance = World(), random.Random(seed)
    world.add_minutes([100] * 8)
    owner, frozen = Member(world), []
    for _ in range(60):
        mishap = chance.randrange(8)
        if mishap == 0:
            frozen.append(owner)
            owner = Member(world)
        elif mishap == 1 and frozen:
            frozen.pop(chance.randrange(len(frozen))).step(chance.randrange(30))
        elif mishap == 2:
            owner.read(chance.randrange(20))
            if chance.random() < 0.5:
                owner.watcher.turn(owner.offsets.get)
            owner.lose(chance.choice([[FIRST], [SECOND], [FIRST, SECOND]]), chance.randrange(20))
        else:
            world.fatal_write = world.writes + chance.randint(1, 5) if mishap == 3 else None
            try:
                owner.step(chance.randrange(20))
            except Killed:
                owner = Member(world)
            world.fatal_write = None
    owner.read_all()
    assert world.column("events") == [100] * 7


def test_events_that_the_client_delivers_twice_count_once():
    world = World()
    world.add_minutes([100] * 3)
    member = Member(world)
    member.step(30)
    member.offsets[FIRST] -= 5
    member.read_all()
    assert world.column("events") == [100, 100]


def test_windows_wait_for_the_slowest_partition_however_long_it_takes():
    world = World()
    world.add_minutes([100] * 6)
    fast, slow = Member(world, FIRST).read_all(), Member(world, SECOND)
    for member in (fast, slow, fast):
        member.step(asked_ms=now_ms() + HOUR_MS)
    assert world.windows == {}

    slow.read_all()
    fast.step()
    assert world.column("events") == [100] * 5


def test_an_event_counts_until_its_window_closes_and_is_late_after():
    world = World()
    world.add_minutes([100] * 4)
    member = Member(world)
    member.step(1000, only=[FIRST])
    world.add(FIRST, START_MS)  # Far behind its own partition, but the other is slower still.
    member.read_all()
    world.add(FIRST, START_MS + 1)
    member.read_all()
    assert world.column("events") == [101, 100, 100]
    assert member.metric("late_events_total") == 1


def test_an_event_that_is_counted_while_another_member_closes_its_window_is_late():
    world = World()
    world.add_minutes([100] * 2)
    other, judge = Member(world, SECOND).read_all(), Member(world, FIRST)
    judge.read_all()
    world.add(SECOND, START_MS)
    other.offsets[SECOND] += 1
    other.watcher.handle(MessageBatch.of(world.events[SECOND][-1:]))
    other.watcher.flush()  # It has not read the state topic since the window closed.
    judge.step()
    assert world.column("events") == [100]
    assert judge.metric("late_events_total") + other.metric("late_events_total") == 1


@pytest.mark.parametrize("wild_ms", [2 * HOUR_MS, 400 * DAY_MS, -9000 * DAY_MS, -START_MS])
@pytest.mark.parametrize("place", [0, 1, 70])
def test_a_wild_timestamp_closes_nothing(wild_ms, place):
    world = World()
    for number in range(300):
        for partition in world.events:
            if number == place:
                world.add(partition, START_MS + wild_ms)
            world.add(partition, START_MS + number * 1000)
    member = Member(world).read_all(events=1)
    usual = {at: row["events"] for (at, _), row in world.windows.items() if at >= 0}
    assert usual == dict.fromkeys(range(4), 120)
    assert member.metric("late_events_total") <= (2 if wild_ms < 0 else 0)
    assert member.metric("unjudged_windows_total", reason="no_band") <= 5


def test_a_gap_in_a_backlog_is_a_silence_unless_kafka_was_down():
    worlds = World(), World()
    worlds[1].outages = (Outage(START_MS + 2 * MINUTE_MS, START_MS + 4 * MINUTE_MS),)
    for world in worlds:
        world.add_minutes([100, 100, 0, 0, 100, 100, 100])
        world.publish(100)
        Member(world).read_all()
    assert told(worlds[0])[0] == ("open", "silent")
    assert told(worlds[1]) == []
    assert worlds[1].column("unjudged")[:4] == [None, None, "outage", "outage"]


def test_windows_whose_events_expired_unread_get_no_verdict():
    world = World()
    world.add_minutes([100] * 8)
    world.publish(100)
    Member(world).step(60)
    world.committed = dict.fromkeys(world.events, 230)
    Member(world).read_all()
    assert told(world) == []
    assert set(world.column("unjudged")) == {"partial"}


def test_the_events_of_a_topic_that_was_created_anew_are_no_repeats():
    world = World()
    world.add_minutes([100] * 2)
    Member(world).read_all()
    world.events, world.topic_id = {FIRST: [], SECOND: []}, "second"
    world.committed = {FIRST: 0, SECOND: 0}
    world.add_minutes([100] * 2, first=2)
    Member(world).read_all()
    assert world.column("events") == [100] * 3


def test_a_flood_of_keys_spoils_no_watched_total_and_makes_no_labels():
    world, chance, expected = World(key="path"), random.Random(0), Counter()
    for number in range(18_000):
        path = "/home" if chance.random() < 0.1 else f"/{number}"
        expected[number // 6000] += path == "/home"
        world.add((FIRST, SECOND)[number % 2], START_MS + number * 10, path=path)
    world.publish(600, "/home")
    member = Member(world).read_all(events=2500)
    assert world.column("events", "/home") == [expected[0], expected[1]]
    assert max(len(entry.value or b"") for entry in world.state) < 10_000
    samples = (sample for metric in member.registry.collect() for sample in metric.samples)
    assert {each.labels["key"] for each in samples if "key" in each.labels} == {"/home"}


def test_an_incident_ends_when_the_bands_of_its_key_are_withdrawn():
    world = World(key="country")
    world.add_minutes([100] * 2, country="DE")
    world.publish(100, "DE")
    world.publish(100, "FR")
    member = Member(world).read_all()
    assert member.metric("open_incidents", key="FR") == 1

    world.control.append(ControlEntry("bands", "traffic/FR", None))
    world.add_minutes([100], first=2, country="DE")
    member.read_all()
    assert told(world) == [("open", "silent"), ("resolved", "silent")]
    assert member.metric("open_incidents", key="FR") is None


def test_a_member_that_was_overtaken_shows_no_incident_that_ended_meanwhile():
    world = World(key="country")
    world.add_minutes([100] * 2, country="DE")
    world.publish(100, "FR")
    frozen = Member(world).read_all()
    assert frozen.metric("open_incidents", key="FR") == 1

    world.control.append(ControlEntry("bands", "traffic/FR", None))
    world.add_minutes([100], first=2, country="DE")
    Member(world).read_all()
    frozen.read_all()
    assert frozen.metric("open_incidents", key="FR") is None


def test_an_invalid_document_leaves_the_last_good_bands_in_force():
    world = World()
    world.add_minutes([100] * 2)
    world.publish(100)
    world.control += [
        ControlEntry("bands", "traffic", b"{"),
        ControlEntry("series", "traffic", b'{"k": -1}'),
    ]
    world.state.append(ControlEntry("part", "of/another/release", b'{"format": 2}'))
    member = Member(world).read_all()
    assert world.column("status") == ["inside"]
    assert member.registry.get_sample_value("rulecast_rejected_documents_total") == 2


def test_the_state_topic_keeps_nothing_of_closed_windows():
    world = World()
    world.add_minutes([100] * 60)
    world.publish(100)
    Member(world).read_all()
    compacted = {(entry.kind, entry.name): entry.value for entry in world.state}
    kept = Counter(kind for (kind, _), value in compacted.items() if value)
    assert kept == {"mark": 2, "part": 2, "frontier": 1, "memory": 1}
