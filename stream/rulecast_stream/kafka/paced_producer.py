"""Sending events to a topic, at a chosen pace."""

import time
from collections.abc import Iterable, Sequence

from confluent_kafka import KafkaError, KafkaException, Message

from rulecast_stream.core.errors import OutputFailed
from rulecast_stream.kafka.clients import Clients

_PACE_SECONDS = 0.01


class PacedProducer:
    """Unlike the scorer's outbox it retries nothing: the caller still has the events."""

    def __init__(self, clients: Clients, topic: str, per_second: float | None = None) -> None:
        self.sent = 0
        self._topic = topic
        self._per_second = per_second
        self._started = time.monotonic()
        self._failures = 0
        self._cause = ""
        self._producer = clients.producer(
            {"delivery.report.only.error": True, "on_delivery": self._on_failure}
        )

    def send(self, events: Sequence[bytes]) -> None:
        if self._per_second is None:
            self._produce(events)
            return
        size = max(int(self._per_second * _PACE_SECONDS), 1)
        for first in range(0, len(events), size):
            time.sleep(max(self._started + self.sent / self._per_second - time.monotonic(), 0))
            self._produce(events[first : first + size])

    def send_timed(self, events: Iterable[tuple[bytes, int]]) -> None:
        """Send at once, each with a Kafka timestamp of its own."""
        for event, time_ms in events:
            self._produce([event], time_ms)

    def finish(self) -> None:
        """Wait for the broker, and raise `OutputFailed` unless it has every event."""
        self._producer.flush()
        if self._failures:
            raise OutputFailed(
                f"{self._failures:,} of {self.sent:,} events did not reach topic {self._topic!r}: "
                f"{self._cause}"
            )

    def _produce(self, events: Iterable[bytes], time_ms: int = 0) -> None:
        """A timestamp of 0 means now."""
        for event in events:
            self.sent += 1
            while True:
                try:
                    self._producer.produce(self._topic, event, timestamp=time_ms)
                except BufferError:
                    self._producer.poll(_PACE_SECONDS)
                    continue
                except KafkaException as error:
                    self._on_failure(error.args[0], None)
                break
        self._producer.poll(0)

    def _on_failure(self, error: KafkaError, _: Message | None) -> None:
        self._failures += 1
        self._cause = error.str()
