"""A message's topic, partition, offset and headers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

from confluent_kafka import Message


class Partition(NamedTuple):
    topic: str
    number: int


class Position(NamedTuple):
    """Identifies a source event."""

    topic: str
    partition: int
    offset: int
    kafka_time_ms: int

    @classmethod
    def from_message(cls, message: Message) -> "Position":
        fields = message.topic(), message.partition(), message.offset(), message.timestamp()[1]
        return cls._make(fields)

    def __str__(self) -> str:
        return f"{self.topic}[{self.partition}]@{self.offset}"


def headers_of(message: Message) -> list[tuple[str, bytes | None]]:
    try:
        return cast(list[tuple[str, bytes | None]], message.headers() or [])
    except (UnicodeDecodeError, SystemError):  # A header's name that is not UTF-8.
        return []


def offset_ranges(messages: Sequence[Message], *, one_topic: bool) -> dict[Partition, range]:
    """The offsets that the messages cover in each partition."""
    first, last = Position.from_message(messages[0]), Position.from_message(messages[-1])
    keys: list[Hashable] = list(map(Message.partition, messages))
    if not one_topic:
        keys = list(zip(map(Message.topic, messages), keys, strict=True))
    if keys.count(keys[0]) == len(keys):
        return {Partition(first.topic, first.partition): range(first.offset, last.offset + 1)}
    backwards = keys[::-1]
    ranges = {}
    for key in set(keys):
        first = Position.from_message(messages[keys.index(key)])
        last = Position.from_message(messages[-1 - backwards.index(key)])
        ranges[Partition(first.topic, first.partition)] = range(first.offset, last.offset + 1)
    return ranges
