"""The watcher as a process."""

import logging
from contextlib import ExitStack, closing
from functools import partial

import orjson

from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.roles import Roles
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import BrokerError
from rulecast_stream.core.time import now_ms
from rulecast_stream.detectors.entities.detector import EntityDetector
from rulecast_stream.kafka.chunked_log import LogReader
from rulecast_stream.kafka.control.topic import ControlReader
from rulecast_stream.kafka.incident_topic import read_open_incidents
from rulecast_stream.kafka.loop import ConsumeLoop
from rulecast_stream.kafka.outbox import Outbox
from rulecast_stream.kafka.start_offsets import commit_start_offsets
from rulecast_stream.kafka.topic_health import grace_seconds
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.process import ProcessContext
from rulecast_stream.services.watcher.end_offsets import MIN_OUTAGE_MS, EndOffsetPoller
from rulecast_stream.services.watcher.handler import Watcher
from rulecast_stream.services.watcher.staged_writer import StagedWriter
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.steps.step_watch import StepReaders
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.aggregator import WindowAggregator
from rulecast_stream.windows.dimensions import Layout

log = logging.getLogger(__name__)

_CHECKPOINTS_PER_WINDOW = 10
_MIN_CHECKPOINT_SECONDS, _MAX_CHECKPOINT_SECONDS = 0.1, 5


def run_watcher(process: ProcessContext, *, earliest: bool = False) -> None:
    settings = process.settings
    topics, metrics = settings.event_topics, WatcherMetrics(process.registry)
    alert_topics = [settings.anomalies_topic] if settings.series else []
    clients, cluster = process.connect(*topics, *alert_topics, *settings.watcher_topics)
    was_down = bool(clients.last_failure) and cluster.waited_seconds * 1000 >= MIN_OUTAGE_MS
    with ExitStack() as stack:
        control = stack.enter_context(closing(ControlReader(clients, cluster)))
        state = stack.enter_context(closing(ControlReader(clients, cluster, settings.state_topic)))
        store, pollers = StateStore(state), {}
        totals, snapshots = (
            stack.enter_context(closing(LogReader(clients, cluster, topic)))
            for topic in (settings.totals_topic, settings.snapshots_topic)
        )
        read = {partition.topic for partition in store.checkpoints}
        starts = commit_start_offsets(clients, cluster, topics, earliest=earliest, read_before=read)
        load_kernels(settings)
        for topic in topics:
            report = partial(
                metrics.health.report,
                "windows",
                subject=topic,
                grace_seconds=grace_seconds(clients),
            )
            poller = EndOffsetPoller(
                cluster,
                topic,
                _checkpoint_seconds(settings),
                report,
                checkpoints=[each for each in store.checkpoints.values() if each.topic == topic],
                was_down=was_down,
            )
            pollers[topic] = stack.enter_context(closing(poller))
        _await_end_offsets(process, pollers)
        writer = StagedWriter(settings, Outbox(clients.producer()))
        readers = StepReaders(totals, snapshots, partial(read_open_incidents, clients, cluster))
        watcher = Watcher(settings, control, store, readers, writer, pollers, metrics)
        loop = ConsumeLoop(
            clients,
            cluster,
            watcher,
            metrics,
            topics=topics,
            followed_topics=[settings.control_topic, settings.state_topic, settings.totals_topic],
            stateful_handler=watcher,
            start_offsets=starts,
            worker=process.worker,
        )
        loop.run(process.stop)


def load_kernels(settings: Settings) -> None:
    """Run the kernels that it needs, so that no event waits for the compiler."""
    roles = Roles(client="client", account="account", url="url", status="status", agent="agent")
    counter, entities = ActivityCounter(Layout(roles)), EntityDetector(settings)
    event = {"client": "198.18.0.1", "account": "a", "url": "/?a", "status": 404, "agent": "a"}
    scan = Scanner(counter.fields).scan([orjson.dumps(event)])
    counter.add(scan.columns, scan.readable.astype("int64"))
    entities.use(counter.layout, None, ())
    entities.check(0, Activity.from_bytes(counter.drain().merged().to_bytes()))
    for series in settings.series.values():
        scan = Scanner([*series.fields, "a"]).scan([b'{"a":1e-7}', rb'{"a":"\n"}'])
        WindowAggregator(series, secrets=settings.secrets).add(
            scan.columns, scan.readable.astype("int64")
        )


def _checkpoint_seconds(settings: Settings) -> float:
    shortest = min([settings.incidents.step, *(each.interval for each in settings.series.values())])
    seconds = shortest.total_seconds() / _CHECKPOINTS_PER_WINDOW
    return min(max(seconds, _MIN_CHECKPOINT_SECONDS), _MAX_CHECKPOINT_SECONDS)


def _await_end_offsets(process: ProcessContext, pollers: dict[str, EndOffsetPoller]) -> None:
    deadline_ms = now_ms() + process.settings.startup_timeout.total_seconds() * 1000
    while waiting := [topic for topic, poller in pollers.items() if not poller.latest]:
        if now_ms() > deadline_ms:
            raise BrokerError(f"cannot look up where the partitions of {waiting[0]!r} end")
        process.stop.wait(0.01)
        process.stop.check()
