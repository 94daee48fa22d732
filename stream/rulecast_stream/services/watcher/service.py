"""The watcher as a process."""

from contextlib import ExitStack, closing

from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import BrokerError
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.control.topic import ControlReader
from rulecast_stream.kafka.loop import ConsumeLoop, idle
from rulecast_stream.kafka.outbox import Outbox
from rulecast_stream.kafka.start_offsets import first_offsets
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.process import ProcessContext
from rulecast_stream.services.watcher.end_offsets import SHORTEST_OUTAGE_MS, EndOffsetPoller
from rulecast_stream.services.watcher.handler import Watcher
from rulecast_stream.services.watcher.staged_writer import StagedWriter
from rulecast_stream.services.watcher.state_records import Outage
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.windows.aggregator import WindowAggregator

_CHECKPOINTS_PER_WINDOW = 10
_SHORTEST_CHECKPOINT_SECONDS, _LONGEST_CHECKPOINT_SECONDS = 0.1, 5


def run_watcher(process: ProcessContext, *, earliest: bool = False) -> None:
    settings, metrics = process.settings, WatcherMetrics(process.registry)
    if not (topics := settings.watched_topics):
        idle(metrics, process.stop, "No series is configured, so there is nothing to watch")
        return
    started_ms = now_ms()
    clients, cluster = process.connect(*topics, settings.anomalies_topic, *settings.watcher_topics)
    reached_ms = now_ms()
    was_down = bool(clients.last_failure) and reached_ms - started_ms >= SHORTEST_OUTAGE_MS
    with ExitStack() as stack:
        control = stack.enter_context(closing(ControlReader(clients, cluster)))
        state = stack.enter_context(closing(ControlReader(clients, cluster, settings.state_topic)))
        ledger, probes = StateStore(state), {}
        known = {partition.topic for partition in ledger.marks}
        starts = first_offsets(clients, cluster, topics, earliest=earliest, known=known)
        for series in settings.series.values():
            load_kernels(series, settings)
        for topic in topics:
            outage = _since_last_seen(ledger, topic, reached_ms) if was_down else None
            probe = EndOffsetPoller(cluster, topic, _checkpoint_seconds(settings), outage)
            probes[topic] = stack.enter_context(closing(probe))
        _await_answers(process, probes)
        writer = StagedWriter(settings, Outbox(clients.producer()))
        watcher = Watcher(settings, control, ledger, writer, probes, metrics)
        loop = ConsumeLoop(
            clients,
            cluster,
            watcher,
            metrics,
            topics=topics,
            keeper=watcher,
            starts=starts,
            worker=process.worker,
        )
        metrics.ready.set(1)
        loop.run(process.stop)


def load_kernels(series: SeriesSettings, settings: Settings) -> None:
    """Run the kernels that a series needs, so that no event waits for the compiler."""
    scan = Scanner([*series.fields, "a"]).scan([b'{"a":1e-7}', rb'{"a":"\n"}'])
    WindowAggregator(series, secrets=settings.secrets).add(
        scan.columns, scan.readable.astype("int64")
    )


def _checkpoint_seconds(settings: Settings) -> float:
    shortest = min(series.interval for series in settings.series.values())
    seconds = shortest.total_seconds() / _CHECKPOINTS_PER_WINDOW
    return min(max(seconds, _SHORTEST_CHECKPOINT_SECONDS), _LONGEST_CHECKPOINT_SECONDS)


def _since_last_seen(ledger: StateStore, topic: str, reached_ms: int) -> Outage | None:
    """Kafka was down when this watcher started, and may have been since one last saw it."""
    clocks_ms = [mark.clock_ms for at, mark in ledger.marks.items() if at.topic == topic]
    last_seen_ms = max(filter(None, clocks_ms), default=None)
    return Outage(last_seen_ms, reached_ms) if last_seen_ms else None


def _await_answers(process: ProcessContext, probes: dict[str, EndOffsetPoller]) -> None:
    deadline_ms = now_ms() + process.settings.startup_timeout.total_seconds() * 1000
    while silent := [topic for topic, probe in probes.items() if not probe.answer]:
        if now_ms() > deadline_ms:
            raise BrokerError(f"cannot look up where the partitions of {silent[0]!r} end")
        process.stop.wait(0.01)
        process.stop.check()
