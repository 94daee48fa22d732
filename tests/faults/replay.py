"""Stored events through real Kafka, unkeyed and with kills on the way, beside `detect`."""

import json
import random
import time

from confluent_kafka import Producer

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.core.time import to_iso
from rulecast_stream.kafka.control.learning import entries_of
from rulecast_stream.kafka.control.topic import write_entries
from tests.support.deployment import until
from tests.support.web_log import detected, last_states

# A replay sends hours in a second, so the partitions drift far apart in event time.
SETTINGS = {"hash_key": "k" * 16, "incidents": {"grace": "10m"}, "new_topics": {"partitions": 6}}
_TAIL_MS = 30 * 60_000  # The last events are there only to close the steps before them.


def watch_with_kills(site, events, learned, count, kills, seed=0):
    """The incidents that `count` watchers have made by the time that is also returned."""
    rng, producer = random.Random(seed), Producer(site.client | {"enable.idempotence": True})
    write_entries(site.create_topics().connect()[0], entries_of(learned, site.settings))
    watchers = [site.start("watcher", "--from", "earliest") for _ in range(count)]
    for watcher in watchers:
        watcher.joined()

    def await_leader(past_ms):
        def leaders():
            past = past_ms / 1000
            return [w for w in watchers if w.metric("step_closed_timestamp_seconds") >= past]

        return until(leaders, site.logs, 600, pause=0.1)[0]

    times_ms = [read_time(event[learned.baseline.roles.time]) for event in events]
    for part in range(kills + 1):
        first, end = (len(events) * each // (kills + 1) for each in (part, part + 1))
        for number in range(first, end):
            producer.produce(site.topic, json.dumps(events[number]), partition=rng.randrange(6))
            if number == (first + end) // 2:
                assert producer.flush(60) == 0
                leader = await_leader(times_ms[number] - _TAIL_MS)
        assert producer.flush(60) == 0
        if part < kills:  # With the second half of the part at some stage of its way.
            time.sleep(rng.random() * 5)
            others = [each for each in watchers if each is not leader]
            victim = rng.choice(others) if part % 2 and others else leader
            victim.kill()
            watchers[watchers.index(victim)] = site.start("watcher")
    await_leader(until_ms := times_ms[-1] - _TAIL_MS)
    for watcher in watchers:
        watcher.wait_until("ready")
        assert watcher.metric("uncounted_events_total") == 0
    for watcher in watchers:
        watcher.stop()
    records = (json.loads(each.value()) for each in site.read(site.settings.incidents_topic))
    return last_states(records), to_iso(until_ms)


def compare_with_detect(site, events, learned, count, kills, seed=0):
    """An incident must be equal in every key if it had resolved, and else in how it began."""
    watched, until_iso = watch_with_kills(site, events, learned, count, kills, seed)
    expected = detected(events, site.settings, learned)
    ended = {id for id, each in expected.items() if each["ended"] and each["updated"] <= until_iso}
    watched, expected = (
        {
            id: each if id in ended else each["opened"]
            for id, each in found.items()
            if each["opened"] <= until_iso
        }
        for found in (watched, expected)
    )
    assert watched == expected, f"the watchers made\n{watched}\nand detect made\n{expected}"
    return len(expected), len(ended)
