"""Watchers on a broker in memory, where a test can choose the very record at which one dies."""

import json
from types import SimpleNamespace

from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import HOUR_MS, now_ms
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.chunked_log import LogLost
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.end_offsets import EndOffsets
from rulecast_stream.services.watcher.handler import Watcher
from rulecast_stream.services.watcher.staged_writer import StagedWriter
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.steps.step_watch import StepReaders
from tests.support.watching import flat_bands

MINUTE_MS = 60_000
START_MS = now_ms() // HOUR_MS * HOUR_MS - 3 * HOUR_MS
FIRST, SECOND = Partition("requests", 0), Partition("requests", 1)


class Killed(Exception):
    pass


class FakeControlReader:
    def __init__(self, entries):
        self._entries, self._at = entries, 0
        self.topic_id = "first"

    def restart(self):
        self._at, self.topic_id = 0, "second"

    def poll(self):
        fresh, self._at = self._entries[self._at :], len(self._entries)
        return fresh

    catch_up = poll


class FakeLogReader:
    def __init__(self, log):
        self._log, self._at, self.topic_id = log, None, log.topic_id

    def seek(self, offset):
        self._at = self._log.first if offset is None else offset

    def pause(self):
        self._at = None

    def end_offset(self):
        self.topic_id = self._log.topic_id
        return len(self._log.messages)

    def poll(self):
        log = self._log
        if self.topic_id != log.topic_id or not log.first <= self._at <= len(log.messages):
            raise LogLost("fake")
        fresh, self._at = log.messages[self._at :], len(log.messages)
        return fresh

    def read_until(self, _):
        return self.poll()


class FakeWatcherBroker:
    """Holds every topic, and serves as the watchers' outbox. Write number `fatal_write` kills."""

    def __init__(self, **series):
        own = {"interval": "1m", "grace": "20s", "recovery": 2} | series
        self.settings = Settings(series={"traffic": own}, incidents={"shards": 1})
        self.events = {FIRST: [], SECOND: []}
        self.committed = {FIRST: 0, SECOND: 0}
        self.control, self.state, self.anomalies, self.windows = [], [], [], {}
        self.totals, self.snapshots = (
            SimpleNamespace(messages=[], first=0, topic_id="first") for _ in range(2)
        )
        self.incidents = []
        self.outages, self.topic_id = (), "first"
        self.written_topics, self.fatal_write = [], None

    @property
    def writes(self):
        return len(self.written_topics)

    def add(self, partition, time_ms, **event):
        log, value = self.events[partition], json.dumps(event).encode()
        log.append(Message(*partition, len(log), value=value, timestamp=(1, time_ms)))

    def add_minutes(self, counts, first=0, **event):
        for minute, count in enumerate(counts, first):
            for number in range(count):
                time_ms = START_MS + minute * MINUTE_MS + number * MINUTE_MS // count
                self.add((FIRST, SECOND)[number % 2], time_ms, **event)

    def publish(self, expected, key=None):
        self.control.append(flat_bands(self.settings, "traffic", expected, 1, key))

    def send(self, record):
        self.written_topics.append(record.topic)
        if self.writes == self.fatal_write:
            raise Killed
        if record.topic == self.settings.state_topic:
            self.state.append(ControlEntry(*record.key.decode().split("/", 1), record.value))
        elif record.topic == self.settings.anomalies_topic:
            self.anomalies.append(json.loads(record.value))
        elif record.topic == self.settings.incidents_topic:
            self.incidents.append(json.loads(record.value))
        elif record.topic != self.settings.windows_topic:
            log = self.totals if record.topic == self.settings.totals_topic else self.snapshots
            place = record.topic, 0, len(log.messages)
            log.messages.append(Message(*place, record.key, record.value, timestamp=(1, now_ms())))
        else:
            row = json.loads(record.value)
            self.windows[(read_time(row["time"]) - START_MS) // MINUTE_MS, row["key"]] = row

    def flush(self):
        pass

    def open_incidents(self):
        latest = {x["id"]: x for x in sorted(self.incidents, key=lambda each: each["updated"])}
        return [IncidentRecord(**each) for each in latest.values() if each["status"] == "open"]

    def column(self, name, key=None):
        return [row[name] for (_, each), row in sorted(self.windows.items()) if each == key]

    def end_offsets(self, requested_ms):
        ends = {partition: len(log) for partition, log in self.events.items()}
        return EndOffsets(requested_ms, self.topic_id, ends, self.outages, {})


class WatcherDriver:
    """Calls a `Watcher` as the consume loop does."""

    def __init__(self, broker, *partitions):
        self.broker, self.registry = broker, CollectorRegistry()
        self.poller = SimpleNamespace(latest=broker.end_offsets(now_ms()))
        self.offsets = {each: broker.committed[each] for each in partitions or broker.events}
        self.state_reader = FakeControlReader(broker.state)
        self.watcher = Watcher(
            broker.settings,
            FakeControlReader(broker.control),
            StateStore(self.state_reader),
            StepReaders(
                FakeLogReader(broker.totals), FakeLogReader(broker.snapshots), broker.open_incidents
            ),
            StagedWriter(broker.settings, broker),
            {"requests": self.poller},
            WatcherMetrics(self.registry),
        )
        self.watcher.on_assign(dict.fromkeys(self.offsets, broker.topic_id), self.offsets)

    def read(self, events, only=None):
        self.watcher.prepare()
        for partition in only or self.offsets:
            at = self.offsets[partition]
            if messages := self.broker.events[partition][at : at + events]:
                self.offsets[partition] += len(messages)
                self.watcher.handle(MessageBatch.from_messages(messages))

    def lose(self, partitions, uncommitted):
        """Lose its session and get the partitions back, at an offset that was committed earlier."""
        self.watcher.on_revoke(partitions)
        self.offsets |= {at: max(self.broker.committed[at] - uncommitted, 0) for at in partitions}
        self.watcher.on_assign(dict.fromkeys(partitions, self.broker.topic_id), self.offsets)

    def step(self, events=0, *, requested_ms=None, only=None, commits=True):
        """Read some events of each partition, then flush and commit."""
        self.read(events, only)
        self.poller.latest = self.broker.end_offsets(requested_ms or now_ms())
        self.watcher.after_poll(self.offsets.get)
        self.watcher.flush()
        if commits:
            self.broker.committed |= self.offsets

    def read_all(self, events=40):
        while any(at < len(self.broker.events[each]) for each, at in self.offsets.items()):
            self.step(events)
        self.step()
        return self

    def settle(self, *others):
        """Read everything, and let closings and results go through the totals log."""
        for _ in range(4):
            for member in (self, *others):
                member.read_all(500)
        return self

    def sample(self, name, **labels):
        return self.registry.get_sample_value(f"rulecast_{name}", labels)

    def metric(self, name, **labels):
        return self.sample(name, **{"series": "traffic"} | labels)
