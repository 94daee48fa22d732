"""The one pipeline, on batches from Kafka and from files."""

import numpy as np
import orjson
import pytest
from confluent_kafka import Message

from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.datasets.source import open_data
from rulecast_stream.kafka import scanned_batch
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.scanned_batch import ScannedBatch
from rulecast_stream.rules import scoring
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.scoring import ScoringModel, ScoringPipeline

SLOW = {"field": "ms", "operator": ">", "value": 900}
NO_USER = {"field": "user", "operator": "missing"}


def model(name, condition, topics=None, expires=None, **options):
    rule = {"id": name, "and": [condition], "expires": expires}
    document = parse_document({"model": name, "topics": topics, "or": [rule]})
    return ScoringModel(document, **options)


def from_kafka(pipeline, values, topics=("a",)):
    messages = MessageBatch.from_messages(
        [Message(topics[n % len(topics)], 0, n, value=value) for n, value in enumerate(values)]
    )
    scan = Scanner([*pipeline.fields, "t"]).scan(messages.values)
    return ScannedBatch(messages, scan, frozenset(topics), "t")


def anomalies(pipeline, batch):
    verdicts = pipeline.evaluate(batch)
    rows = np.flatnonzero(verdicts.flagged.any(axis=0))
    return list(pipeline.explain(batch, verdicts.by_document(), rows))


def flagged_offsets(pipeline, batch):
    return sorted((each["model"], each["source"]["offset"]) for each in anomalies(pipeline, batch))


def test_each_model_flags_only_readable_events_of_its_own_topics():
    pipeline = ScoringPipeline([model("all", NO_USER), model("only-b", NO_USER, ["b"])])
    batch = from_kafka(pipeline, [b"{}", b"{}", b"{", b"{", b'{"user":1}'], topics=("a", "b"))
    assert flagged_offsets(pipeline, batch) == [("all", 0), ("all", 1), ("only-b", 1)]
    assert pipeline.evaluate(batch).in_scope.sum(axis=1).tolist() == [3, 1]


@pytest.mark.parametrize("rows_at_once", [2, 2048])
def test_messages_and_a_file_give_the_same_anomalies(tmp_path, monkeypatch, rows_at_once):
    monkeypatch.setattr(scoring, "_ROWS_EXPLAINED_AT_ONCE", rows_at_once)
    pipeline = ScoringPipeline(
        [
            model("slow", SLOW, include_fields=["tags"], group_field="ip"),
            model("expiring", NO_USER, expires="2020-01-01T00:00:04Z"),
        ]
    )
    values = [
        orjson.dumps({"t": f"2020-01-01T00:00:0{n}Z", "ms": 300 * n, "ip": f"ip{n}", "tags": [n]})
        for n in range(7)
    ]
    (tmp_path / "e.jsonl").write_bytes(b"\n".join([*values, b""]))
    (stored,) = open_data(tmp_path / "e.jsonl", time_field="t").batches(pipeline.fields)

    def without_origin(batch):
        blank = dict.fromkeys(("id", "source", "detected_at"))
        return [orjson.loads(orjson.dumps(each | blank)) for each in anomalies(pipeline, batch)]

    live = without_origin(from_kafka(pipeline, values))
    assert live == without_origin(stored)
    live.sort(key=lambda each: each["time"])
    assert [(each["group"], each.get("fields")) for each in live] == [
        *[("expiring/expiring", None)] * 4,
        *[(f"slow/slow/ip{n}", {"tags": [n]}) for n in (4, 5, 6)],
    ]


def test_an_event_with_no_time_meets_expiry_by_the_present_time(tmp_path):
    pipeline = ScoringPipeline([model("expired", SLOW, expires="2020-01-01T00:00:00Z")])
    (tmp_path / "e.jsonl").write_text('{"ms":999}\n{"ms":999,"t":"2019-01-01T00:00:00Z"}\n')
    (batch,) = open_data(tmp_path / "e.jsonl", time_field="t").batches(pipeline.fields)
    assert pipeline.evaluate(batch).flagged.tolist() == [[False, True]]


def test_messages_are_decoded_whole_one_at_a_time(monkeypatch):
    decoded = []
    monkeypatch.setattr(scanned_batch, "parse_event", lambda raw: decoded.append(raw) or {})
    pipeline = ScoringPipeline([model("slow", SLOW, include_fields=["tags"])])
    batch = from_kafka(pipeline, [b'{"ms":999}'] * 50)
    next(pipeline.explain(batch, pipeline.evaluate(batch).by_document(), np.arange(50)))
    assert len(decoded) == 1
