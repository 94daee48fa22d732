"""Running a service as a process."""

import gc
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from confluent_kafka import KafkaException
from prometheus_client import CollectorRegistry, ProcessCollector

from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.fatal_errors import explain_fatal_error
from rulecast_stream.runtime.health_report import HealthReport
from rulecast_stream.runtime.http_server import serve_http
from rulecast_stream.runtime.logs import start_logging
from rulecast_stream.runtime.metrics import ProcessMetrics
from rulecast_stream.runtime.stop import StopFlag, Stopped
from rulecast_stream.runtime.workers import WorkerPool

log = logging.getLogger(__name__)

DEFAULT_PORTS = {"scorer": 9464, "archiver": 9465, "trainer": 9466, "watcher": 9467}
# The trainer shows progress only between the stages of a run.
_STALL_SECONDS = {"trainer": 3600}
_DEFAULT_STALL_SECONDS = 60


@dataclass(frozen=True)
class ProcessContext:
    """What a service is given."""

    role: str
    settings: Settings
    registry: CollectorRegistry
    stop: StopFlag
    worker: int = 0
    cluster_class: type[Cluster] = Cluster

    def connect(self, *topics: str) -> tuple[Clients, Cluster]:
        """Wait for Kafka, which may be starting too, and make sure that these topics exist."""
        clients = Clients(self.settings, self.role)
        wait_seconds = self.settings.startup_timeout.total_seconds()
        cluster = self.cluster_class(clients, wait_seconds, self.stop)
        cluster.require([self.settings.control_topic, *topics])
        return clients, cluster

    def idle(self, reason: str) -> None:
        """With no work to do, stay healthy until stopped, so that nothing restarts the process."""
        metrics = ProcessMetrics(self.registry)  # A count of 0 partitions would raise an alert.
        log.info("%s", reason)
        metrics.health.report("starting", None)
        while not self.stop.requested:
            metrics.progress.set_to_current_time()
            self.stop.wait(1)


Service = Callable[[ProcessContext], None]


def run_process(
    role: str, service: Service, settings: Settings, stop: StopFlag, workers: int = 1
) -> None:
    """Run until `stop` is requested. With several workers, `service` must pickle."""
    start_logging(process=role)
    registry = CollectorRegistry()
    stall_seconds = _STALL_SECONDS.get(role, _DEFAULT_STALL_SECONDS)
    report = HealthReport(registry, stall_seconds, settings.startup_timeout.total_seconds())
    with serve_http(report, settings.metrics, DEFAULT_PORTS[role]):
        if workers == 1:
            _serve(service, ProcessContext(role, settings, registry, stop))
        else:
            pool = WorkerPool(partial(_worker_main, role, service, settings), workers)
            registry.register(pool)
            pool.join(stop)
    log.info("Stopped")


def _worker_main(
    role: str,
    service: Service,
    settings: Settings,
    worker: int,
    registry: CollectorRegistry,
    stop: StopFlag,
) -> None:
    start_logging(process=role, worker=worker)
    _serve(service, ProcessContext(role, settings, registry, stop, worker))


def _serve(service: Service, process: ProcessContext) -> None:
    ProcessCollector(registry=process.registry)
    try:
        with suppress(Stopped):
            service(process)
    except KafkaException as error:  # Any call that serves callbacks can raise a fatal error.
        raise explain_fatal_error(error.args[0].str()) from None
    finally:
        process.stop.has_started = True  # So that a failure never ends with status 0.
        process.stop.request()  # Clients can still hang as Python shuts down.
        gc.freeze()  # Or shutting down would visit every object, and that counts for the deadline.
