"""The trainer's main loop: it trains what is due, and restores what the control topic loses."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import get_args

from rulecast_stream.core.errors import BrokerError, OutputFailed, RulecastError, StorageError
from rulecast_stream.datasets.engines.engine import open_engine
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.cluster import Cluster
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.kafka.fatal_errors import check_fatal_error
from rulecast_stream.kafka.topic_health import TopicHealth
from rulecast_stream.runtime.health import Cause
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_stream.runtime.startup_retry import retry_until_reachable
from rulecast_stream.services.process import ProcessContext
from rulecast_trainer.release.incident_log import IncidentLog
from rulecast_trainer.release.publisher import FAMILIES, Publisher
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.release.status import BASELINE_STATUS, SERIES_STATUS, Result, TrainingStatus
from rulecast_trainer.service.allocator import limit_malloc_arenas
from rulecast_trainer.service.band_retraining import BandRetrainer
from rulecast_trainer.service.baseline_retraining import BaselineRetrainer
from rulecast_trainer.service.hash_key import share_hash_key
from rulecast_trainer.service.model_retraining import Candidate, ModelRetrainer
from rulecast_trainer.service.rounds import TrainingRound

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_RESYNC_SECONDS = 2
_MAX_FAILURES = 1  # In a row, before the trainer is not ready.
_LEVELS: dict[Result, int] = {"held": logging.WARNING, "failed": logging.ERROR}


def run_trainer(process: ProcessContext, *, once: bool = False, take_over: bool = False) -> None:
    """With `once`, raises unless every model passed the gate and every series has bands."""
    limit_malloc_arenas()  # Before Kafka's client starts its threads.
    metrics = TrainerMetrics(process.registry)
    clients, cluster = process.connect()
    with (
        closing(Publisher(clients, cluster)) as publisher,
        closing(IncidentLog(clients, cluster, publisher)) as incidents,
    ):
        trainer = _Scheduler(process, clients, cluster, publisher, incidents, metrics, take_over)
        if once:
            trainer.restore()
        else:
            retry_until_reachable(trainer.restore, metrics, process.stop)
        trainer.bands.remove_expired()
        metrics.health.report("starting", None)
        process.stop.has_started = True
        if once:
            trainer.run_once()
            return
        while not process.stop.requested:
            trainer.step()
            process.stop.wait(_POLL_SECONDS)


class _Scheduler:
    def __init__(
        self,
        process: ProcessContext,
        clients: Clients,
        cluster: Cluster,
        publisher: Publisher,
        incidents: IncidentLog,
        metrics: TrainerMetrics,
        take_over: bool,
    ) -> None:
        self._settings = process.settings
        self._stop = process.stop
        self._clients = clients
        self._cluster = cluster
        self._publisher = publisher
        self.incidents = incidents
        self._metrics = metrics
        self._registry = ModelRegistry(publisher)
        self.models = [
            ModelRetrainer(
                name, self._settings, self._registry, incidents, metrics, take_over=take_over
            )
            for name in self._settings.models
        ]
        self.bands = BandRetrainer(
            self._settings, clients, publisher, incidents, metrics, take_over=take_over
        )
        self.baseline = BaselineRetrainer(
            self._settings, clients, publisher, incidents, metrics, take_over=take_over
        )
        self._baseline_status: TrainingStatus | None = None
        self._due_at = dict.fromkeys(self._settings.models, 0.0)
        self._sync_at: float | None = None
        self._failures: Counter[str] = Counter()  # In a row, of each model and series.
        control = [self._settings.control_topic]
        self._topic_health = TopicHealth(clients, cluster, metrics.health, control)
        for name in self._settings.models:
            for result in get_args(Result):
                metrics.runs.labels(name, result)

    def step(self) -> None:
        self._metrics.progress.set_to_current_time()
        self._topic_health.poll()
        check_fatal_error(self._clients)
        if self._publisher.poll_changes() and self._sync_at is None:
            self._sync_at = 0
        if self._sync_at is not None and time.monotonic() >= self._sync_at:
            self._sync()
        models = [each for each in self.models if time.monotonic() >= self._due_at[each.name]]
        if self.baseline.is_due or models or self.bands.due_series():
            with self._open_round() as training_round:
                if self.baseline.is_due:
                    self._train_baseline(training_round)
                self._train_models(training_round, models)
                self._train_series(training_round, self.bands.due_series())

    def run_once(self) -> None:
        with self._open_round() as training_round:
            while self.baseline.is_catching_up:
                baseline = self._train_baseline(training_round)
            statuses = {
                f"model {name}": status
                for name, status in self._train_models(training_round, self.models).items()
                if self._settings.needs_models or status.result == "failed"
            }
            series_statuses = self._train_series(training_round, list(self._settings.series))
        statuses |= {f"series {name}": status for name, status in series_statuses.items()}
        if baseline.result == "failed":  # A site that trains from files has no archive to wait for.
            statuses["baseline"] = baseline
        for subject, status in statuses.items():
            if status.result in ("held", "waiting", "failed"):
                raise RulecastError(f"{subject}: {status.detail}")

    def restore(self) -> None:
        share_hash_key(self._clients, self._publisher)
        for family in FAMILIES:
            self._publisher.sync_all(family)
        self.bands.restore()
        self.baseline.restore()
        self.incidents.refresh()

    @contextmanager
    def _open_round(self) -> Iterator[TrainingRound]:
        with self._topic_health.in_background(), open_engine(self._settings) as engine:
            yield TrainingRound(self._settings, engine, self._metrics, self._on_progress)

    def _train_baseline(self, training_round: TrainingRound) -> TrainingStatus:
        name = self._settings.name
        outcome, seconds = training_round.run({name: self.baseline.training_task()})[name]
        status, last = _status_of(outcome), self._baseline_status
        self._metrics.baseline_seconds.set(seconds)
        self._metrics.baseline_runs.labels(status.result).inc()
        if status != last or status.result == "failed":
            self._report_status("Baseline", status, status.to_entry(name, BASELINE_STATUS))
        self._baseline_status = status
        return status

    def _train_models(
        self, training_round: TrainingRound, models: Sequence[ModelRetrainer]
    ) -> dict[str, TrainingStatus]:
        """Train all before publishing any. A waiting scorer starts on its backlog when the first
        rules arrive, so a model published later would miss those events."""
        tasks = {}
        for model in models:
            tasks[model, "candidate"] = model.candidate_task(self._on_progress)
            tasks[model, "live"] = model.live_fidelity_task()
        results, statuses = training_round.run(tasks), {}
        for model in models:
            outcome, seconds = results[model, "candidate"]
            self._metrics.seconds.labels(model.name).set(seconds)
            if (problem := results[model, "live"].outcome) and problem is not outcome:
                log.warning("Model %s: cannot measure the live rules: %s", model.name, problem)
            try:
                outcome = model.release(outcome) if isinstance(outcome, Candidate) else outcome
            except Exception as error:  # The failure of one model stops no other.
                outcome = error
            statuses[model.name] = _status_of(outcome)
        for name, status in statuses.items():
            self._finish_model(name, status)
        return statuses

    def _train_series(
        self, training_round: TrainingRound, names: Sequence[str]
    ) -> dict[str, TrainingStatus]:
        statuses = {}
        tasks = {name: self.bands.training_task(name) for name in names}
        for name, (outcome, seconds) in training_round.run(tasks).items():
            statuses[name] = status = _status_of(outcome)
            self._metrics.band_seconds.labels(name).set(seconds)
            self._metrics.band_runs.labels(name, status.result).inc()
            self._report_status(f"Series {name}", status, status.to_entry(name, SERIES_STATUS))
        return statuses

    def _sync(self) -> None:
        problems: dict[Cause, str | None] = {"output": None, "storage": None}
        try:
            self._cluster.require([self._settings.control_topic])
            self.restore()
            self._sync_at = None
        except (RulecastError, OSError) as error:
            cause: Cause = "output" if isinstance(error, BrokerError | OutputFailed) else "storage"
            problems[cause] = f"the control topic and the version store are not in step: {error}"
            self._sync_at = time.monotonic() + _RESYNC_SECONDS
        for cause, problem in problems.items():
            self._metrics.health.report(cause, problem)

    def _on_progress(self, _: object) -> None:
        self._metrics.progress.set_to_current_time()
        self._stop.check()

    def _report_status(self, subject: str, status: TrainingStatus, entry: ControlEntry) -> None:
        log.log(_LEVELS.get(status.result, logging.INFO), "%s: %s", subject, status.detail)
        self._failures[subject] = self._failures[subject] + 1 if status.result == "failed" else 0
        is_failing = self._failures[subject] > _MAX_FAILURES
        problem = f"{subject} keeps failing. {status.detail}" if is_failing else None
        self._metrics.health.report("training", problem, subject=subject)
        try:
            self._publisher.write_unjournaled(entry)
        except (BrokerError, OutputFailed, StorageError, OSError) as error:
            log.warning("%s: could not record how training ended: %s", subject, error)
        self._sync_at = 0  # Training reads the topic too, so the next poll may miss a change.

    def _finish_model(self, name: str, status: TrainingStatus) -> None:
        self._metrics.runs.labels(name, status.result).inc()
        self._report_status(f"Model {name}", status, status.to_entry(name))
        schedule = self._settings.trainer
        has_rules = any(self._publisher.is_on_topic(kind, name) for kind in ("rules", "shadow"))
        is_urgent = status.result == "failed" or not has_rules
        wait = min(schedule.retry, schedule.interval) if is_urgent else schedule.interval
        self._due_at[name] = time.monotonic() + wait.total_seconds()


def _status_of(outcome: object) -> TrainingStatus:
    if isinstance(outcome, TrainingStatus):
        return outcome
    if isinstance(outcome, RulecastError | OSError):
        return TrainingStatus("failed", f"Training failed: {outcome}")
    log.error("Training failed unexpectedly", exc_info=outcome)  # type: ignore[arg-type]
    return TrainingStatus(
        "failed", f"Training failed: {type(outcome).__name__}; see the trainer's log"
    )
