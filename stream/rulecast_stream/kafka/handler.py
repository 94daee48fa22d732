"""What the consume loop asks of the scorer, the archiver and the watcher."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.messages import Partition


class Handler(Protocol):
    """What a process does with events. It keeps its outputs until `flush` succeeds."""

    def prepare(self) -> Collection[str]:
        """Called between batches. Gives the topics that can be handled now."""

    def handle(self, batch: MessageBatch) -> None:
        """Take a batch. Even if this raises `OutputFailed`, the batch has been taken."""

    def is_due(self, waited_seconds: float) -> bool:
        """Whether to flush, given how long the oldest uncommitted event has been held, or 0."""

    def flush(self) -> None:
        """Make every output durable, or raise `OutputFailed`."""

    def discard(self) -> None:
        """Drop the outputs: their partitions now belong to another process."""


class StatefulHandler(Protocol):
    """What a handler needs besides if it keeps state for each partition."""

    def take(
        self, topic_ids: Mapping[Partition, str], next_offsets: Mapping[Partition, int]
    ) -> None:
        """Newly assigned partitions. `next_offsets` is kept current with what was handled."""

    def release(self, partitions: Collection[Partition]) -> None:
        """Whatever was not flushed for them will be read again by their next owner."""

    def note_gap(self, partition: Partition) -> None:
        """Events expired before they were read."""

    def turn(self, reached: Callable[[Partition], int]) -> None:
        """Called with or without events. No event before `reached` is still to come."""
