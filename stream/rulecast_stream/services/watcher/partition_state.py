"""The watermark and checkpoint of one partition that this watcher reads."""

import logging
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.end_offsets import MAX_OUTAGES, EndOffsets
from rulecast_stream.services.watcher.state_records import CountingStart, PartitionCheckpoint
from rulecast_stream.services.watcher.watermark import Watermark

log = logging.getLogger(__name__)


class Assignment(NamedTuple):
    """A newly assigned partition, and the offset at which reading starts."""

    partition: Partition
    topic_id: str
    first_offset: int  # Negative if the group has none for it.


class PartitionState:
    """Resumes from the checkpoint of the partition's `previous` owner, if there is one.

    A partition's log can be truncated, by an unclean election or a restore, and new events then
    get offsets that were counted before. That shows in an end offset that has gone back, or in an
    event at an old offset that is newer than every counted one.
    """

    def __init__(
        self,
        assignment: Assignment,
        previous: PartitionCheckpoint | None,
        series_ids: Collection[str],
        idle_timeout_ms: int,
        on_truncation: Callable[[], None],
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
        self.is_quiet = False
        self._recent_ends: list[EndOffsets] = []  # The last two.
        self._missed_until_ms = 0
        self._has_every_event = max(first_offset, checkpoint.next_offset) <= 0
        if checkpoint.topic_id != topic_id:
            checkpoint.topic_id, checkpoint.next_offset, checkpoint.newest_ms = topic_id, 0, 0
            self.on_offset_gap()
        elif previous and first_offset > checkpoint.next_offset:
            self.on_offset_gap()
        if previous and checkpoint.newest_ms is None:
            checkpoint.newest_ms = now_ms()
        self._on_truncation = on_truncation
        self._is_truncated = False  # From when that is noticed until a new event is read.
        self._loop_offset = first_offset if previous else -1
        self._reached = checkpoint.next_offset, now_ms()  # An offset, and when it was reached.

    def on_offset_gap(self) -> None:
        self._missed_until_ms = now_ms()

    def deduplicate(self, offsets: Indexes, sent_ms: Indexes) -> Mask:
        """Which of these events, in the order of reading, have not been counted before."""
        checkpoint, newest_ms = self.checkpoint, self.checkpoint.newest_ms or 0
        highest = np.maximum.accumulate(np.concatenate([[checkpoint.next_offset - 1], offsets]))
        is_new: Mask = offsets > highest[:-1]
        if not is_new.all():
            newest = np.maximum.accumulate(np.concatenate([[newest_ms], sent_ms]))
            if len(reused := np.flatnonzero(~is_new & (sent_ms > newest[:-1]))):
                row = reused[0]
                if row:
                    self.deduplicate(offsets[:row], sent_ms[:row])
                self._rewind(int(offsets[row]))
                return np.concatenate(
                    [is_new[:row], self.deduplicate(offsets[row:], sent_ms[row:])]
                )
        self._is_truncated &= not is_new[-1]
        checkpoint.next_offset = int(highest[-1]) + 1
        checkpoint.newest_ms = max(newest_ms, int(sent_ms.max()))
        return is_new

    def advance_watermark(
        self, end_offsets: EndOffsets, position: Callable[[Partition], int]
    ) -> None:
        """Every event before `position` must be aggregated, and flushed before the checkpoint."""
        if end_offsets.topic_id != self.checkpoint.topic_id:
            return
        self._check_end(end_offsets)
        if self._recent_ends[-1:] != [end_offsets]:
            self._recent_ends = [*self._recent_ends[-1:], end_offsets]
        offset, caught_up_ms = position(self.partition), None
        # A busy partition never reaches its latest end offset, but it has passed the previous one.
        for each in self._recent_ends:
            if self.partition in each.ends and offset >= each.ends[self.partition]:
                caught_up_ms = each.requested_ms
        watermark_ms = self.watermark.current(end_offsets.requested_ms, caught_up_ms)
        checkpoint = self.checkpoint
        checkpoint.outages = sorted({*checkpoint.outages, *end_offsets.outages})[-MAX_OUTAGES:]
        checkpoint.clock_ms = watermark_ms or checkpoint.clock_ms
        checkpoint.leader_epoch = end_offsets.leader_epochs.get(self.partition)

    def update_checkpoint(self, next_offset: int) -> PartitionCheckpoint:
        checkpoint = self.checkpoint
        # An offset that stands still beyond the partition's end is from before a truncation.
        end = self._recent_ends[-1].ends.get(self.partition, 0) if self._recent_ends else 0
        if next_offset != self._loop_offset or next_offset <= end:
            self._loop_offset = next_offset
            checkpoint.next_offset = max(next_offset, checkpoint.next_offset)
        if (delay_ms := self.watermark.shipping_delay_ms) is not None:
            checkpoint.delay_ms = delay_ms
        if began_ms := self.watermark.began_ms:
            start = CountingStart(began_ms, 0 if self._has_every_event else began_ms)
            checkpoint.starts |= dict.fromkeys(self._new_series, start)
        for series_id, start in checkpoint.starts.items():
            if start.whole_from_ms < self._missed_until_ms:
                checkpoint.starts[series_id] = CountingStart(start.began_ms, self._missed_until_ms)
        return checkpoint

    def _check_end(self, end_offsets: EndOffsets) -> None:
        offset, reached_ms = self._reached
        if end_offsets.requested_ms > reached_ms:
            if (end := end_offsets.ends.get(self.partition, offset)) < offset:
                self._rewind(end)
            self._reached = self.checkpoint.next_offset, now_ms()

    def _rewind(self, offset: int) -> None:
        if not self._is_truncated and not self.is_quiet:
            log.warning(
                "The log of %s[%d] was truncated: its offsets went back from %d to %d. New events "
                "are counted, and windows that have begun get no verdict",
                *self.partition,
                self.checkpoint.next_offset,
                offset,
            )
        self._is_truncated = True
        self.checkpoint.next_offset = offset
        self._reached = offset, now_ms()
        self.on_offset_gap()
        self._on_truncation()
