"""The records of the state topic. Their field names and `kind` values are a stored format.

Each replaces the one before it under its key, so writing one twice is harmless.
"""

from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel

from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.bands.state import DetectorState
from rulecast_stream.kafka.messages import Partition
from rulecast_stream.windows.totals import Totals


class StateRecord(BaseModel):
    """Its key on the topic is `kind/name`."""

    kind: ClassVar[str]
    format: Literal[1] = 1

    @property
    def name(self) -> str:
        raise NotImplementedError

    def supersedes(self, other: Any) -> bool:
        """Zombie fencing: False for a stale record, as from a frozen watcher that has woken."""
        return True


class PartitionRecord(StateRecord):
    """It covers every event of a partition before `next_offset`."""

    topic: str
    partition: int
    topic_id: str = ""  # Offsets mean nothing in a topic that was created anew.
    next_offset: int = 0

    @property
    def source(self) -> Partition:
        return Partition(self.topic, self.partition)


class PartialTotals(PartitionRecord):
    """What one partition has added to one window so far."""

    kind = "part"
    series_id: str
    start_ms: int
    events: int = 0
    totals: dict[str, Totals] = {}
    is_cut: bool = False  # Truncated for having too many keys: unlisted ones are unknown.

    @property
    def name(self) -> str:
        return f"{self.series_id}/{self.start_ms}/{self.topic}/{self.partition}"

    def supersedes(self, other: "PartialTotals") -> bool:
        return self.events >= other.events


class CountingStart(NamedTuple):
    began_ms: int  # The event time at which counting began.
    whole_from_ms: int  # Counts are complete from here on; earlier events may be missing.


class Outage(NamedTuple):
    from_ms: int
    until_ms: int


class PartitionCheckpoint(PartitionRecord):
    """A partition's offset and watermark. It is written after the partial totals that it covers."""

    kind = "mark"
    clock_ms: int | None = None  # The watermark.
    starts: dict[str, CountingStart] = {}  # By the id of each series that is being counted.
    outages: list[Outage] = []
    leader_epoch: int | None = None
    newest_ms: int | None = None  # The latest Kafka timestamp of the events that it covers.
    delay_ms: int = 0  # How old the last of them were when they were sent.

    @property
    def name(self) -> str:
        return checkpoint_name(self.source)


def checkpoint_name(partition: Partition) -> str:
    return f"{partition.topic}/{partition.number}"


class ClosedWindows(StateRecord):
    """A series' windows, or the steps, before `next_ms` are closed and reported."""

    kind = "frontier"
    series_id: str
    next_ms: int

    @property
    def name(self) -> str:
        return self.series_id

    def supersedes(self, other: "ClosedWindows") -> bool:
        return self.next_ms >= other.next_ms


class DetectorSnapshot(StateRecord):
    """The state of one key's band detector."""

    kind = "memory"
    series: str
    key: str
    state: DetectorState
    opening: dict[str, Any] | None = None  # The alert of the open incident.
    # A write-ahead log: after a crash, the next leader resends exactly these alerts.
    unsent: list[dict[str, Any]] = []

    @property
    def name(self) -> str:
        return f"{self.series}/{self.key}"

    def supersedes(self, other: "DetectorSnapshot") -> bool:
        return self.state.last_ms >= other.state.last_ms


class SnapshotPointer(StateRecord):
    """Where a judge's latest snapshot lies in the snapshots topic."""

    kind = "snapshot"
    judge: str
    entry: str
    topic_id: str
    offset: int  # At or before its first chunk.
    next_ms: int
    saved_ms: int

    @property
    def name(self) -> str:
        return self.judge

    def supersedes(self, other: "SnapshotPointer") -> bool:
        """A judge whose snapshot was lost may be behind it for good."""
        return self.next_ms >= other.next_ms or self.saved_ms > other.saved_ms + HOUR_MS


_RECORDS = PartialTotals, PartitionCheckpoint, ClosedWindows, DetectorSnapshot, SnapshotPointer
KINDS: dict[str, type[StateRecord]] = {each.kind: each for each in _RECORDS}
