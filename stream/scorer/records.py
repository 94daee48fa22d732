"""The records that the scorer writes, and how each is cut when it is too large to send."""

import orjson
from confluent_kafka import Message

from stream.errors import InvalidEvent
from stream.kafka.messages import Position, headers_of
from stream.kafka.outbox import Headers, Record
from stream.rules.explain import Anomaly

_HEADER = "rulecast."
_CUT_HEADER = _HEADER + "cut_from_bytes"
_KEPT_KEY_BYTES = 256
_KEPT_REASON_CHARS = 500


def anomaly_record(topic: str, anomaly: Anomaly) -> Record:
    return Record(topic, *keyed(anomaly), None, without_details)


def keyed(anomaly: Anomaly) -> tuple[bytes, bytes]:
    return anomaly["id"].encode(), orjson.dumps(anomaly)


def without_details(record: Record) -> Record:
    # Copied fields come last, and may be nested deeper than orjson reads.
    before, fields, _ = (record.value or b"").partition(b',"fields":{')
    anomaly = orjson.loads(before + b"}" if fields else before)
    brief = anomaly | {
        "reason": anomaly["reason"][:_KEPT_REASON_CHARS],
        "rules": [{"id": rule["id"]} for rule in anomaly["rules"][:10]],
        "cut": True,
    }
    return Record(record.topic, record.key, orjson.dumps(brief))


def dead_letter(topic: str, message: Message, error: InvalidEvent) -> Record:
    """The message as it came, with its origin and the cause in headers of our own."""
    origin = Position.of(message)
    facts = {
        "topic": origin.topic,
        "partition": origin.partition,
        "offset": origin.offset,
        "timestamp": origin.kafka_time_ms,
        "cause": error.cause,
        "detail": error.detail,
    }
    ours: Headers = [(_HEADER + name, str(fact)) for name, fact in facts.items()]
    value = message.value() or b""

    def halved(record: Record) -> Record | None:
        is_cut = record.headers is not None and record.headers[-1][0] == _CUT_HEADER
        if is_cut and not record.value:
            return None
        kept = value[: len(record.value or b"") // 2]
        key = record.key and record.key[:_KEPT_KEY_BYTES]
        return Record(topic, key, kept, [*ours, (_CUT_HEADER, str(len(value)))], halved)

    return Record(topic, message.key(), value, [*headers_of(message), *ours], halved)
