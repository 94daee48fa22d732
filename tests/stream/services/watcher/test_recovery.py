"""Truncated logs, outages that no watcher saw, and series that were removed."""

import os
import random
import re
import time
from contextlib import ExitStack, closing

import pytest

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader, write_entries
from tests.support.deployment import Deployment, until
from tests.support.fake_watcher_broker import (
    FIRST,
    SECOND,
    START_MS,
    FakeWatcherBroker,
    WatcherDriver,
)
from tests.support.launch import fork
from tests.support.watching import await_closing, closed_windows, publish_bands, steady_traffic

QUICK = {"traffic": {"interval": "500ms", "grace": "2s"}}


def warnings_of_truncation(caplog):
    return [each for each in caplog.messages if "was truncated" in each]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("resumes_at", [0, 30], ids=["reset", "divergence"])
@pytest.mark.parametrize("new_minutes", [1, 4], ids=["shorter", "regrown"])
def test_the_new_events_of_a_truncated_log_count_once(caplog, restarts, resumes_at, new_minutes):
    broker = FakeWatcherBroker()
    broker.add(FIRST, now_ms() + 400 * DAY_MS)
    broker.add_minutes([100] * 3)
    member = WatcherDriver(broker).read_all()
    del broker.events[FIRST][30:]
    broker.add_minutes([100] * new_minutes, first=3)
    member = WatcherDriver(broker) if restarts else member
    member.offsets[FIRST] = resumes_at
    member.read_all(events=7)
    broker.add_minutes([100] * 2, first=3 + new_minutes)
    member.lose([FIRST], 20)
    member.read_all()

    assert broker.column("events") == [100] * (4 + new_minutes)
    assert member.metric("late_events_total") == 0
    assert len(warnings_of_truncation(caplog)) == 1


def test_a_truncation_shows_in_the_end_offset_when_new_events_are_no_newer(caplog):
    broker = FakeWatcherBroker()
    broker.add(FIRST, now_ms() + 1_800_000)
    broker.add_minutes([100] * 3)
    member = WatcherDriver(broker).read_all()
    del broker.events[FIRST][30:]
    for _ in range(3):
        member.step(requested_ms=now_ms() + 1)
    member.offsets[FIRST] = 0
    broker.add_minutes([100] * 2, first=3)
    member.read_all()

    assert broker.column("events") == [100] * 4
    assert len(warnings_of_truncation(caplog)) == 1


def test_reading_unordered_events_again_is_no_truncation(caplog):
    broker, rng = FakeWatcherBroker(), random.Random(0)
    for number in range(600):
        broker.add((FIRST, SECOND)[number % 2], START_MS + number * 300 - rng.randrange(9000))
    member = WatcherDriver(broker)
    while member.offsets[FIRST] < 300:
        member.step(40)
        member.lose([FIRST], rng.randrange(30 * (member.offsets[FIRST] < 300) + 1))
    before = broker.column("events")
    broker.committed = {FIRST: 0, SECOND: 0}
    member = WatcherDriver(broker).read_all()

    assert broker.column("events")[: len(before)] == before
    assert member.metric("late_events_total") == 0
    assert warnings_of_truncation(caplog) == []


def test_checkpoints_of_the_last_release_are_resumed_with_no_false_truncation(caplog):
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 4)
    WatcherDriver(broker).step(70)
    added = rb',"leader_epoch":\w+,"newest_ms":\d+'
    assert any(re.search(added, each.value or b"") for each in broker.state)
    broker.state[:] = [
        e._replace(value=e.value and re.sub(added, b"", e.value)) for e in broker.state
    ]
    broker.committed = {FIRST: 50, SECOND: 50}
    WatcherDriver(broker).read_all()

    assert broker.column("events") == [100] * 3
    assert warnings_of_truncation(caplog) == []


def test_state_that_its_topic_has_lost_is_written_again():
    broker = FakeWatcherBroker()
    broker.add_minutes([100, 10, 100])
    broker.publish(100)
    member = WatcherDriver(broker).read_all()
    broker.state.clear()
    member.state_reader.restart()
    member.step()
    broker.add_minutes([100] * 4, first=3)
    WatcherDriver(broker).read_all()

    assert broker.column("events") == [100, 10, 100, 100, 100, 100]
    assert [each["status"] for each in broker.anomalies] == ["open", "resolved"]


def test_a_removed_series_is_resolved_once_no_watcher_counts_it():
    broker = FakeWatcherBroker()
    broker.add_minutes([100, 10, 100])
    broker.publish(100)
    WatcherDriver(broker).read_all()
    old = WatcherDriver(broker, SECOND)
    broker.settings = Settings(series={"other": {"interval": "1m"}})
    new = WatcherDriver(broker, FIRST)
    for member in [old, new] * 30:
        member.step()
    assert [each["status"] for each in broker.anomalies] == ["open"]

    new = WatcherDriver(broker)
    for _ in range(30):
        new.step()
    opened, resolved = broker.anomalies
    assert (resolved["status"], resolved["incident"]["id"]) == ("resolved", opened["id"])
    assert "its series was removed" in resolved["reason"]
    compacted = {(entry.kind, entry.name): entry.value for entry in broker.state}
    assert {kind for (kind, _), value in compacted.items() if value} == {
        "mark",
        "frontier",
        "snapshot",
    }


