"""Running a service as a process."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from prometheus_client import CollectorRegistry, ProcessCollector

from stream.kafka.clients import Clients
from stream.kafka.topics import Cluster
from stream.process.logs import start_logging
from stream.process.memory import reuse_freed_memory
from stream.process.monitor import serving
from stream.process.workers import Workers
from stream.settings import StreamSettings
from stream.stopping import Stop, Stopped

log = logging.getLogger(__name__)

_Settings = TypeVar("_Settings", bound=StreamSettings)
_Settings_co = TypeVar("_Settings_co", bound=StreamSettings, covariant=True)

_USUAL_PORTS = {"scorer": 9464, "archiver": 9465, "trainer": 9466, "watcher": 9467}
# The trainer shows progress only between the stages of a run.
_STALL_SECONDS = {"trainer": 3600}
_USUAL_STALL_SECONDS = 60


@dataclass(frozen=True)
class Process(Generic[_Settings_co]):
    """What a service is given."""

    role: str
    settings: _Settings_co
    registry: CollectorRegistry
    stop: Stop
    worker: int = 0

    def connect(self, *topics: str) -> tuple[Clients, Cluster]:
        """Wait for Kafka, which may be starting too, and make sure of these topics."""
        clients = Clients(self.settings, self.role)
        cluster = Cluster(clients, self.settings.startup_timeout.total_seconds(), self.stop)
        cluster.require([self.settings.control_topic, *topics])
        return clients, cluster


Service = Callable[[Process[_Settings]], None]


def run_process(
    role: str, service: Service[_Settings], settings: _Settings, stop: Stop, workers: int = 1
) -> None:
    """Run until `stop` is requested. With several workers, `service` must pickle."""
    start_logging(process=role)
    registry = CollectorRegistry()
    stall_seconds = _STALL_SECONDS.get(role, _USUAL_STALL_SECONDS)
    with serving(registry, settings.metrics, _USUAL_PORTS[role], stall_seconds):
        if workers == 1:
            _serve(service, Process(role, settings, registry, stop))
        else:
            pool = Workers(partial(_work, role, service, settings), workers)
            registry.register(pool)
            pool.join(stop)
    log.info("Stopped")


def _work(
    role: str,
    service: Service[_Settings],
    settings: _Settings,
    worker: int,
    registry: CollectorRegistry,
    stop: Stop,
) -> None:
    start_logging(process=role, worker=worker)
    _serve(service, Process(role, settings, registry, stop, worker))


def _serve(service: Service[_Settings], process: Process[_Settings]) -> None:
    reuse_freed_memory()
    ProcessCollector(registry=process.registry)
    with suppress(Stopped):
        service(process)
