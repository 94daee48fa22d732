"""An unreadable event as a dead letter, which is cut if it is too large to send."""

from confluent_kafka import Message

from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.kafka.messages import Position, headers_of
from rulecast_stream.kafka.outbox import Headers, Record

_HEADER = "rulecast."
_CUT_HEADER = _HEADER + "cut_from_bytes"
_KEPT_KEY_BYTES = 256


def dead_letter(topic: str, message: Message, error: InvalidEvent) -> Record:
    """The message as it came, with its origin and the cause in headers of our own."""
    origin = Position.from_message(message)
    details = {
        "topic": origin.topic,
        "partition": origin.partition,
        "offset": origin.offset,
        "timestamp": origin.kafka_time_ms,
        "cause": error.cause,
        "detail": error.detail,
    }
    own_headers: Headers = [(_HEADER + name, str(detail)) for name, detail in details.items()]
    value = message.value() or b""

    def halved(record: Record) -> Record | None:
        is_cut = record.headers is not None and record.headers[-1][0] == _CUT_HEADER
        if is_cut and not record.value:
            return None
        kept = value[: len(record.value or b"") // 2]
        key = record.key and record.key[:_KEPT_KEY_BYTES]
        return Record(topic, key, kept, [*own_headers, (_CUT_HEADER, str(len(value)))], halved)

    return Record(topic, message.key(), value, [*headers_of(message), *own_headers], halved)
