"""Series on a deployment: their bands, their traffic and their closed windows."""

import json
import threading
import time
from contextlib import contextmanager
from functools import partial

from confluent_kafka import Producer

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.detectors.bands.document import parse_bands
from rulecast_stream.kafka.control.series import BANDS
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from tests.support.deployment import until

FAILED = [{"field": "status", "operator": ">=", "value": 500}]


def flat_bands(settings, name, expected, deviation, key=None, *, traffic=None, around_ms=None):
    """The same forecast for a day on each side."""
    span = {"windows": 1, "plain": 1, "below": 1, "above": 1, "floor": -1e9, "ceiling": 1e9}
    start_ms = (around_ms or now_ms()) - DAY_MS
    bands = parse_bands(
        {
            "series": name,
            "key": key,
            "definition": settings.series[name].definition,
            "version": "flat",
            "start_ms": start_ms,
            "step_ms": 2 * DAY_MS,
            "retrain_at_ms": start_ms + 2 * DAY_MS,
            "expected": [expected],
            "deviation": [deviation],
            "traffic": [traffic or expected],
            "spans": [span],
        }
    )
    return ControlEntry(BANDS, bands.name, bands.to_json())


def publish_bands(site, *forecast, **options):
    write_entries(site.connect()[0], [flat_bands(site.settings, *forecast, **options)])


def send_timed(site, timed):
    """Each item is a partition, a Kafka timestamp and an event."""
    failures = []
    reports = {"on_delivery": lambda error, _: error and failures.append(error)}
    producer = Producer(site.client | {"enable.idempotence": True} | reports)
    for partition, time_ms, event in timed:
        producer.produce(site.topic, json.dumps(event), partition=partition, timestamp=time_ms)
    assert producer.flush(120) == 0
    assert not failures


@contextmanager
def steady_traffic(site, per_second, properties=None):
    """Events are stamped on a grid, so a busy machine delays them and changes no total.

    Yields a growing list of the timestamps of events whose delivery failed.
    """
    done, step_ms, lost_ms = threading.Event(), 1000 // per_second, []
    quick = {"enable.idempotence": True, "linger.ms": 1, "reconnect.backoff.max.ms": 500}

    producer = Producer(site.client | quick | (properties or {}))

    def on_delivery(time_ms, error, _):  # The message of a failed delivery has no timestamp.
        if error:
            lost_ms.append(time_ms)

    def send():
        sent = now_ms() // step_ms
        while not done.wait(0.02):
            due = range(sent, now_ms() // step_ms)
            for at in due:
                report = partial(on_delivery, at * step_ms)
                producer.produce(site.topic, b"{}", None, at % 2, report, timestamp=at * step_ms)
            sent = max(sent, due.stop)  # A clock that steps back must not repeat events.
            producer.poll(0)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield lost_ms
    finally:
        done.set()
        thread.join()
        producer.flush(30)


def closed_windows(site):
    """By series, key and start. A window that was written twice counts once."""
    rows = (json.loads(each.value()) for each in site.read(site.settings.windows_topic))
    return {(row["series"], row["key"], read_time(row["time"])): row for row in rows}


def await_closing(site, watchers, series, past_ms=None):
    past = (past_ms or time.time() * 1000) / 1000
    until(
        lambda: any(
            each.metric("series_closed_timestamp_seconds", series=series) > past
            for each in watchers
        ),
        site.logs,
        pause=0.1,
    )
