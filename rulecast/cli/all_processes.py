"""`rulecast run all`: each role in a child process, and the incidents on standard output."""

import logging
import threading
from contextlib import suppress
from functools import partial

from prometheus_client import CollectorRegistry

from rulecast.cli.incidents.following import follow_incidents
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidSettings, RulecastError
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.runtime.logs import start_logging
from rulecast_stream.runtime.stop import StopFlag, Stopped
from rulecast_stream.runtime.workers import WorkerPool
from rulecast_stream.services.process import DEFAULT_PORTS, Service, run_process

log = logging.getLogger(__name__)

_ROLES = tuple(DEFAULT_PORTS)
_LAST_PORT = 65535
_RETRY_SECONDS = 30
_PRINTER_STOP_SECONDS = 2


def run_all_processes(settings: Settings, stop: StopFlag, *, earliest: bool) -> None:
    """Until `stop`, or until any of them ends: a site must not look watched when it is not."""
    if (settings.metrics.port or 0) + len(_ROLES) - 1 > _LAST_PORT:
        raise InvalidSettings(f"metrics.port: 'run all' takes the next {len(_ROLES) - 1} ports too")
    start_logging(process="all")
    clients = Clients(settings, "command")
    pool = WorkerPool(partial(_run_role, settings, earliest), len(_ROLES), _ROLES)
    printer = threading.Thread(target=_print_incidents, args=[clients, stop], daemon=True)
    printer.start()
    try:
        pool.join(stop)
    finally:
        printer.join(_PRINTER_STOP_SECONDS)


def _run_role(
    settings: Settings, earliest: bool, number: int, _: CollectorRegistry, stop: StopFlag
) -> None:
    role = _ROLES[number]
    if first_port := settings.metrics.port:
        metrics = settings.metrics.model_copy(update={"port": first_port + number})
        settings = settings.model_copy(update={"metrics": metrics})
    try:
        run_process(role, _service(role, earliest), settings, stop)
    except (RulecastError, OSError) as error:
        raise RulecastError(f"{role}: {error}") from None


def _service(role: str, earliest: bool) -> Service:
    """Each process imports only its own."""
    if role == "scorer":
        from rulecast_stream.services.scorer.service import run_scorer

        return partial(run_scorer, earliest=earliest)
    if role == "watcher":
        from rulecast_stream.services.watcher.service import run_watcher

        return partial(run_watcher, earliest=earliest)
    if role == "archiver":
        from rulecast_stream.services.archiver.service import run_archiver

        return run_archiver
    from rulecast_trainer.service.scheduler import run_trainer

    return run_trainer


def _print_incidents(clients: Clients, stop: StopFlag) -> None:
    """Its failure stops nothing, since the incidents are on their topic all the same."""
    # The children report a broker that is down.
    logging.getLogger("rulecast_stream.kafka.clients").setLevel(logging.ERROR)
    wait_seconds = clients.settings.startup_timeout.total_seconds()
    with suppress(Stopped):
        while not stop.requested:
            try:
                follow_incidents(clients, Cluster(clients, wait_seconds, stop), stop)
            except (RulecastError, OSError) as error:
                log.warning("Cannot print incidents: %s", error)
                stop.wait(_RETRY_SECONDS)
