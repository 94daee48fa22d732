"""The watcher as a process, on real Kafka."""

import json
import random
import signal
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import duckdb
import pytest
from confluent_kafka import Producer

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.core.time import DAY_MS, now_ms
from tests.support.deployment import Deployment, until
from tests.support.launch import fork
from tests.support.watching import (
    FAILED,
    await_closing,
    closed_windows,
    publish_bands,
    send_timed,
    steady_traffic,
)

QUICK = {"interval": "500ms", "grace": "2s", "recovery": 2}
TIMING = {"interval": "2s", "grace": "3s"}
ALL_MEASURES = {
    "requests": TIMING,
    "failures": TIMING | {"measure": "share", "matching": FAILED, "key": "country"},
    "takings": TIMING | {"measure": "sum", "field": "cents", "where": FAILED},
    "basket": TIMING | {"measure": "mean", "field": "cents"},
}
SAME_IN_SQL = {
    "requests": ("NULL", "count(*)", "true"),
    "failures": ("country", "count_if(status >= 500) / count(*)", "true"),
    "takings": ("NULL", "sum(cents)", "status >= 500"),
    "basket": ("NULL", "sum(cents) / count(*)", "true"),
}


def purchases(from_ms, until_ms, step_ms=5):
    """Up to 2 s out of order, on partitions 0 to 2 of 4."""
    rng = random.Random(from_ms)
    for time_ms in range(from_ms, until_ms, step_ms):
        event = {
            "status": rng.choice([200, 200, 200, 503]),
            "country": rng.choice(["DE", "FR", "PL"]),
            "cents": rng.randrange(10_000),
        }
        yield rng.randrange(3), time_ms - rng.randrange(2000), event


def archived_totals(site):
    totals = {}
    for name, (key, value, condition) in SAME_IN_SQL.items():
        query = f"""
            SELECT {key}, epoch_ms(rulecast_time) // 2000 * 2000, count(*), {value}
            FROM read_parquet('{site.archive}/**/*.parquet') WHERE {condition} GROUP BY 1, 2
        """
        totals |= {(name, *row[:2]): row[2:] for row in duckdb.sql(query).fetchall()}
    return totals


@contextmanager
def live_purchases(site):
    """An hour behind the clock and five times as fast, so that no sender's pause makes any late."""
    done, sent = threading.Event(), SimpleNamespace(until_ms=now_ms() - 3_600_000)
    producer = Producer(site.client | {"enable.idempotence": True})

    def send():
        while not done.wait(0.05):
            for partition, time_ms, event in purchases(sent.until_ms, sent.until_ms + 250):
                producer.produce(site.topic, json.dumps(event), None, partition, timestamp=time_ms)
            sent.until_ms += 250

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()
        assert producer.flush(60) == 0


@pytest.mark.parametrize("count", [1, 3])
def test_totals_equal_duckdbs_despite_disorder_an_idle_partition_and_a_kill(site, count):
    site.configure(series=ALL_MEASURES, new_topics={"partitions": 4})
    site.create_topics().start("archiver")
    with live_purchases(site) as sent:
        watchers = [site.start("watcher", "--from", "earliest") for _ in range(count)]
        for watcher in watchers:
            watcher.joined().wait_until("events_total")
        await_closing(site, watchers, "requests", sent.until_ms)
        leader = until(lambda: [each for each in watchers if each.samples("series_k")])[0]
        leader.kill()
        watchers.remove(leader)
        watchers = watchers or [site.start("watcher")]
        await_closing(site, watchers, "requests", sent.until_ms)
    for name in ALL_MEASURES:
        await_closing(site, watchers, name, sent.until_ms + 2000)
    site.drain("archiver", "watcher")

    expected = archived_totals(site)
    until(lambda: len(closed_windows(site)) >= len(expected), seconds=20)
    closed = {at: (row["events"], row["actual"]) for at, row in closed_windows(site).items()}
    assert closed == expected
    assert len(expected) > 60
    assert sum(each.metric("late_events_total") for each in watchers) == 0


