"""One member of the watchers' group. It reads events once, for steps and for declared series."""

import logging
from collections.abc import Callable, Collection, Mapping

from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.learning import PublishedLearning
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.kafka.rejected_events import RejectedEvents
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.end_offsets import EndOffsetPoller, EndOffsets
from rulecast_stream.services.watcher.event_buffer import EventBuffer
from rulecast_stream.services.watcher.partition_state import Assignment
from rulecast_stream.services.watcher.series_watch import SeriesWatch
from rulecast_stream.services.watcher.staged_writer import StagedWriter
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.steps.step_watch import StepReaders, StepWatch

log = logging.getLogger(__name__)

_MAX_COMMIT_SECONDS = 10
_NO_ROLES = "it does not know the events' fields; run the archiver and the trainer, or set [fields]"


class Watcher:
    """A `Handler` and a `StatefulHandler`. Each poller must already have end offsets."""

    def __init__(
        self,
        settings: Settings,
        control: ControlReader,
        store: StateStore,
        readers: StepReaders,
        writer: StagedWriter,
        pollers: Mapping[str, EndOffsetPoller],
        metrics: WatcherMetrics,
    ) -> None:
        self._settings = settings
        self._control = control
        self._store = store
        self._writer = writer
        self._pollers = pollers
        self._metrics = metrics
        rejects = RejectedEvents(metrics.skipped_events, "skipped")
        self._buffer = EventBuffer(settings.event_topics, rejects)
        self._series = SeriesWatch(settings, entries := control.catch_up(), store, writer, metrics)
        self._steps = StepWatch(settings, readers, store, writer, metrics)
        self._published = PublishedLearning(settings)
        self._learned: Learned | None = None
        self._is_waiting = False
        self._follow_learning(entries)
        self._state_topic_id = store.topic_id
        self._topic_ids: dict[Partition, str] = {}
        self._next_offsets: Mapping[Partition, int] = {}
        self._newly_assigned: dict[Partition, Assignment] = {}  # Not yet restored.
        self._gaps: set[Partition] = set()
        self._end_offsets = {topic: each.latest for topic, each in pollers.items() if each.latest}
        self._position: Callable[[Partition], int] | None = None
        self._has_advanced = False

    def prepare(self) -> Collection[str]:
        if entries := self._control.poll():
            self._series.apply(entries)
            self._follow_learning(entries)
        return () if self._is_waiting else self._pollers.keys()

    def on_assign(
        self, topic_ids: Mapping[Partition, str], next_offsets: Mapping[Partition, int]
    ) -> None:
        self._topic_ids |= topic_ids
        self._next_offsets = next_offsets
        self._newly_assigned |= {each: self._assignment(each) for each in topic_ids}

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        self._buffer.drop(partitions)
        self._series.on_revoke(partitions)
        self._steps.on_revoke(partitions)
        self._gaps.difference_update(partitions)
        for partition in partitions:
            self._newly_assigned.pop(partition, None)

    def on_offset_gap(self, partition: Partition) -> None:
        self._gaps.add(partition)

    def handle(self, batch: MessageBatch) -> None:
        self._buffer.add(batch)

    def after_poll(self, position: Callable[[Partition], int]) -> None:
        self._position = position
        self._restore_assigned()
        self._flush_staged()
        if self._buffer.is_due:
            self._count()
        if ends := self._new_end_offsets():
            self._count()
            self._series.partitions.advance_watermarks(ends, position)
            self._has_advanced = True
        self._series.on_state_records(self._store.poll())
        if self._store.topic_id != self._state_topic_id:
            self._state_topic_id = self._store.topic_id
            self._series.rewrite_state()
            self._steps.snapshots.mark_unsaved()
        self._series.close_windows(self._end_offsets)
        self._steps.poll(self._end_offsets)

    def is_due(self, waited_seconds: float) -> bool:
        is_overdue = waited_seconds >= _MAX_COMMIT_SECONDS or self._steps.counter.is_full
        return self._has_advanced or is_overdue

    def flush(self) -> None:
        self._restore_assigned()
        self._flush_staged()
        self._count()
        if self._position:  # Totals never go out beside a watermark from before their events.
            self._steps.counter.partitions.advance_watermarks(self._end_offsets, self._position)
        self._series.write(self._next_offsets)
        self._steps.counter.write(self._next_offsets)
        self._has_advanced = False
        self._writer.flush()
        self._steps.save_snapshots()

    def discard(self) -> None:
        """Nothing to drop: staged records stay valid, and stale ones are fenced."""

    def _flush_staged(self) -> None:
        """Records left by a failed flush go before any newer ones."""
        if self._writer.has_pending:
            self._writer.flush()

    def _count(self) -> None:
        if events := self._buffer.scan():
            self._series.add(events)
            self._steps.add(events)

    def _new_end_offsets(self) -> dict[str, EndOffsets]:
        latest = ((topic, poller.latest) for topic, poller in self._pollers.items())
        new = {key: each for key, each in latest if each and each is not self._end_offsets[key]}
        self._end_offsets |= new
        return new

    def _assignment(self, partition: Partition) -> Assignment:
        return Assignment(partition, self._topic_ids[partition], self._next_offsets[partition])

    def _restore_assigned(self) -> None:
        """Restore new partitions, and apply gaps. Raises `OutputFailed`."""
        if assigned := list(self._newly_assigned.values()):
            self._writer.flush()
            self._series.on_state_records(self._store.catch_up())
            self._steps.restore(assigned, self._end_offsets)
            self._series.restore(assigned)
            self._newly_assigned = {}
        if unclaimed := self._steps.unclaimed():
            self._count()
            self._steps.restore(list(map(self._assignment, unclaimed)), self._end_offsets)
        while self._gaps:
            partition = self._gaps.pop()
            self._series.partitions.on_offset_gap(partition)
            self._steps.counter.partitions.on_offset_gap(partition)

    def _follow_learning(self, entries: list[ControlEntry]) -> None:
        for refusal in self._published.apply(entries):
            self._metrics.rejected_documents.inc()
            log.error("%s", refusal)
        before, learned, settings = self._learned, self._published.learned, self._settings
        if learned == before:
            return
        self._learned = learned
        # Without roles only the volume is counted, so events are better left in Kafka for now.
        self._is_waiting = not (
            learned.baseline or learned.layout(settings).field_of or settings.series
        )
        self._metrics.health.report("no_rules", _NO_ROLES if self._is_waiting else None)
        if self._is_waiting:
            log.info("Waiting, since %s. Its events are kept", _NO_ROLES)
        else:
            self._steps.use(learned)
            _describe(learned, before, settings)
        time_field = filter(None, [settings.time_field])
        self._buffer.use([*self._series.fields, *self._steps.counter.fields, *time_field])
        self._metrics.warming_up.clear()
        for part in learned.warming_up():
            self._metrics.warming_up.labels(part).set(1)


def _describe(learned: Learned, before: Learned | None, settings: Settings) -> None:
    """Log what is new to the operator, and not each retraining."""
    roles = learned.layout(settings).roles
    if not before or roles != before.layout(settings).roles:
        log.info("Roles: %s", roles.describe())
    for note in learned.notes:
        if not before or note not in before.notes:
            log.warning("%s", note)
    if not before or learned.warming_up() != before.warming_up():
        log.info("Still warming up: %s", "; ".join(learned.warming_up()) or "nothing")
