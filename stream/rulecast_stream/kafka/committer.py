"""The at-least-once guarantee: outputs become durable, and only then do offsets move."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager

from rulecast_stream.core.errors import OutputFailed
from rulecast_stream.kafka.handler import Handler
from rulecast_stream.kafka.loop_metrics import LoopMetricsBuffer
from rulecast_stream.kafka.messages import Partition

_FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.25, 10


class OffsetCommitter:
    """Knows which offsets were handled and not yet stored, and when they may be.

    `store_offsets` hands offsets to the Kafka client, which commits them in the background, when
    it gives up a partition, and when it leaves the group.
    """

    def __init__(
        self,
        handler: Handler,
        store_offsets: Callable[[Mapping[Partition, int]], None],
        metrics: LoopMetricsBuffer,
    ) -> None:
        self._handler = handler
        self._store_offsets = store_offsets
        self._metrics = metrics
        self._pending: dict[Partition, int] = {}  # The offset after the last handled event.
        self._pending_since = 0.0
        self._failures = 0  # In a row.
        self._retry_at = 0.0

    @property
    def is_failing(self) -> bool:
        """True from a failure until the next successful commit."""
        return self._failures > 0

    @property
    def has_uncommitted(self) -> bool:
        return bool(self._pending)

    @property
    def is_backing_off(self) -> bool:
        return self.is_failing and time.monotonic() < self._retry_at

    @property
    def is_due(self) -> bool:
        waited_seconds = time.monotonic() - self._pending_since if self._pending else 0
        return self.is_failing or self._handler.is_due(waited_seconds)

    def mark_handled(self, partition: Partition, next_offset: int) -> None:
        """The handler gets the events before `next_offset`, so its next flush covers them."""
        if not self._pending:
            self._pending_since = time.monotonic()
        self._pending[partition] = next_offset

    def commit(self) -> None:
        """Flush the outputs, then store the offsets. Raises `OutputFailed` with none stored."""
        self._metrics.export()  # So that the metrics count every committed event.
        self._handler.flush()
        pending, self._pending = self._pending, {}
        self._store_offsets(pending)
        if self.is_failing:
            self._metrics.report_output(None)
        self._failures = 0

    def back_off(self, error: OutputFailed) -> None:
        """Keep the outputs and offsets for a retry, after a delay that doubles each time."""
        delay = min(_FIRST_BACKOFF_SECONDS * 2 ** min(self._failures, 10), _MAX_BACKOFF_SECONDS)
        self._failures += 1
        self._retry_at = time.monotonic() + delay
        self._metrics.report_output(f"{error}; nothing is lost, and reading waits for this")

    def on_revoke(self, partitions: Collection[Partition]) -> None:
        """Try one commit, unless outputs are failing. The next owner repeats what is left."""
        if not self.is_failing and not self._pending.keys().isdisjoint(partitions):
            try:
                self.commit()
            except OutputFailed as error:
                self.back_off(error)
        self._drop(partitions)

    def on_lost(self, partitions: Collection[Partition]) -> None:
        """Store nothing. Discard the outputs, unless a partition that remains needs them."""
        self._drop(partitions)
        if not self._pending:
            self._handler.discard()

    @contextmanager
    def commit_on_exit(self) -> Iterator[None]:
        """Commit if the block ends normally. After an exception, nothing more is ever stored."""
        try:
            yield
            self.commit()
        finally:
            self._pending = {}  # Leaving the group revokes the partitions, which would commit.

    def _drop(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            self._pending.pop(partition, None)
