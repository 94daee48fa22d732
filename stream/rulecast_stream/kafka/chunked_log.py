"""A log on partition 0 of a topic, whose entries may be larger than a Kafka message.

An entry is sent as chunks, with the keys `NAME/ID/INDEX/COUNT`. It takes its place in the log when
its last chunk has come, so every reader sees the same entries in the same order.
"""

import time
from collections.abc import Iterator
from secrets import token_hex
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition

from rulecast_stream.core.errors import BrokerError, OutputFailed
from rulecast_stream.kafka.clients import Clients, retry
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.outbox import Record
from rulecast_stream.kafka.topic_id import TopicIdWatch

CHUNK_BYTES = 256 << 10
_ABANDONED_MS = 600_000  # An entry that is unfinished for this long was cut short by a crash.
_WAIT_SECONDS = 0.005


class LogLost(OutputFailed):
    """The records that a reader was to read next have expired, or were truncated or deleted."""

    def __init__(self, topic: str) -> None:
        super().__init__(f"topic {topic!r} has lost records")


def chunk_records(topic: str, name: str, value: bytes) -> Iterator[Record]:
    starts, entry_id = range(0, len(value) or 1, CHUNK_BYTES), token_hex(8)
    for index, start in enumerate(starts):
        key = f"{name}/{entry_id}/{index}/{len(starts)}".encode()
        yield Record(topic, key, value[start : start + CHUNK_BYTES], partition=0)


class _Unfinished(NamedTuple):
    offset: int
    time_ms: int
    chunks: dict[bytes, bytes]


class ChunkJoiner:
    """Puts the entries of one name together. Their chunks may be repeated, and in any order."""

    def __init__(self, name: str) -> None:
        self._name = name.encode()
        self._unfinished: dict[bytes, _Unfinished] = {}

    @property
    def oldest_offset(self) -> int | None:
        """Where the first entry that is still unfinished begins."""
        return next((each.offset for each in self._unfinished.values()), None)

    def add(self, message: Message) -> bytes | None:
        """The entry that this message finishes, if any."""
        parts, time_ms = (message.key() or b"").rsplit(b"/", 3), message.timestamp()[1]
        if len(parts) != 4 or parts[0] != self._name or not all(map(bytes.isdigit, parts[2:])):
            return None
        _, entry_id, index, count = parts
        for key, each in list(self._unfinished.items()):
            if time_ms - each.time_ms > _ABANDONED_MS:
                del self._unfinished[key]
        first = _Unfinished(message.offset() or 0, time_ms, {})
        chunks = self._unfinished.setdefault(entry_id, first).chunks
        chunks[index] = message.value() or b""
        if len(chunks) < int(count):
            return None
        del self._unfinished[entry_id]
        return b"".join(chunks[each] for each in sorted(chunks, key=int))


class LogReader:
    """Reads from a chosen offset, outside any group. A broker's failure raises `OutputFailed`."""

    def __init__(self, clients: Clients, cluster: Cluster, topic: str) -> None:
        self._clients = clients
        self._cluster = cluster
        self._topic = topic
        self._id_watch = TopicIdWatch(cluster, topic)
        self._consumer = clients.standalone_consumer()
        self._next_offset: int | None = None
        self.topic_id = self._id_watch.refresh()

    def close(self) -> None:
        self._consumer.close()

    def seek(self, offset: int | None) -> None:
        """None is the oldest record that the log still has."""
        start = OFFSET_BEGINNING if offset is None else offset
        self._consumer.assign([TopicPartition(self._topic, 0, start)])
        self._next_offset = offset

    def pause(self) -> None:
        """Fetch nothing until the next `seek`."""
        self._consumer.unassign()

    def end_offset(self) -> int:
        """Waits for the broker, and brings `topic_id` up to date."""
        key, clients = TopicPartition(self._topic, 0), self._clients
        try:
            self._follow(self._id_watch.refresh())
            with clients.translate_errors(f"read topic {self._topic!r}"):
                end: int = retry(
                    clients.timeout_seconds,
                    lambda: self._cluster.request_end_offsets([key])[key].result().offset,
                )
        except BrokerError as error:
            raise OutputFailed(str(error)) from None
        return end

    def poll(self) -> list[Message]:
        """Some of the records that have arrived, without blocking. Raises `LogLost`."""
        if (topic_id := self._id_watch.poll()) and topic_id != self.topic_id:
            raise LogLost(self._topic)
        return self._consume(0)

    def read_until(self, end_offset: int) -> Iterator[Message]:
        """Blocks for the records before this offset, and may give more. Raises `LogLost`."""
        if (self._next_offset or 0) > end_offset:
            raise LogLost(self._topic)
        deadline = time.monotonic() + self._clients.timeout_seconds
        while (self._next_offset or 0) < end_offset:
            if messages := self._consume(_WAIT_SECONDS):
                yield from messages
                deadline = time.monotonic() + self._clients.timeout_seconds
            elif time.monotonic() > deadline:
                cause = self._clients.last_failure or "the broker did not answer in time"
                raise OutputFailed(f"cannot read topic {self._topic!r}: {cause}")

    def _follow(self, topic_id: str) -> None:
        if topic_id != self.topic_id:  # The client would go on with the old topic's epochs.
            self.close()
            self._consumer, self.topic_id = self._clients.standalone_consumer(), topic_id

    def _consume(self, timeout_seconds: float) -> list[Message]:
        """The log has no transactions and no compaction, so its offsets have no gaps."""
        records = []
        for message in self._consumer.consume(20, timeout_seconds):
            error, offset = message.error(), message.offset() or 0
            if error and error.code() != KafkaError._PARTITION_EOF:
                self._clients.log_error(error, self._topic)
            elif self._next_offset not in (None, offset):
                raise LogLost(self._topic)
            elif error:
                self._next_offset = offset
            else:
                self._next_offset = offset + 1
                records.append(message)
        return records
