"""An anomaly as a Kafka record, and its shorter form for when it is too large to send."""

import orjson

from rulecast_stream.kafka.outbox import Record
from rulecast_stream.rules.explain import Anomaly

_KEPT_REASON_CHARS = 500


def anomaly_record(topic: str, anomaly: Anomaly) -> Record:
    return Record(topic, *key_and_value(anomaly), None, without_details)


def key_and_value(anomaly: Anomaly) -> tuple[bytes, bytes]:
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
