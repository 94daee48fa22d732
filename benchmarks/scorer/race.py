"""Running one contender over one topic, and taking the CPU time of its whole process."""

import hashlib
import json
import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import NewTopic

from benchmarks.scorer.workloads import Workload
from rulecast_stream.kafka.batch import batch_size
from rulecast_stream.kafka.clients import CONSUMER_TUNING, PRODUCER_TUNING
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from tests.support.deployment import Deployment
from tests.support.launch import RULECAST
from tests.support.processes import peak_memory

ROOT = Path(__file__).parents[2]
QUIX_PYTHON = ROOT / ".venv-quix" / "bin" / "python"
PARTITIONS = 4
PEER_BATCH_BYTES = 2 << 20  # With little to do for each batch, they are slower on larger ones.


class Run(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    anomalies: int
    digest: str  # Of everything in the anomalies but the moment of their detection.


def fill(site: Deployment, topic: str, events: list[bytes], count: int) -> None:
    site.admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()
    append(site, topic, events, count)


def append(site: Deployment, topic: str, events: list[bytes], count: int) -> None:
    batching = {"compression.type": "lz4", "linger.ms": 50, "enable.idempotence": True}
    producer = Producer(site.client | batching)
    for number in range(count):
        producer.produce(topic, events[number % len(events)], partition=number // 500 % PARTITIONS)
        if number % 20_000 == 0:
            producer.flush()
    producer.flush()


def run(contender: str, workload: Workload, topic: str, brokers: str, folder: Path) -> Run:
    with Deployment(brokers, folder, topics=[topic], kafka={}) as site:
        site.create_topics()
        command = _command(contender, workload, topic, site)
        # Quix's environment has no Rulecast, and every peer uses its code for reasons.
        environment = site.environment | {"PYTHONPATH": str(ROOT / "stream")}
        with (folder / "contender.log").open("w") as log:
            process = subprocess.Popen(command, cwd=ROOT, env=environment, stderr=log)
        try:
            await_commits(site, topic, process)
            peak_bytes = peak_memory(process.pid)
        finally:
            process.terminate()
        usage = os.wait4(process.pid, 0)[2]
        written = [orjson.loads(message.value()) for message in site.read(site.anomalies_topic)]
    lines = sorted(
        orjson.dumps(each | {"detected_at": None}) for each in written if isinstance(each, dict)
    )
    return Run(
        usage.ru_utime + usage.ru_stime,
        peak_bytes,
        len(written),
        hashlib.sha256(b"".join(lines)).hexdigest(),
    )


def _command(contender: str, workload: Workload, topic: str, site: Deployment) -> list:
    if contender == "rulecast":
        entries = [
            ControlEntry("rules", each["model"], orjson.dumps(each)) for each in workload.documents
        ]
        write_entries(site.connect()[0], entries)
        config = site.folder / "rulecast.toml"
        return [*RULECAST, "run", "scorer", "--from", "earliest", "--config", config]
    job = {
        "brokers": site.client["bootstrap.servers"],
        "group": f"{site.name}-scorer",
        "topic": topic,
        "anomalies": site.anomalies_topic,
        "folder": str(site.folder),
        "documents": workload.documents,
        "facts": workload.facts,
        "batch": batch_size(workload.events, PEER_BATCH_BYTES),
        "consumer": CONSUMER_TUNING,
        "producer": PRODUCER_TUNING,
    }
    if contender == "onnx_forest":
        job |= _forest(workload, site.folder / "forest.onnx")
    (site.folder / "job.json").write_text(json.dumps(job))
    python = QUIX_PYTHON if contender == "quix" else sys.executable
    return [python, "-m", "benchmarks.scorer.peers", contender, site.folder / "job.json"]


def _forest(workload: Workload, file: Path) -> dict:
    from skl2onnx import to_onnx
    from sklearn.ensemble import IsolationForest

    fields = [field for field, kind in workload.facts["types"].items() if kind in ("int", "float")]
    rows = [list(map(orjson.loads(event).get, fields)) for event in workload.events[:5000]]
    rows = np.nan_to_num(np.array(rows, np.float32))
    forest = IsolationForest(contamination=0.01, random_state=0).fit(rows)
    model = to_onnx(forest, rows[:1], target_opset={"": 17, "ai.onnx.ml": 3})
    file.write_bytes(model.SerializeToString())
    return {"forest": str(file), "forest_fields": fields}


def await_commits(site: Deployment, topic: str, process: subprocess.Popen, role="scorer") -> None:
    partitions = [TopicPartition(topic, number) for number in range(PARTITIONS)]
    with closing(Consumer(site.client | {"group.id": f"{site.name}-{role}"})) as group:
        total = sum(group.get_watermark_offsets(each, 30)[1] for each in partitions)
        while _committed(group, partitions) < total:
            if process.poll() is not None:
                sys.exit((site.folder / "contender.log").read_text())
            time.sleep(0.1)


def _committed(group: Consumer, partitions: list[TopicPartition]) -> int:
    try:
        return sum(max(each.offset, 0) for each in group.committed(partitions, 30))
    except KafkaException as error:
        if error.args[0].code() != KafkaError.NOT_COORDINATOR:  # A new broker says so at first.
            raise
        return 0