def test_silence_is_one_incident_that_outlives_a_kill_and_ends_with_traffic(site):
    site.configure(series={"traffic": QUICK})
    site.create_topics()
    publish_bands(site, "traffic", 50, 1)
    with steady_traffic(site, 100):
        watcher = site.start("watcher").wait_until("windows_total", 2, status="inside")
        assert site.anomalies() == []  # Not even for the window in which it began.
        shown = {name: watcher.metric(f"series_{name}") for name in ("actual", "expected", "lower")}
        assert shown == {"actual": 50, "expected": 50, "lower": pytest.approx(50 - 5 * 51**0.5)}
        assert watcher.metric("bands_expire_timestamp_seconds") > time.time() + 80_000
    (opened,) = until(site.anomalies, site.logs)
    assert (opened["kind"], opened["status"]) == ("band", "open")
    watcher.wait_until("open_incidents").kill()

    watcher = site.start("watcher").wait_until("windows_total", 2, status="silent")
    assert watcher.metric("open_incidents") == 1
    with steady_traffic(site, 100):
        until(lambda: site.anomalies()[-1]["status"] == "resolved", site.logs)
        assert watcher.metric("open_incidents") == 0
        watcher.stop()
    alerts = {each["id"]: (each["status"], each["incident"]["id"]) for each in site.anomalies()}
    assert list(alerts.values()) == [("open", opened["id"]), ("resolved", opened["id"])]


def test_lag_outlying_times_and_late_events_raise_no_alert_and_a_tighter_k_does(site):
    site.configure(series={"traffic": QUICK | {"min_effect": 2}, "unlearned": QUICK})
    site.create_topics()
    site.set_topic(site.topic, "message.timestamp.after.max.ms", 1000 * DAY_MS)
    publish_bands(site, "traffic", 56, 1)
    with steady_traffic(site, 100):
        watcher = site.start("watcher").wait_until("windows_total", 1, status="inside")
        outliers_ms = (now_ms() + 400 * DAY_MS, now_ms() + 600_000, now_ms() - 60_000, 1)
        send_timed(site, [(2, time_ms, {}) for time_ms in outliers_ms])
        watcher.wait_until("late_events_total", 2, series="traffic")
        watcher.process.send_signal(signal.SIGSTOP)
        time.sleep(5)  # Past its grace, and past its session with the group.
        watcher.process.send_signal(signal.SIGCONT)
        await_closing(site, [watcher], "traffic")

        rows = [row for at, row in closed_windows(site).items() if at[0] == "traffic"]
        assert {row["events"] for row in rows if row["unjudged"] != "partial"} == {50}
        assert max(read_time(row["time"]) for row in rows) < now_ms() - 2000
        assert watcher.metric("late_events_total", series="traffic") == 2
        assert watcher.metric("future_events_total", series="traffic") == 1
        assert watcher.metric("unjudged_windows_total", series="unlearned", reason="no_band") > 5
        assert site.anomalies() == []

        site.run("bands", "k", "traffic", "0.5")
        (opened,) = until(site.anomalies, site.logs)
    assert (opened["band"]["k"], opened["incident"]["side"]) == (0.5, "below")
    assert watcher.metric("series_k", series="traffic") == 0.5


def test_a_broker_outage_is_no_anomaly_though_its_events_are_lost(new_broker, tmp_path):
    with new_broker() as broker, Deployment(broker.address, tmp_path, fork) as site:
        kafka = site.written["kafka"] | {"reconnect.backoff.max.ms": 500}
        site.configure(series={"traffic": QUICK}, kafka=kafka)
        site.create_topics()
        publish_bands(site, "traffic", 50, 1)
        lossy = {"message.timeout.ms": 1500, "enable.idempotence": False}
        with steady_traffic(site, 100, lossy) as lost_ms:
            watcher = site.start("watcher").wait_until("windows_total", 1, status="inside")
            broker.stop()
            # A quick restart would lose less than a window, so wait until one is wholly lost.
            empty_ms = (now_ms() // 500 + 1) * 500
            until(lambda: set(lost_ms) >= set(range(empty_ms, empty_ms + 500, 10)), "lost events")
            broker.start()
            await_closing(site, [watcher], "traffic", empty_ms + 500)
            watcher.wait_until("unjudged_windows_total", reason="outage")
            judged = watcher.metric("windows_total", status="inside")
            watcher.wait_until("windows_total", judged + 2, status="inside")
            watcher.stop()
        assert site.anomalies() == []
        empty = closed_windows(site)["traffic", None, empty_ms]
        assert (empty["events"], empty["unjudged"]) == (0, "outage")


def test_with_no_settings_it_waits_for_the_fields_and_keeps_the_events(site):
    watcher = site.start("watcher").joined()
    site.send([{"ip": "198.18.0.1"}] * 30)
    assert watcher.get("/healthz")[0] == 200
    assert "does not know the events' fields" in watcher.get("/readyz")[1]
    watcher.stop()
    site.configure(fields={"client": "ip"}, incidents={"step": "1s", "grace": "1s"})
    site.start("watcher").wait_until("ready").wait_until("tracked_entities", entity="address")
