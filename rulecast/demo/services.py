"""The real services, each in a thread, on the embedded broker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import orjson
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from prometheus_client import CollectorRegistry

from rulecast.demo.broker import EMBEDDED_PROPERTIES, EmbeddedCluster, embedded_broker
from rulecast_stream.config.settings import Settings
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.record_file import parse_incident
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.paced_producer import PacedProducer
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.runtime.stop import StopFlag, Stopped
from rulecast_stream.services.process import ProcessContext, Service


class DemoServices:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._clients = Clients(settings, "demo")
        cluster = EmbeddedCluster(self._clients)
        cluster.require(settings.all_topics)
        self.sender = PacedProducer(self._clients, settings.event_topics[0])
        self._reader = self._clients.standalone_consumer()
        self._reader.assign(
            [
                TopicPartition(topic, number, OFFSET_BEGINNING)
                for topic in (settings.anomalies_topic, settings.incidents_topic)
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

        process = ProcessContext(
            role, self.settings, CollectorRegistry(), StopFlag(), cluster_class=EmbeddedCluster
        )
        self._running[role] = process, threading.Thread(target=serve, name=role)
        self._running[role][1].start()

    def samples(self, role: str, metric: str) -> list[tuple[dict[str, str], float]]:
        """The labels and values that the service would show on its /metrics."""
        metrics = self._running[role][0].registry.collect()
        samples = (sample for each in metrics for sample in each.samples)
        return [(each.labels, each.value) for each in samples if each.name == f"rulecast_{metric}"]

    def total(self, role: str, metric: str, **labels: str) -> int:
        samples = self.samples(role, metric)
        return int(sum(value for found, value in samples if labels.items() <= found.items()))

    def outputs(self, seconds: float) -> tuple[list[Anomaly], list[IncidentRecord]]:
        """Those that arrive within `seconds`. Re-raises a service's failure."""
        for failure in self._failures:
            raise failure
        anomalies, incidents = [], []
        for message in self._reader.consume(100_000, seconds):
            if message.error():
                continue
            if message.topic() == self.settings.incidents_topic:
                incidents.append(parse_incident(message.value() or b""))
            else:
                anomalies.append(orjson.loads(message.value() or b""))
        return anomalies, incidents

    def stop(self, *roles: str) -> None:
        """Stop these services, or all of them, and wait until they have ended."""
        for role in roles or self._running:
            self._running[role][0].stop.request()
        for role in roles or self._running:
            self._running[role][1].join()

    def close(self) -> None:
        self.stop()
        self._reader.close()


@contextmanager
def demo_services(settings: dict[str, Any]) -> Iterator[DemoServices]:
    """Nothing of the user's is read or left behind: no settings, no variables and no files."""
    with TemporaryDirectory(prefix="rulecast-demo-") as folder, embedded_broker() as address:
        own = {"brokers": [address], "storage": Path(folder), "kafka": EMBEDDED_PROPERTIES}
        services = DemoServices(Settings.model_validate(settings | own))
        try:
            yield services
        finally:
            services.close()
