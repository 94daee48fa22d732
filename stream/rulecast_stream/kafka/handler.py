"""The interface between the consume loop and the scorer, the archiver and the watcher."""

from collections.abc import Callable, Collection, Mapping
from typing import Protocol

from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.messages import Partition


class Handler(Protocol):
    """Turns events into outputs, and keeps those until `flush` succeeds."""

    def prepare(self) -> Collection[str]:
        """Called before each poll. Returns the topics to read; the others are paused."""

    def handle(self, batch: MessageBatch) -> None:
        """The batch is never passed again, so keep it even when raising `OutputFailed`."""

    def is_due(self, waited_seconds: float) -> bool:
        """Whether to flush, given how long the oldest uncommitted event has been held, or 0."""

    def flush(self) -> None:
        """Make every output durable, or raise `OutputFailed`."""

    def discard(self) -> None:
        """Drop the outputs: their partitions now belong to another process."""


class StatefulHandler(Protocol):
    """Further callbacks, for a handler that keeps state for each partition."""

    def on_assign(
        self, topic_ids: Mapping[Partition, str], next_offsets: Mapping[Partition, int]
    ) -> None:
        """`topic_ids` lists the new partitions. `next_offsets` is live: the loop updates it."""

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        """They were revoked or lost. Their next owner reads again whatever was not flushed."""

    def on_offset_gap(self, partition: Partition) -> None:
        """Events expired before they were read."""

    def after_poll(self, position: Callable[[Partition], int]) -> None:
        """Called with or without events. All before a partition's `position` have been handled."""
