"""One Rulecast installation on a broker: its settings, its processes and its topics."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import wait
from contextlib import closing, suppress
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
)
from prometheus_client.parser import text_string_to_metric_families

from rulecast_stream.config.loading import load_settings
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from tests.support.launch import spawn

PATIENCE_SECONDS = 120


def until(is_done, what="", seconds=PATIENCE_SECONDS, pause=0.05):
    began = time.monotonic()
    while not (result := is_done()):
        waited = time.monotonic() - began
        assert waited < seconds, f"timed out: {what() if callable(what) else what}"
        time.sleep(max(pause, min(waited / 10, 0.3)))  # Asking takes CPU from what is awaited.
    return result


def above(field, limit, **more):
    """A document of one rule."""
    rule = {"id": f"{field}-high", "and": [{"field": field, "operator": ">", "value": limit}]}
    return {"or": [rule]} | more


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items()) + "}"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("RULECAST_")}


class Service:
    def __init__(self, arguments, folder, environment, launch=spawn):
        self.log_file = log = folder / f"{arguments[:2][-1]}-{uuid.uuid4().hex[:6]}.log"
        log.touch()
        self.process = launch(arguments, folder, environment, log, log)

    @property
    def log(self):
        return self.log_file.read_text()

    def wait_for(self, pattern):
        def found():
            has_ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not has_ended, f"ended before {pattern!r}:\n{self.log}"
            return match

        return until(found, lambda: f"{pattern!r} in:\n{self.log}")

    def get(self, path):
        address = self.wait_for(r"(http://127.0.0.1:\d+)/metrics")[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(address + path, timeout=30) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def samples(self, name):
        lines = (line for line in self.get("/metrics")[1].split("\n") if name in line)
        families = text_string_to_metric_families("\n".join(lines))
        names = name, f"rulecast_{name}"
        return [each for family in families for each in family.samples if each.name in names]

    def metric(self, name, **labels):
        assert self.process.poll() is None, self.log
        return sum(s.value for s in self.samples(name) if labels.items() <= s.labels.items())

    def wait_until(self, name, at_least=1, **labels):
        until(
            lambda: self.metric(name, **labels) >= at_least,
            lambda: f"{name}{labels} is {self.metric(name, **labels)}, not {at_least}\n{self.log}",
            pause=0.1,
        )
        return self

    def joined(self):
        return self.wait_until("assigned_partitions")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment:
    def __init__(self, brokers, folder, launch=spawn, **settings):
        self.launch = launch
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.folder = Path(folder)
        self.topic, self.anomalies_topic = f"{self.name}-requests", f"{self.name}-anomalies"
        self.control_topic = f"{self.name}-control"
        self.dead_letter_topic = f"{self.name}-dead-letters"
        self.archive = self.folder / f"{self.name}-archive"
        self.environment = clean_environment()
        self.services = []
        self.client = {"bootstrap.servers": brokers, "log_level": 0}
        self.admin = AdminClient(self.client)
        self.written = {
            "name": self.name,
            "brokers": brokers.split(","),
            "broker_timeout": "30s",
            "storage": str(self.folder),
            "topics": [self.topic],
            "anomalies_topic": self.anomalies_topic,
            "archive": {"max_file_age": "500ms"},
            "metrics": {"port": 0},
            "new_topics": {"partitions": 3},
            "kafka": {"session.timeout.ms": 4000, "heartbeat.interval.ms": 300},
        }
        self.configure(**settings)

    def configure(self, **settings):
        self.written |= settings
        lines = (f"{key} = {toml(value)}\n" for key, value in self.written.items())
        (self.folder / "rulecast.toml").write_text("".join(lines))

    @property
    def settings(self):
        return load_settings(self.folder / "rulecast.toml", {})

    def connect(self):
        clients = Clients(self.settings, "test")
        return clients, Cluster(clients)

    def create_topics(self):
        self.connect()[1].create(self.settings.all_topics)
        return self

    def run(self, *arguments, check=True, **variables):
        arguments, environment = list(map(str, arguments)), self.environment | variables
        with tempfile.TemporaryDirectory() as name:
            outputs = Path(name, "stdout"), Path(name, "stderr")
            process = self.launch(arguments, self.folder, environment, *outputs)
            try:
                status = process.wait(280)
            finally:
                process.kill()
            done = subprocess.CompletedProcess(arguments, status, *map(Path.read_text, outputs))
        assert "Traceback" not in done.stderr, done.stderr
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def start(self, role, *arguments, **variables):
        environment = self.environment | variables
        service = Service(["run", role, *arguments], self.folder, environment, self.launch)
        self.services.append(service)
        return service

    def write(self, document):
        file = self.folder / f"rules-{uuid.uuid4().hex[:6]}.json"
        file.write_text(json.dumps(document))
        return file

    def publish(self, document, *options):
        return self.run("rules", "publish", self.write(document), *options)

    def models(self):
        lines = self.run("rules", "list", "--json").stdout.splitlines()
        return {row["model"]: row for row in map(json.loads, lines)}

    def send(self, events, topic=None, **options):
        """Dicts go as JSON, and bytes and None as they are. Events take turns over 3 partitions."""
        failures = []
        large_messages = {
            "enable.idempotence": True,
            "message.max.bytes": 20 << 20,
            "linger.ms": 20,
        }
        producer = Producer(self.client | large_messages | {"queue.buffering.max.messages": 0})
        for number, event in enumerate(events):
            producer.produce(
                topic or self.topic,
                json.dumps(event).encode() if isinstance(event, dict) else event,
                on_delivery=lambda error, _: error and failures.append(error),
                **{"partition": 0 if topic == self.control_topic else number % 3} | options,
            )
        assert producer.flush(PATIENCE_SECONDS) == 0
        assert not failures

    def read(self, topic):
        """All that the topic holds now."""
        own = {"group.id": "tests", "enable.partition.eof": True, "enable.auto.commit": False}
        quick = {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        with closing(Consumer(self.client | own | quick)) as consumer:
            unread = set(consumer.list_topics(topic, timeout=60).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in unread])
            messages = []
            deadline = time.monotonic() + PATIENCE_SECONDS
            while unread:
                assert time.monotonic() < deadline, f"cannot read {topic}"
                for message in consumer.consume(10_000, 0.02):
                    if message.error() is None:
                        messages.append(message)
                    elif message.error().name() == "_PARTITION_EOF":
                        unread.discard(message.partition())
            return messages

    def anomalies(self):
        return [json.loads(message.value()) for message in self.read(self.anomalies_topic)]

    def lag(self, role, topic=None):
        """Events past the group's committed offsets."""
        topic = topic or self.topic
        with closing(Consumer(self.client | {"group.id": f"{self.name}-{role}"})) as consumer:
            try:
                numbers = consumer.list_topics(topic, timeout=30).topics[topic].partitions
                committed = consumer.committed([TopicPartition(topic, n) for n in numbers], 30)
                spans = [consumer.get_watermark_offsets(each, 30) for each in committed]
            except KafkaException:
                return None
        pairs = zip(committed, spans, strict=True)
        return sum(high - max(each.offset, low) for each, (low, high) in pairs)

    def drain(self, *roles, topic=None, seconds=PATIENCE_SECONDS):
        """Wait until these groups have committed every event, so that their outputs are durable."""

        def is_drained(role):
            assert all(each.process.poll() != 1 for each in self.services), self.logs()
            return self.lag(role, topic) == 0

        for role in roles:
            until(lambda role=role: is_drained(role), self.logs, seconds, pause=0.2)

    def set_topic(self, topic, name, value):
        change = ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[change])
        self.admin.incremental_alter_configs([resource])[resource].result()

        def is_set():
            asked = ConfigResource("topic", topic)
            return self.admin.describe_configs([asked])[asked].result()[name].value == str(value)

        until(is_set, f"{name} of {topic}")

    def recreate_control_topic(self, policy="compact"):
        self.recreate(NewTopic(self.control_topic, 1, config={"cleanup.policy": policy}))

    def recreate(self, request):
        topic = request.topic
        self.admin.delete_topics([topic])[topic].result()
        refusal = self.admin.create_topics([request])[topic].exception()
        assert not refusal or "ALREADY_EXISTS" in str(refusal)  # A trainer may be quicker.
        self.connect()[1].await_topics([topic])

    def logs(self):
        return "\n".join(
            f"{each.log_file.name}:\n{each.log[-2500:]}" for each in self.services[-6:]
        )

    def kill_services(self):
        for service in self.services:
            service.kill()

    def close(self):
        self.kill_services()
        with suppress(KafkaException):  # A test may leave its broker down.
            ours = [each for each in self.admin.list_topics(timeout=5).topics if self.name in each]
            if ours:
                wait(self.admin.delete_topics(ours, request_timeout=5).values())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
