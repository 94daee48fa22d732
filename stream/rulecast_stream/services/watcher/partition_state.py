"""One partition that this watcher counts."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.services.watcher.end_offsets import OUTAGES_KEPT, EndOffsets
from rulecast_stream.services.watcher.state_records import Checkpoint, CountingStart
from rulecast_stream.services.watcher.watermark import Watermark


class Assignment(NamedTuple):
    """A partition as the group hands it over."""

    partition: Partition
    topic_id: str
    first_offset: int  # Negative if the group has none for it.


class PartitionState:
    """It goes on from the mark that the partition's last owner `left`."""

    def __init__(
        self,
        arrival: Assignment,
        left: Checkpoint | None,
        series_ids: Collection[str],
        quiet_ms: int,
    ) -> None:
        self.partition, topic_id, first_offset = arrival
        self.clock = Watermark(now_ms(), quiet_ms)
        fresh = Checkpoint(
            topic=self.partition.topic, partition=self.partition.number, topic_id=topic_id
        )
        self.mark = mark = (left or fresh).model_copy(deep=True)
        mark.starts = {each: start for each, start in mark.starts.items() if each in series_ids}
        self._new_series = [each for each in series_ids if each not in mark.starts]
        self._answer: EndOffsets | None = None
        self._missed_until_ms = 0
        self._has_every_event = max(first_offset, mark.next_offset) <= 0
        if mark.topic_id != topic_id:
            mark.topic_id, mark.next_offset = topic_id, 0
            self.note_gap()
        elif left and first_offset > mark.next_offset:
            self.note_gap()

    def note_gap(self) -> None:
        self._missed_until_ms = now_ms()

    def admit(self, offsets: Indexes) -> Mask:
        """Which of these events, in the order of reading, have not been counted before."""
        highest = np.maximum.accumulate(np.concatenate([[self.mark.next_offset - 1], offsets]))
        self.mark.next_offset = int(highest[-1]) + 1
        is_new: Mask = offsets > highest[:-1]
        return is_new

    def advance(self, answer: EndOffsets, reached: Callable[[Partition], int]) -> None:
        """Every event before `reached` must have been heard, and be flushed before the mark."""
        if answer.topic_id != self.mark.topic_id:
            return
        # A busy partition is never at its newest end, but it has passed the one before.
        at, answers = reached(self.partition), filter(None, (answer, self._answer))
        passed = (each.asked_ms for each in answers if at >= each.ends.get(self.partition, at + 1))
        clock_ms = self.clock.read(answer.asked_ms, next(passed, None))
        self._answer, mark = answer, self.mark
        mark.outages = sorted({*mark.outages, *answer.outages})[-OUTAGES_KEPT:]
        mark.clock_ms = clock_ms or mark.clock_ms

    def update_mark(self, next_offset: int) -> Checkpoint:
        mark = self.mark
        mark.next_offset = max(next_offset, mark.next_offset)
        if began_ms := self.clock.began_ms:
            start = CountingStart(began_ms, 0 if self._has_every_event else began_ms)
            mark.starts |= dict.fromkeys(self._new_series, start)
        for series_id, start in mark.starts.items():
            if start.whole_from_ms < self._missed_until_ms:
                mark.starts[series_id] = CountingStart(start.began_ms, self._missed_until_ms)
        return mark
