"""The watermark and checkpoint of one partition that this watcher reads."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.end_offsets import MAX_OUTAGES, EndOffsets
from rulecast_stream.services.watcher.state_records import CountingStart, PartitionCheckpoint
from rulecast_stream.services.watcher.watermark import Watermark


class Assignment(NamedTuple):
    """A newly assigned partition, and the offset at which reading starts."""

    partition: Partition
    topic_id: str
    first_offset: int  # Negative if the group has none for it.


class PartitionState:
    """Resumes from the checkpoint of the partition's `previous` owner, if there is one."""

    def __init__(
        self,
        assignment: Assignment,
        previous: PartitionCheckpoint | None,
        series_ids: Collection[str],
        idle_timeout_ms: int,
    ) -> None:
        self.partition, topic_id, first_offset = assignment
        self.watermark = Watermark(now_ms(), idle_timeout_ms)
        fresh = PartitionCheckpoint(
            topic=self.partition.topic, partition=self.partition.number, topic_id=topic_id
        )
        self.checkpoint = checkpoint = (previous or fresh).model_copy(deep=True)
        starts = checkpoint.starts.items()
        checkpoint.starts = {each: start for each, start in starts if each in series_ids}
        self._new_series = [each for each in series_ids if each not in checkpoint.starts]
        self._previous_ends: EndOffsets | None = None
        self._missed_until_ms = 0
        self._has_every_event = max(first_offset, checkpoint.next_offset) <= 0
        if checkpoint.topic_id != topic_id:
            checkpoint.topic_id, checkpoint.next_offset = topic_id, 0
            self.on_offset_gap()
        elif previous and first_offset > checkpoint.next_offset:
            self.on_offset_gap()

    def on_offset_gap(self) -> None:
        self._missed_until_ms = now_ms()

    def deduplicate(self, offsets: Indexes) -> Mask:
        """Which of these events, in the order of reading, have not been counted before."""
        last_counted = self.checkpoint.next_offset - 1
        highest = np.maximum.accumulate(np.concatenate([[last_counted], offsets]))
        self.checkpoint.next_offset = int(highest[-1]) + 1
        is_new: Mask = offsets > highest[:-1]
        return is_new

    def advance_watermark(
        self, end_offsets: EndOffsets, position: Callable[[Partition], int]
    ) -> None:
        """Every event before `position` must be aggregated, and flushed before the checkpoint."""
        if end_offsets.topic_id != self.checkpoint.topic_id:
            return
        offset, caught_up_ms = position(self.partition), None
        # A busy partition never reaches its latest end offset, but it has passed the previous one.
        for each in filter(None, (self._previous_ends, end_offsets)):
            if self.partition in each.ends and offset >= each.ends[self.partition]:
                caught_up_ms = each.requested_ms
        watermark_ms = self.watermark.current(end_offsets.requested_ms, caught_up_ms)
        self._previous_ends, checkpoint = end_offsets, self.checkpoint
        checkpoint.outages = sorted({*checkpoint.outages, *end_offsets.outages})[-MAX_OUTAGES:]
        checkpoint.clock_ms = watermark_ms or checkpoint.clock_ms

    def update_checkpoint(self, next_offset: int) -> PartitionCheckpoint:
        checkpoint = self.checkpoint
        checkpoint.next_offset = max(next_offset, checkpoint.next_offset)
        if began_ms := self.watermark.began_ms:
            start = CountingStart(began_ms, 0 if self._has_every_event else began_ms)
            checkpoint.starts |= dict.fromkeys(self._new_series, start)
        for series_id, start in checkpoint.starts.items():
            if start.whole_from_ms < self._missed_until_ms:
                checkpoint.starts[series_id] = CountingStart(start.began_ms, self._missed_until_ms)
        return checkpoint
