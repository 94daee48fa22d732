"""One watcher's share of the work on steps.

It counts its own partitions. Shard N is judged by whoever has partition N of the first events
topic, wrapping round if there are fewer. The one with partition 0 is also the leader: it closes
steps, puts the published documents in the log, and makes the incidents.
"""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.kafka.chunked_log import LogLost, LogReader
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.end_offsets import EndOffsets
from rulecast_stream.services.watcher.event_buffer import ScannedEvents
from rulecast_stream.services.watcher.partition_state import Assignment
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_store import StateStore
from rulecast_stream.services.watcher.steps.judges import (
    LEADER,
    IncidentJudge,
    ShardJudge,
    StepJudge,
    shard_name,
)
from rulecast_stream.services.watcher.steps.log_entries import DocumentsChange
from rulecast_stream.services.watcher.steps.log_follower import LogFollower
from rulecast_stream.services.watcher.steps.snapshots import SnapshotStore
from rulecast_stream.services.watcher.steps.step_closer import StepCloser
from rulecast_stream.services.watcher.steps.step_counter import StepCounter
from rulecast_stream.services.watcher.steps.step_metrics import StepMetrics

log = logging.getLogger(__name__)

# A watcher that was replaced while frozen learns that sooner, and must not fence its successor.
RECLAIM_SECONDS = 30
_CHECK_SECONDS = 1
_SHARD_SECONDS = 300  # Longer than a rebalance and a restore take.


class StepReaders(NamedTuple):
    totals: LogReader
    snapshots: LogReader
    open_incidents: Callable[[], list[IncidentRecord]]  # Blocks, and raises `OutputFailed`.


class StepWatch:
    def __init__(
        self,
        settings: Settings,
        readers: StepReaders,
        store: StateStore,
        writer: StagedWriter,
        metrics: WatcherMetrics,
    ) -> None:
        self._settings = settings
        self._read_open_incidents = readers.open_incidents
        self._store = store
        self._writer = writer
        self._metrics = metrics
        self._step_metrics = StepMetrics(settings.incidents.step_ms, metrics)
        self.counter = StepCounter(settings, writer, metrics)
        self.snapshots = SnapshotStore(settings.incidents, readers.snapshots, store, writer)
        self._follower = LogFollower(
            settings.incidents, readers.totals, self.snapshots, self._step_metrics
        )
        self._first_topic = min(settings.event_topics)
        self._closer: StepCloser | None = None
        self._owned: set[Partition] = set()
        self._partition_count = 0  # Of the first topic, when the shards were last shared out.
        self._reclaim_at: dict[Partition, float] = {}
        self._check_at = 0.0
        self._learned = ""  # Empty until there is something to judge by.
        self._proposed: str | None = None  # Documents that are on their way to the log.

    def use(self, learned: Learned) -> None:
        self.counter.use(learned)
        self._learned = learned.to_json().decode()

    def add(self, events: ScannedEvents) -> None:
        self.counter.add(events, self._follower.totals.position.closed_ms)

    def unclaimed(self) -> list[Partition]:
        """Partitions that it still has, and must pass to `restore` again."""
        return [each for each, due in self._reclaim_at.items() if due <= time.monotonic()]

    def restore(self, assignments: Collection[Assignment], ends: Mapping[str, EndOffsets]) -> None:
        """Take over these partitions and their judges. It blocks, and raises `OutputFailed`."""
        partitions = [each.partition for each in assignments]
        self._owned.update(partitions)
        self.counter.claim(partitions)
        self._writer.flush()
        self._catch_up(ends)
        self.counter.resume(assignments, self._follower.totals.position)
        for partition in partitions:
            self._reclaim_at.pop(partition, None)

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        self.counter.on_revoke(partitions)
        self._owned.difference_update(partitions)
        for partition in partitions:
            self._reclaim_at.pop(partition, None)
        judges = self._follower.judges
        for name in judges.keys() - self._wanted_judges().keys():
            del judges[name]
        if not self._owned:
            self._follower.stop()
        if not self._follower.leader:
            self._stop_leading()

    def poll(self, ends: Mapping[str, EndOffsets]) -> None:
        """Judge what has come in the log, and as the leader close the steps that are over."""
        if self._owned and len(ends[self._first_topic].ends) != self._partition_count:
            self._catch_up(ends)
        try:
            if not self._follower.poll() and time.monotonic() < self._check_at:
                return
        except LogLost as error:
            log.warning("Steps that have begun are judged as partial: %s", error)
            self._reclaim_at = dict.fromkeys(self._owned, 0)
            return
        self._check_at = time.monotonic() + _CHECK_SECONDS
        if fenced := self.counter.fenced(self._follower.totals.owner_of):
            self.counter.on_revoke(fenced)
            self._reclaim_at |= dict.fromkeys(fenced, time.monotonic() + RECLAIM_SECONDS)
        if self._closer and Partition(self._first_topic, 0) not in self._reclaim_at:
            self._lead(self._closer, ends)

    def save_snapshots(self) -> None:
        """Those that are due. Everything else must have been flushed."""
        self._follower.save_snapshots()
        sizes = (self.snapshots.sizes.get(name, 0) for name in self._follower.judges)
        self._metrics.snapshot_bytes.set(sum(sizes))

    def _catch_up(self, ends: Mapping[str, EndOffsets]) -> None:
        count, self._partition_count = len(ends[self._first_topic].ends), 0  # 0 if this fails.
        self._follower.catch_up(self._wanted_judges(count))
        if leader := self._follower.leader:
            if not self.snapshots.is_saved(leader):
                self._writer.flush()
                leader.resolve_forgotten(self._read_open_incidents())
            self._closer = StepCloser(self._settings.incidents, self._writer, self._metrics.health)
            self._proposed = None
            leader.export_progress()
        self._partition_count = count

    def _wanted_judges(self, partition_count: int = 0) -> dict[str, Callable[[], StepJudge]]:
        settings, count = self._settings, partition_count or self._partition_count or 1
        numbers = {each.number for each in self._owned if each.topic == self._first_topic}
        wanted: dict[str, Callable[[], StepJudge]] = {
            shard_name(shard): partial(ShardJudge, shard, settings, self._writer)
            for shard in range(settings.incidents.shards)
            if shard % count in numbers
        }
        if 0 in numbers:
            outputs = self._store, self._writer, self._step_metrics
            wanted[LEADER] = partial(IncidentJudge, settings, *outputs)
        return wanted

    def _lead(self, closer: StepCloser, ends: Mapping[str, EndOffsets]) -> None:
        totals, leader = self._follower.totals, self._follower.leader
        if not self._learned:
            return
        if totals.position.learned == self._learned:
            self._proposed = None
        elif self._proposed != self._learned:
            self._proposed = self._learned
            self._writer.write_entry(WriteStage.TOTALS, DocumentsChange(learned=self._learned))
        closer.close(totals, [partition for each in ends.values() for partition in each.ends])
        self._report_awaited(leader.awaited_shard if leader else None)

    def _stop_leading(self) -> None:
        if self._closer:
            self._closer.stop()
            self._step_metrics.clear()
            self._report_awaited(None)
        self._closer = None

    def _report_awaited(self, shard: int | None) -> None:
        detail = f"no step is judged, since shard {shard} sends no results; check every watcher"
        self._metrics.health.report(
            "windows",
            None if shard is None else detail,
            subject="shards",
            grace_seconds=_SHARD_SECONDS,
        )
