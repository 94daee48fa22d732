"""Counting this watcher's partitions into activity, and writing that to the totals log."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import count
from secrets import token_hex

import numpy as np

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import now_ms
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.rules.document import Document
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.event_buffer import ScannedEvents, Slots
from rulecast_stream.services.watcher.partition_state import Assignment
from rulecast_stream.services.watcher.partition_states import MAX_AHEAD_MS, PartitionStates
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import checkpoint_name
from rulecast_stream.services.watcher.steps.log_entries import (
    PartitionClaim,
    PartitionTotals,
    steps_id,
)
from rulecast_stream.services.watcher.steps.totals_log import LogPosition
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.activity_counter import ActivityCounter
from rulecast_stream.windows.text_codes import code_of

_MAX_UNWRITTEN_EVENTS = 200_000


class StepCounter:
    """A partition's checkpoint is in the same entry as its totals, so no crash can part them."""

    def __init__(self, settings: Settings, writer: StagedWriter, metrics: WatcherMetrics) -> None:
        self._settings = settings
        self._writer = writer
        self._future = metrics.uncounted_events.labels("future")
        self._coarsened = metrics.coarsened_rows
        self._slots = Slots(settings.event_topics)
        self.partitions = PartitionStates(self._slots)
        self._owners: dict[Partition, str] = {}
        self._sequence = count(1)
        self._written: dict[Partition, str] = {}  # The last checkpoint of each.
        self._drained: list[Activity] = []
        self._unwritten_events = 0
        self._counter = self._new_counter(Learned())
        self._rules: tuple[Document, ...] = ()

    @property
    def fields(self) -> tuple[str, ...]:
        return (*self._counter.fields, *filter(None, [self._time_field]))

    @property
    def is_full(self) -> bool:
        return self._unwritten_events >= _MAX_UNWRITTEN_EVENTS

    def use(self, learned: Learned) -> None:
        if (learned.layout(self._settings), learned.rules) != (self._counter.layout, self._rules):
            self._drained = [self._drain()]
            self._counter, self._rules = self._new_counter(learned), learned.rules

    def claim(self, partitions: Collection[Partition]) -> None:
        """Fence the former owners. Call `resume` once the log has been read past the claim."""
        self.on_revoke(partitions)
        self._owners |= dict.fromkeys(partitions, owner := token_hex(8))
        claim = PartitionClaim(owner=owner, partitions=list(map(checkpoint_name, partitions)))
        self._writer.write_entry(WriteStage.TOTALS, claim)

    def resume(self, assignments: Iterable[Assignment], position: LogPosition) -> None:
        incidents = self._settings.incidents
        for each in assignments:
            previous = position.checkpoints.get(checkpoint_name(each.partition))
            is_shared = each.partition.topic in self._settings.series_topics
            self.partitions.add(
                each, previous, [steps_id(incidents)], incidents.grace_ms, is_quiet=is_shared
            )

    def fenced(self, owner_of: Callable[[str], str | None]) -> list[Partition]:
        """The partitions that another watcher has claimed since. Their totals are ignored."""
        owners = self._owners.items()
        return [each for each, owner in owners if owner_of(checkpoint_name(each)) != owner]

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        self.partitions.remove(partitions)
        for partition in partitions:
            self._owners.pop(partition, None)
            self._written.pop(partition, None)
        activity = self._drain()
        self._drained = [_rows_of(each, activity) for each in self._owners]

    def add(self, events: ScannedEvents, closed_ms: int) -> None:
        times_ms = events.batch.times_ms(events.columns, self._time_field)
        keep = self.partitions.admit(events, times_ms, closed_ms)
        if (is_future := keep & (times_ms > now_ms() + MAX_AHEAD_MS)).any():
            self._future.inc(int(is_future.sum()))
            keep &= ~is_future
        numbers = self._slots.numbers(events.slots)
        for topic in self._settings.event_topics:
            if (rows := keep & self._slots.in_topics(events.slots, [topic])).any():
                self._counter.add(events.columns, times_ms, rows, events.offsets, topic, numbers)
        self._unwritten_events += len(keep)

    def write(self, next_offsets: Mapping[Partition, int]) -> None:
        """Stage the totals of every event so far. Earlier ones must have been flushed."""
        activity, self._unwritten_events = self._drain(), 0
        for checkpoint in self.partitions.checkpoints(next_offsets):
            partition, written = checkpoint.source, checkpoint.model_dump_json()
            if len(own := _rows_of(partition, activity)) or written != self._written.get(partition):
                self._written[partition], owner = written, self._owners[partition]
                entry = PartitionTotals(
                    owner=owner, sequence=next(self._sequence), checkpoint=checkpoint
                )
                payload = own.to_bytes() if len(own) else b""
                self._writer.write_entry(WriteStage.TOTALS, entry, payload)

    @property
    def _time_field(self) -> str | None:
        return self._settings.time_field or self._counter.layout.roles.time

    def _new_counter(self, learned: Learned) -> ActivityCounter:
        settings = self._settings
        return ActivityCounter(learned.layout(settings), learned.rules, settings.secrets)

    def _drain(self) -> Activity:
        parts, self._drained = [*self._drained, self._counter.drain()], []
        self._coarsened.inc(self._counter.coarsened_rows)
        self._counter.coarsened_rows = 0
        return Activity.concatenate(parts)


def _rows_of(partition: Partition, activity: Activity) -> Activity:
    sources, numbers, _ = activity.examples.T
    is_own = (sources == code_of(partition.topic)) & (numbers == partition.number)
    return activity.take(np.flatnonzero(is_own))
