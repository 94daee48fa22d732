"""One model's training run: from its window of events, through the gate, to the control topic."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

from rulecast_stream.config.settings import Settings
from rulecast_stream.config.training import DEFAULT_ALERT_RATE
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import ExcludedCount
from rulecast_stream.datasets.source import open_data
from rulecast_stream.kafka.control.models import RULES, SHADOW, ModelRecords
from rulecast_stream.rules.document import Document, content_digest
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_trainer.evaluation.fidelity import measure_agreement
from rulecast_trainer.pipeline.budget import TooLittleData
from rulecast_trainer.pipeline.training import TrainedModel, train_model
from rulecast_trainer.release.evidence import gather_evidence
from rulecast_trainer.release.gate import Check, Hold, check_candidate
from rulecast_trainer.release.incident_log import IncidentLog
from rulecast_trainer.release.incident_replay import replay_incidents
from rulecast_trainer.release.known_incidents import exclusions_of, ordinary_clients
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.release.secret_search import secret_parts
from rulecast_trainer.release.status import TrainingStatus
from rulecast_trainer.release.teacher_cache import TeacherCache
from rulecast_trainer.service.rounds import TrainingTask
from rulecast_trainer.teachers.teacher import load_teacher

_BYTES_PER_SAMPLED_ROW = 1000


class _HeldAtPublish(RulecastError):
    def __init__(self, hold: Hold) -> None:
        super().__init__(hold.reason)
        self.hold = hold


@dataclass(frozen=True)
class Candidate:
    trained: TrainedModel
    hold: Hold | None


class ModelRetrainer:
    def __init__(
        self,
        name: str,
        settings: Settings,
        registry: ModelRegistry,
        incidents: IncidentLog,
        metrics: TrainerMetrics,
        *,
        take_over: bool,
    ) -> None:
        self.name = name
        self._settings = settings
        self._options = settings.models[name]
        self._registry = registry
        self._incidents = incidents
        self._metrics = metrics
        self._take_over = take_over
        self._teachers = TeacherCache(registry.store, name)

    def candidate_task(
        self, on_stage: Callable[[str], None]
    ) -> TrainingTask[Candidate | TrainingStatus | None]:
        """A task that returns a gated candidate, or why there is none. It publishes nothing."""
        function, options = partial(self._train_candidate, on_stage), self._options
        return TrainingTask(
            function, options.data, self._lookback_ms, options.max_rows * _BYTES_PER_SAMPLED_ROW
        )

    def live_fidelity_task(self) -> TrainingTask[Candidate | TrainingStatus | None]:
        """A task that measures the live rules against their teacher, on events since publishing."""
        return TrainingTask(self._measure_live_rules, self._options.data, self._lookback_ms, 0)

    def release(self, candidate: Candidate) -> TrainingStatus:
        trained, kind = candidate.trained, SHADOW if self._options.shadow else RULES
        model = self._registry.model(self.name)
        for current in filter(None, (model.rules, model.shadow if kind == SHADOW else None)):
            is_same = content_digest(current) == content_digest(trained.document)
            is_same = is_same and not self._is_cleaner(trained.document, current)
            if is_same and not candidate.hold and not self._registry.other_store(model):
                self._set_hold_metric(None)
                return TrainingStatus(
                    "unchanged", f"The data gives the rules of {current.version} again"
                )
        hold = candidate.hold or self._publishing_hold(model)
        document = self._store(trained, hold)
        self._teachers.add(document.version, trained.teacher_file, model)
        try:
            if hold:
                raise _HeldAtPublish(hold)
            self._teachers.before_publish(document.version, kind, model)
            self._registry.publish(document, kind, self._raise_if_held)
        except _HeldAtPublish as held:
            return self._held_status(held.hold, f"Held back {document.version}")
        self._set_hold_metric(None)
        self._metrics.published_at.labels(self.name).set_to_current_time()
        if kind == SHADOW:
            return TrainingStatus(
                "shadowed", f"Put {document.version} in shadow: {_describe(trained)}"
            )
        return TrainingStatus("published", f"Published {document.version}: {_describe(trained)}")

    @property
    def _lookback_ms(self) -> int:
        return int(self._options.window.total_seconds() * 1000)

    def _window(self) -> Period:
        return Period(max(now_ms() - self._lookback_ms, 0))

    def _train_candidate(
        self, on_stage: Callable[[str], None], source: JobSource
    ) -> Candidate | TrainingStatus:
        model, window = self._registry.model(self.name), self._window()
        if hold := self._ownership_hold(model):
            return self._held_status(hold, "Nothing was trained")
        incidents = self._incidents.refresh()
        try:
            trained = train_model(
                source,
                self._options,
                model=self.name,
                topics=self._settings.topics_of(self.name),
                period=window,
                exclusions=exclusions_of(incidents, self._settings.secrets),
                ordinary_clients=ordinary_clients(incidents),
                secrets=self._settings.secrets,
                roles=self._settings.fields,
                previous=model.rules or model.shadow,
                on_stage=on_stage,
            )
        except TooLittleData as error:
            self._metrics.rows.labels(self.name).set(error.rows)
            if model.rules:
                return self._held_status(Hold("rows", str(error)), "The live rules stay")
            self._set_hold_metric(None)
            return TrainingStatus("waiting", str(error))
        self._metrics.rows.labels(self.name).set(trained.report["rows"])
        self._metrics.fidelity.remove(self.name)
        if fidelity := trained.report["fidelity"]:
            self._metrics.fidelity.labels(self.name).set(fidelity["f1"])
        on_stage("Replaying recent events")
        evidence = gather_evidence(source, trained, model, self._options)
        if model.rules:
            both = list(map(model.with_operator_rules, (trained.document, model.rules)))
            lasts = self._options.gate.incident_hold
            replays = replay_incidents(source, self._open, trained.scope, incidents, both, lasts)
            evidence = replace(evidence, incidents=replays)
        if model.rules and self._is_cleaner(trained.document, model.rules):
            evidence = replace(evidence, live_has_secrets=True)
        return Candidate(trained, check_candidate(evidence, self._options.gate, now_ms()))

    def _open(self, period: Period) -> JobSource:
        settings = self._settings
        return open_data(
            self._options.data or settings.archive_folder,
            time_field=settings.time_field,
            since_ms=period.since_ms,
            until_ms=period.until_ms,
            s3=settings.s3,
        )

    def _store(self, trained: TrainedModel, hold: Hold | None) -> Document:
        """A candidate that is held again and again, as on stale data, is stored once."""
        store, document = self._registry.store, trained.document
        if hold and (held := store.newest_held(self.name)):
            is_same = content_digest(held) == content_digest(document)
            if is_same and not self._is_cleaner(document, held):
                return held
        return store.save(document, trained.report | {"held": hold._asdict() if hold else None})

    def _is_cleaner(self, candidate: Document, other: Document) -> bool:
        """Whether the candidate is rid of secrets that the other document holds."""
        secrets = self._settings.secrets
        return bool(secret_parts(other, secrets)) and not secret_parts(candidate, secrets)

    def _measure_live_rules(self, source: JobSource) -> None:
        model, store = self._registry.model(self.name), self._registry.store
        if not (live := model.rules) or self._ownership_hold(model):
            return
        self._metrics.live_fidelity.remove(self.name)
        if teacher := self._teachers.live_teacher(model):
            since_published = self._window().within(Period(model.entries[RULES].written_ms))
            rate = (store.report(self.name, live.version) or {}).get("target_alert_rate")
            agreement = measure_agreement(
                source, load_teacher(teacher), live, since_published, rate or DEFAULT_ALERT_RATE
            )
            if fidelity := agreement.fidelity:
                self._metrics.live_fidelity.labels(self.name).set(fidelity["f1"])

    def _ownership_hold(self, model: ModelRecords) -> Hold | None:
        other = self._registry.other_store(model)
        if other is None or self._take_over:
            return None
        return Hold(
            "owner",
            f"the model was published from another version store ({other[:8]}), not from "
            f"{self._registry.store.root}; run the trainer with --take-over to replace it",
        )

    def _publishing_hold(self, model: ModelRecords) -> Hold | None:
        if model.state.pinned and not self._options.shadow:
            return Hold("pinned", "the model is pinned; 'rulecast rules unpin' lifts that")
        return self._ownership_hold(model)

    def _raise_if_held(self, model: ModelRecords) -> None:
        """Checked again at the write, since an operator may have just pinned the model."""
        if hold := self._publishing_hold(model):
            raise _HeldAtPublish(hold)

    def _held_status(self, hold: Hold, what: str) -> TrainingStatus:
        self._set_hold_metric(hold)
        return TrainingStatus("held", f"{what}: {hold.reason}")

    def _set_hold_metric(self, hold: Hold | None) -> None:
        for check in get_args(Check):
            self._metrics.held.labels(self.name, check).set(bool(hold and hold.check == check))


def _describe(trained: TrainedModel) -> str:
    report = trained.report
    fidelity = f"{report['fidelity']['f1']:.2f}" if report["fidelity"] else "unmeasured"
    excluded = ExcludedCount(report["excluded_events"], Counter(report["excluded_incidents"]))
    lone = f"{pluralize(report['lone_events'], 'event')} with one client's own values"
    parts = [str(excluded)] * bool(excluded.events) + [lone] * bool(report["lone_events"])
    without = f" (after leaving out {' and '.join(parts)})" if parts else ""
    return (
        f"{len(trained.document.rules)} rules from {report['rows']:,} events{without}, "
        f"alert rate {report['alert_rate']:.2%}, agreement with the teacher {fidelity}"
    ) + "".join(f"; {note}" for note in report["notes"])