def test_a_leader_that_waits_for_ever_for_a_partition_is_not_ready(monkeypatch, caplog):
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 3)
    leader = WatcherDriver(broker, FIRST).read_all()
    assert "Not ready" not in caplog.text
    later = time.monotonic() + 3600
    monkeypatch.setattr(time, "monotonic", lambda: later)
    leader.step()
    leader.step()
    assert leader.registry.get_sample_value("rulecast_problem", {"cause": "windows"}) == 1
    for stuck in ("window of series traffic", "step"):
        assert caplog.text.count(f"no {stuck} closes, since requests[1] makes no progress") == 1

    WatcherDriver(broker, SECOND).read_all()
    leader.step()
    assert leader.registry.get_sample_value("rulecast_problem", {"cause": "windows"}) == 0


@pytest.mark.parametrize(("minutes", "problems"), [(10, 0), (20, 1)])
def test_a_leader_waits_as_long_as_a_transaction_may_last(monkeypatch, minutes, problems):
    broker = FakeWatcherBroker()
    broker.add_minutes([100] * 3)
    leader = WatcherDriver(broker, FIRST).read_all()
    WatcherDriver(broker, SECOND).step(20)
    for _ in range(3):
        leader.step()
    later = time.monotonic() + 60 * minutes
    monkeypatch.setattr(time, "monotonic", lambda: later)
    leader.step()
    leader.step()
    assert leader.registry.get_sample_value("rulecast_problem", {"cause": "windows"}) == problems


def test_a_watcher_left_with_no_series_resolves_their_incidents(site):
    site.configure(series=QUICK)
    publish_bands(site.create_topics(), "traffic", 50, 1)
    site.start("watcher").wait_until("open_incidents").stop()
    site.configure(series={})
    site.start("watcher")
    until(lambda: [each["status"] for each in site.anomalies()] == ["open", "resolved"], site.logs)


def segment_sizes(broker, topic):
    return {file: file.stat().st_size for file in broker.data.glob(f"{topic}-[0-9]/*.log")}


def test_a_broker_that_comes_back_with_shorter_logs(new_broker, tmp_path_factory, caplog):
    """One restart serves a running watcher, two that are stopped, and a control topic's reader."""
    with ExitStack() as stack:
        broker = stack.enter_context(new_broker())
        running, stopped, whole = sites = [
            stack.enter_context(Deployment(broker.address, tmp_path_factory.mktemp("site"), fork))
            for _ in range(3)
        ]
        for site in sites:
            kafka = site.written["kafka"] | {"reconnect.backoff.max.ms": 500}
            site.configure(series=QUICK, kafka=kafka)
            site.create_topics().send([{}] * 3)
        publish_bands(whole, "traffic", 50, 1)
        clients, cluster = running.connect()
        reader = stack.enter_context(closing(ControlReader(clients, cluster)))
        write_entries(clients, [ControlEntry("rules", "a", b"kept")])
        sizes = segment_sizes(broker, running.control_topic)
        sizes |= segment_sizes(broker, running.topic) | segment_sizes(broker, stopped.topic)
        write_entries(clients, [ControlEntry("rules", "a", b"lost")] * 3)
        assert len(reader.catch_up()) == 4
        watchers = [site.start("watcher") for site in sites]
        with steady_traffic(whole, 100):
            for site, watcher in zip(sites[:2], watchers, strict=False):
                watcher.joined()
                site.send([{}] * 3000)
                site.drain("watcher")
            watchers[2].wait_until("windows_total", status="inside")
            watchers[1].stop()
            watchers[2].stop()
        broker.kill()
        for file, size in sizes.items():
            os.truncate(file, size)
        broker.start()

        topic_id = reader.topic_id
        write_entries(clients, [ControlEntry("rules", "b", b"new")])
        assert [entry.value for entry in reader.catch_up()] == [b"new"]
        assert reader.topic_id != topic_id
        assert caplog.text.count("has lost its latest records") == 1

        sent_ms = now_ms()
        stopped.send([{}] * 300)
        with steady_traffic(whole, 100):
            watchers[1:] = stopped.start("watcher"), whole.start("watcher")
            await_closing(running, watchers[:1], "traffic", sent_ms - 1000)
            running.send([{}] * 300)
            for site, watcher in zip(sites, watchers, strict=True):
                await_closing(site, [watcher], "traffic")
            watchers[2].stop()
        for site, watcher in zip(sites[:2], watchers, strict=False):
            rows = closed_windows(site).items()
            assert sum(row["events"] for at, row in rows if at[2] > sent_ms - 500) == 300
            assert watcher.log.count("[0] was truncated") == 1, watcher.log
        assert whole.anomalies() == []
        assert "outage" in {row["unjudged"] for row in closed_windows(whole).values()}
