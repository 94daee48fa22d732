"""Sending records so that each is either acknowledged by the broker or still held."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from rulecast_stream.core.errors import BrokerError, OutputFailed

Headers = list[tuple[str, str | bytes | None]]

_BY_KEY = -1  # In place of a partition.
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class Record(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None
    # Gives a smaller record to send in place of one that is too large, or None if there is none.
    shrink: "Shrink | None" = None
    partition: int = _BY_KEY


Shrink = Callable[[Record], Record | None]


class Outbox:
    def __init__(self, producer: Producer, flush_seconds: float = 5) -> None:
        self._producer = producer
        self._flush_seconds = flush_seconds
        self._waiting: list[Record] = []  # For room in the client's queue.
        self._refused: list[tuple[Record, KafkaError]] = []

    @property
    def is_backed_up(self) -> bool:
        return bool(self._waiting or self._refused)

    def send(self, record: Record) -> None:
        """Never blocks. Whether the record arrived is known only after `flush`."""
        if self._waiting:
            self._waiting.append(record)
            return
        topic, key, value, headers, _, partition = record
        report = partial(self._on_delivery, record)
        try:
            self._producer.produce(topic, value, key, partition, report, headers=headers)
        except BufferError:
            self._waiting.append(record)
        except KafkaException as error:
            report(error.args[0], None)

    def send_all(self, topic: str, keyed: Iterable[tuple[bytes, bytes]], shrink: Shrink) -> None:
        """`send` for many keys and values. Only the client holds them, and hands back a failure."""

        def report(error: KafkaError | None, message: Message) -> None:
            record = Record(topic, message.key(), message.value(), None, shrink)
            self._on_delivery(record, error, message)

        produce = self._producer.produce
        for key, value in keyed:
            try:
                if not self._waiting:
                    produce(topic, value, key, _BY_KEY, report)
                    continue
            except (BufferError, KafkaException):
                pass  # `send` knows what to do about it.
            self.send(Record(topic, key, value, None, shrink))
        self._producer.poll(0)  # Frees what was delivered.

    def flush(self) -> None:
        """Wait until all is acknowledged, or raise `OutputFailed`; calling again retries."""
        self._drain()
        refused, self._refused = self._refused, []
        for record, error in refused:
            if error.code() in _TOO_LARGE:
                self._refused.append((record, error))
            else:
                self.send(record)
        self._drain()
        while self._refused:
            record, error = self._refused[-1]
            if error.fatal() or error.code() == KafkaError._FATAL:
                raise BrokerError(f"cannot write to topic {record.topic!r}: {error.str()}")
            if error.code() not in _TOO_LARGE or not self._send_alone():
                raise OutputFailed(f"cannot write to topic {record.topic!r}: {error.str()}")

    def discard(self) -> None:
        self._producer.purge(in_flight=False)
        self._producer.poll(0)
        self._waiting.clear()
        self._refused.clear()

    def _drain(self) -> None:
        while True:
            # The client's flush also returns 0 when deliveries failed, so the reports decide.
            if left := self._producer.flush(self._flush_seconds):
                raise OutputFailed(f"Kafka has not acknowledged {left} records")
            if not self._waiting:
                return
            waiting, self._waiting = self._waiting, []
            for record in waiting:
                self.send(record)

    def _send_alone(self) -> bool:
        """A broker refuses a whole batch, so a record is cut only if it is too large by itself."""
        whole = self._refused.pop()
        record: Record | None = whole[0]
        others = len(self._refused)
        while record is not None:
            del self._refused[others:]
            self.send(record)
            self._drain()
            if len(self._refused) == others or self._refused[-1][1].code() not in _TOO_LARGE:
                return True
            record = record.shrink(record) if record.shrink else None
        self._refused[others:] = [whole]  # No size fits, so the fault is the topic's.
        return False

    def _on_delivery(self, record: Record, error: KafkaError | None, _: Message | None) -> None:
        if error is not None:
            self._refused.append((record, error))
