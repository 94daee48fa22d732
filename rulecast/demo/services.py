"""The real services, each in a thread, on librdkafka's built-in broker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from confluent_kafka import OFFSET_BEGINNING, Producer, TopicPartition
from prometheus_client import CollectorRegistry

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.paced_producer import PacedProducer
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.runtime.stop import StopFlag, Stopped
from rulecast_stream.services.process import ProcessContext, Service

# That broker takes most of a minute over a classic rebalance, answers a fetch only when its wait
# is over, and keeps 5 MiB of each partition after compression.
EMBEDDED_PROPERTIES = {
    "group.protocol": "consumer",
    "fetch.wait.max.ms": 10,
    "compression.type": "zstd",
    "sticky.partitioning.linger.ms": 0,
}


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its address. It lives in the memory of the client that starts it."""
    holder = Producer({"test.mock.num.brokers": 1, "log_level": 3})
    (broker,) = holder.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"
    del holder


class DemoServices:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._clients = Clients(settings, "demo")
        cluster, topic = Cluster(self._clients), settings.anomalies_topic
        cluster.require(settings.all_topics)
        self.sender = PacedProducer(self._clients, settings.event_topics[0])
        self._reader = self._clients.reader()
        self._reader.assign(
            [
                TopicPartition(topic, number, OFFSET_BEGINNING)
                for number in cluster.partitions(topic)
            ]
        )
        self._running: dict[str, tuple[ProcessContext, threading.Thread]] = {}
        self._failures: list[Exception] = []

    def start(self, role: str, service: Service) -> None:
        def serve() -> None:
            try:
                with suppress(Stopped):
                    service(process)
            except Exception as error:
                self._failures.append(error)

        process = ProcessContext(role, self.settings, CollectorRegistry(), StopFlag())
        self._running[role] = process, threading.Thread(target=serve, name=role)
        self._running[role][1].start()

    def figures(self, role: str, metric: str) -> list[tuple[dict[str, str], float]]:
        """The labels and values that the service would show on its /metrics."""
        metrics = self._running[role][0].registry.collect()
        samples = (sample for each in metrics for sample in each.samples)
        return [(each.labels, each.value) for each in samples if each.name == f"rulecast_{metric}"]

    def total(self, role: str, metric: str, **labels: str) -> int:
        figures = self.figures(role, metric)
        return int(sum(value for found, value in figures if labels.items() <= found.items()))

    def anomalies(self, seconds: float) -> list[Anomaly]:
        """Those that arrive within this time. Raises what a service failed with, if one did."""
        for failure in self._failures:
            raise failure
        messages = self._reader.consume(100_000, seconds)
        return [orjson.loads(each.value() or b"") for each in messages if not each.error()]

    def stop(self, *roles: str) -> None:
        """By default, all."""
        for role in roles or self._running:
            self._running[role][0].stop.request()
        for role in roles or self._running:
            self._running[role][1].join()

    def close(self) -> None:
        self.stop()
        self._reader.close()


@contextmanager
def demo_services(written: dict[str, Any]) -> Iterator[DemoServices]:
    """Nothing of the user's is read or left behind: no settings, no variables and no files."""
    with TemporaryDirectory(prefix="rulecast-demo-") as folder, embedded_broker() as address:
        own = {"brokers": [address], "storage": Path(folder), "kafka": EMBEDDED_PROPERTIES}
        stage = DemoServices(Settings.model_validate(written | own))
        try:
            yield stage
        finally:
            stage.close()
