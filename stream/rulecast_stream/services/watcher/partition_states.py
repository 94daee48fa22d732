"""The watermarks and checkpoints of all the partitions that this watcher reads.

Series and steps each have their own, since they may read an event's time from different fields.
"""

from collections.abc import Callable, Collection, Mapping

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.end_offsets import EndOffsets
from rulecast_stream.services.watcher.event_buffer import ScannedEvents, Slots
from rulecast_stream.services.watcher.partition_state import Assignment, PartitionState
from rulecast_stream.services.watcher.state_records import PartitionCheckpoint

MAX_AHEAD_MS = HOUR_MS
_MIN_IDLE_TIMEOUT_MS = 1000
_SKEW_MS = 1000  # A time further ahead than this says nothing of a partition's progress.
_OLDEST_MS = 10**11  # 1973. Anything before is a clock that was never set.


class PartitionStates:
    def __init__(self, slots: Slots, on_truncation: Callable[[int], None] = lambda _: None) -> None:
        self._slots = slots
        self._on_truncation = on_truncation
        self._states: dict[int, PartitionState] = {}

    def add(
        self,
        assignment: Assignment,
        previous: PartitionCheckpoint | None,
        ids: Collection[str],
        grace_ms: int,
        *,
        is_quiet: bool = False,
    ) -> PartitionCheckpoint:
        """`ids` name what is counted. One that `is_quiet` leaves warnings to another."""
        slot = self._slots.of_partition(assignment.partition)
        idle_timeout_ms = max(grace_ms, _MIN_IDLE_TIMEOUT_MS)
        self._states[slot] = state = PartitionState(
            assignment, previous, ids, idle_timeout_ms, lambda: self._on_truncation(slot)
        )
        state.is_quiet = is_quiet
        return state.checkpoint

    def remove(self, partitions: Collection[Partition]) -> list[int]:
        """Returns the slots of those that it had."""
        slots = map(self._slots.of_partition, partitions)
        return [slot for slot in slots if self._states.pop(slot, None)]

    def on_offset_gap(self, partition: Partition) -> None:
        if state := self._states.get(self._slots.of_partition(partition)):
            state.on_offset_gap()

    def admit(self, events: ScannedEvents, times_ms: Indexes, closed_ms: int) -> Mask:
        """Its partitions' readable rows that are no duplicates. They feed the watermarks."""
        read_ms, sent_ms = now_ms(), events.batch.kafka_times_ms
        keep = np.zeros(len(times_ms), np.bool_)
        earliest_ms = max(closed_ms - DAY_MS, _OLDEST_MS)
        plausible = (times_ms >= earliest_ms) & (times_ms <= read_ms + _SKEW_MS)
        if sent_ms.max() > read_ms + MAX_AHEAD_MS:  # After such a time no event would look new.
            sent_ms = np.where(sent_ms > read_ms + MAX_AHEAD_MS, 0, sent_ms)
        for slot, rows in events.rows_by_slot.items():
            if state := self._states.get(slot):
                is_new = state.deduplicate(events.offsets[rows], sent_ms[rows])
                keep[rows] = is_kept = is_new & events.readable[rows]
                if len(observed := rows[is_kept & plausible[rows]]):
                    state.watermark.observe(times_ms[observed], sent_ms[observed], read_ms)
        return keep

    def advance_watermarks(
        self, ends: Mapping[str, EndOffsets], position: Callable[[Partition], int]
    ) -> None:
        """For the topics in `ends`. Every event before `position` must have been admitted."""
        for state in self._states.values():
            if end_offsets := ends.get(state.partition.topic):
                state.advance_watermark(end_offsets, position)

    def checkpoints(self, next_offsets: Mapping[Partition, int]) -> list[PartitionCheckpoint]:
        states = self._states.values()
        return [each.update_checkpoint(next_offsets[each.partition]) for each in states]
