"""What the partitions' checkpoints tell a leader: how far they all are, and what they may lack."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Literal

from rulecast_stream.kafka.consumer_health import MAX_TRANSACTION_SECONDS
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.runtime.health import Health
from rulecast_stream.services.watcher.state_records import PartitionCheckpoint

_UNCOUNTED_SECONDS = 60  # Longer than a rebalance takes.
_MIN_OUTAGE_SHARE = 0.01  # Of a window. A minute without Kafka does not spoil a day's total.


def incomplete_reason(
    counted_id: str, start_ms: int, length_ms: int, checkpoints: Sequence[PartitionCheckpoint]
) -> Literal["partial", "outage"] | None:
    """Why this window or step may lack events that did happen, or None if it is complete."""
    if any(start_ms < each.starts[counted_id].whole_from_ms for each in checkpoints):
        return "partial"
    for from_ms, until_ms in {outage for each in checkpoints for outage in each.outages}:
        overlap_ms = min(until_ms, start_ms + length_ms) - max(from_ms, start_ms)
        if overlap_ms > _MIN_OUTAGE_SHARE * length_ms:
            return "outage"
    return None


class StallWatch:
    """Reports a partition that keeps every `subject` from closing for too long."""

    def __init__(self, health: Health, subject: str, grace: timedelta, shared: str) -> None:
        self._health = health
        self._subject = subject
        self._grace_seconds = grace.total_seconds()
        self._shared = shared  # The settings in which all watchers must agree.
        self._lowest_ms: int | None = None

    def lowest_watermark(
        self, checkpoints: Mapping[Partition, PartitionCheckpoint | None], counted_id: str
    ) -> int:
        """0 until every partition's owner counts for this id."""
        clocks_ms = {
            partition: each.clock_ms or 0 if each and counted_id in each.starts else 0
            for partition, each in checkpoints.items()
        }
        slowest = min(clocks_ms, key=clocks_ms.__getitem__)
        self._report(slowest if clocks_ms[slowest] == self._lowest_ms else None)
        self._lowest_ms = clocks_ms[slowest]
        return self._lowest_ms

    def clear(self) -> None:
        self._report(None)

    def _report(self, partition: Partition | None) -> None:
        if self._lowest_ms:  # A producer's open transaction may be holding its events back.
            seconds, cure = MAX_TRANSACTION_SECONDS, "its events' times and its watcher"
        else:
            seconds, cure = _UNCOUNTED_SECONDS, f"that every watcher has the same {self._shared}"
        detail = partition and (
            f"no {self._subject} closes, since {partition.topic}[{partition.number}]"
            f" makes no progress; check {cure}"
        )
        self._health.report(
            "windows", detail, subject=self._subject, grace_seconds=seconds + self._grace_seconds
        )
