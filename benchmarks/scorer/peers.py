"""The other ways to score a topic. Each runs as a process of its own, until SIGTERM.

They get the same consumer settings as Rulecast, and the same code for wording an anomaly, so that
all write the same records.
"""

import gc
import json
import signal
import sys
import time
from pathlib import Path

import orjson
from confluent_kafka import Consumer, KafkaException, Producer

from benchmarks.scorer.plain_rules import compile_rules
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.explain import Explainer, Origin

_COMMIT_SECONDS = 0.5


def floor(job: dict) -> None:
    """Consume and discard."""
    consume_until_stopped(job, lambda messages, produce: None)


def hand_tuned(job: dict) -> None:
    check, explainers = _rules(job)
    loads, dumps, topic = orjson.loads, orjson.dumps, job["anomalies"]

    def handle(messages, produce):
        for message in messages:
            if message.error():
                raise KafkaException(message.error())
            event = loads(message.value())
            if hits := check(event):
                time_ms = message.timestamp()[1]
                place = message.topic(), message.partition(), message.offset()
                origin = Origin.from_message(*place, time_ms, time_ms)
                for model, matched in hits:
                    anomaly = explainers[model].explain(event, matched, origin)
                    produce(topic, dumps(anomaly), anomaly["id"])

    consume_until_stopped(job, handle)


def onnx_forest(job: dict) -> None:
    """The same loop with one 100-tree forest in place of five models' rules, a batch at a time.

    A forest cannot say why, so it writes only where each flagged event lies.
    """
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # More threads spin, which costs CPU.
    session = onnxruntime.InferenceSession(job["forest"], options)
    fields, loads, topic = job["forest_fields"], orjson.loads, job["anomalies"]

    def handle(messages, produce):
        rows = [list(map(loads(message.value()).get, fields)) for message in messages]
        (labels,) = session.run(["label"], {"X": np.nan_to_num(np.array(rows, np.float32))})
        for row in np.flatnonzero(labels < 0).tolist():
            produce(topic, orjson.dumps([messages[row].partition(), messages[row].offset()]))

    consume_until_stopped(job, handle)


def quix(job: dict) -> None:
    from quixstreams import Application, message_context

    check, explainers = _rules(job)

    def explain(event, key, time_ms, headers):
        context = message_context()
        place = context.topic, context.partition, context.offset
        origin = Origin.from_message(*place, time_ms, time_ms)
        return [
            explainers[model].explain(event, matched, origin) for model, matched in check(event)
        ]

    app = Application(
        broker_address=job["brokers"],
        consumer_group=job["group"],
        auto_offset_reset="earliest",
        commit_interval=_COMMIT_SECONDS,
        consumer_extra_config=job["consumer"],
        producer_extra_config=job["producer"],
        auto_create_topics=False,
        use_changelog_topics=False,
        state_dir=job["folder"],
        loglevel="WARNING",
    )
    events = app.dataframe(app.topic(job["topic"], value_deserializer="json"))
    anomalies = events.filter(check).apply(explain, expand=True, metadata=True)
    output = app.topic(job["anomalies"], key_serializer="str", value_serializer="json")
    anomalies.to_topic(output, key=lambda anomaly: anomaly["id"])
    gc.freeze()
    app.run()


def _rules(job: dict):
    explainers = [Explainer(parse_document(document)) for document in job["documents"]]
    return compile_rules(job["documents"], job["facts"]), explainers


def consume_until_stopped(job: dict, handle) -> None:
    """At least once, the cheapest way: flush the producer, then commit the consumer's position."""
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    brokers = {"bootstrap.servers": job["brokers"]}
    group = {"group.id": job["group"], "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer(brokers | group | job["consumer"])
    producer = Producer(brokers | {"enable.idempotence": True} | job["producer"])
    consumer.subscribe([job["topic"]])
    gc.freeze()
    committed_at, has_news = time.monotonic(), False
    while not stopping:
        if messages := consumer.consume(job["batch"], 0.1):
            handle(messages, producer.produce)
            producer.poll(0)
            has_news = True
        if has_news and time.monotonic() - committed_at >= _COMMIT_SECONDS:
            producer.flush()
            consumer.commit()
            committed_at, has_news = time.monotonic(), False
    consumer.close()


if __name__ == "__main__":
    gc.set_threshold(50_000)  # As Rulecast does.
    globals()[sys.argv[1]](json.loads(Path(sys.argv[2]).read_text()))
