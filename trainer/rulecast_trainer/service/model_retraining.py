"""One model's training run: from its window of events, through the gate, to the control topic."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import get_args

from rulecast_stream.config.settings import Settings
from rulecast_stream.config.training import DEFAULT_ALERT_RATE
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import Steps
from rulecast_stream.datasets.source import Source
from rulecast_stream.kafka.control.models import RULES, SHADOW, ModelRecords
from rulecast_stream.rules.document import content_digest
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_trainer.evaluation.fidelity import measure_agreement
from rulecast_trainer.pipeline.budget import TooLittleData
from rulecast_trainer.pipeline.training import TrainedModel, training_steps
from rulecast_trainer.release.evidence import gather_evidence
from rulecast_trainer.release.gate import Check, Hold, check_candidate
from rulecast_trainer.release.registry import ModelRegistry
from rulecast_trainer.release.status import TrainingStatus
from rulecast_trainer.service.rounds import Work
from rulecast_trainer.teachers.teacher import load_teacher

_BYTES_PER_SAMPLED_ROW = 1000


class _Held(RulecastError):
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
        metrics: TrainerMetrics,
        *,
        take_over: bool,
    ) -> None:
        self.name = name
        self._settings = settings
        self._options = settings.models[name]
        self._registry = registry
        self._metrics = metrics
        self._take_over = take_over

    def preparation(
        self, on_stage: Callable[[str], None]
    ) -> Work[Candidate | TrainingStatus | None]:
        """Train and judge a candidate, or say why there is none. Nothing is published yet."""
        steps, options = partial(self._prepare, on_stage), self._options
        return Work(steps, options.data, self._reach_ms, options.max_rows * _BYTES_PER_SAMPLED_ROW)

    def live_measurement(self) -> Work[Candidate | TrainingStatus | None]:
        """Ask the live version's own teacher about events that came after it."""
        return Work(self._measure_live_rules, self._options.data, self._reach_ms, 0)

    def release(self, candidate: Candidate) -> TrainingStatus:
        trained, kind = candidate.trained, SHADOW if self._options.shadow else RULES
        model = self._registry.model(self.name)
        for present in filter(None, (model.rules, model.shadow if kind == SHADOW else None)):
            is_same = content_digest(present) == content_digest(trained.document)
            if is_same and not candidate.hold and not self._registry.other_store(model):
                self._show_hold(None)
                return TrainingStatus(
                    "unchanged", f"The data gives the rules of {present.version} again"
                )
        hold = candidate.hold or self._barred(model)
        report = trained.report | {"held": hold._asdict() if hold else None}
        document = self._registry.store.save(trained.document, report, trained.teacher_file)
        try:
            if hold:
                raise _Held(hold)
            self._registry.publish(document, kind, self._check_again)
        except _Held as held:
            return self._held(held.hold, f"Held back {document.version}")
        self._show_hold(None)
        self._metrics.published_at.labels(self.name).set_to_current_time()
        if kind == SHADOW:
            return TrainingStatus(
                "shadowed", f"Put {document.version} in shadow: {_brief(trained)}"
            )
        return TrainingStatus("published", f"Published {document.version}: {_brief(trained)}")

    @property
    def _reach_ms(self) -> int:
        return int(self._options.window.total_seconds() * 1000)

    def _window(self) -> Period:
        return Period(max(now_ms() - self._reach_ms, 0))

    def _prepare(
        self, on_stage: Callable[[str], None], source: Source
    ) -> Steps[Candidate | TrainingStatus]:
        model, window = self._registry.model(self.name), self._window()
        if hold := self._foreign(model):
            return self._held(hold, "Nothing was trained")
        try:
            trained = yield from training_steps(
                source,
                self._options,
                model=self.name,
                topics=self._settings.topics_of(self.name),
                period=window,
                secrets=self._settings.secrets,
                previous=model.rules or model.shadow,
                on_stage=on_stage,
            )
        except TooLittleData as error:
            self._metrics.rows.labels(self.name).set(error.rows)
            if model.rules:
                return self._held(Hold("rows", str(error)), "The live rules stay")
            self._show_hold(None)
            return TrainingStatus("waiting", str(error))
        self._metrics.rows.labels(self.name).set(trained.report["rows"])
        self._metrics.fidelity.remove(self.name)
        if fidelity := trained.report["fidelity"]:
            self._metrics.fidelity.labels(self.name).set(fidelity["f1"])
        on_stage("Replaying recent events")
        evidence = yield from gather_evidence(trained, model.rules, self._options, window)
        return Candidate(trained, check_candidate(evidence, self._options.gate, now_ms()))

    def _measure_live_rules(self, _: Source) -> Steps[None]:
        model, store = self._registry.model(self.name), self._registry.store
        if not (live := model.rules) or self._foreign(model):
            return
        self._metrics.live_fidelity.remove(self.name)
        if stored := store.teacher_file(self.name, live.version):
            fresh = self._window().within(Period(model.entries[RULES].written_ms))
            rate = (store.report(self.name, live.version) or {}).get("target_alert_rate")
            agreement = yield from measure_agreement(
                load_teacher(stored[1]), live, fresh, rate or DEFAULT_ALERT_RATE
            )
            if fidelity := agreement.fidelity:
                self._metrics.live_fidelity.labels(self.name).set(fidelity["f1"])

    def _foreign(self, model: ModelRecords) -> Hold | None:
        other = self._registry.other_store(model)
        if other is None or self._take_over:
            return None
        return Hold(
            "owner",
            f"the model was published from another version store ({other[:8]}), not from "
            f"{self._registry.store.root}; run the trainer with --take-over to replace it",
        )

    def _barred(self, model: ModelRecords) -> Hold | None:
        if model.state.pinned and not self._options.shadow:
            return Hold("pinned", "the model is pinned; 'rulecast rules unpin' lifts that")
        return self._foreign(model)

    def _check_again(self, model: ModelRecords) -> None:
        """An operator may have pinned the model this very moment."""
        if hold := self._barred(model):
            raise _Held(hold)

    def _held(self, hold: Hold, what: str) -> TrainingStatus:
        self._show_hold(hold)
        return TrainingStatus("held", f"{what}: {hold.reason}")

    def _show_hold(self, hold: Hold | None) -> None:
        for check in get_args(Check):
            self._metrics.held.labels(self.name, check).set(bool(hold and hold.check == check))


def _brief(trained: TrainedModel) -> str:
    report = trained.report
    fidelity = f"F1 {report['fidelity']['f1']:.2f}" if report["fidelity"] else "unmeasured"
    return (
        f"{len(trained.document.rules)} rules from {report['rows']:,} events, "
        f"alert rate {report['alert_rate']:.2%}, fidelity {fidelity}"
    )
