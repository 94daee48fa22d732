"""One model's training run: from its window of events, through the gate, to the control topic."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from stream.clock import DAY_MS, now_ms
from stream.control.models import RULES, SHADOW, Model
from stream.errors import InvalidData, RulecastError
from stream.metrics import TrainerMetrics
from stream.rules.document import Document, content_digest
from trainer.data import Source, open_data
from trainer.release.gate import Check, Evidence, Hits, Hold, judge
from trainer.release.registry import Registry
from trainer.release.status import Status
from trainer.scoring import Scoring
from trainer.settings import Settings
from trainer.training import TooLittleData, Trained, measure_agreement, train_model
from trainer.window import outside_incidents

log = logging.getLogger(__name__)

# The gate replays enough events to expect this many alerts, and beyond that no more than a million.
_TELLING_ALERTS = 100
_AMPLE_EVENTS = 1_000_000


class _Held(RulecastError):
    def __init__(self, hold: Hold) -> None:
        super().__init__(hold.reason)
        self.hold = hold


@dataclass(frozen=True)
class Candidate:
    trained: Trained
    hold: Hold | None


class Retraining:
    def __init__(
        self,
        name: str,
        settings: Settings,
        registry: Registry,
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

    def prepare(self, on_stage: Callable[[str], None]) -> Candidate | Status:
        """Train and judge a candidate, or say why there is none. Nothing is published yet."""
        model = self._registry.model(self.name)
        if hold := self._foreign(model):
            return self._held(hold, "Nothing was trained")
        if model.rules:
            self._measure_live_rules(model.rules, model.entries[RULES].written_ms)
        try:
            trained = self._train(model, on_stage)
        except TooLittleData as error:
            self._metrics.rows.labels(self.name).set(error.rows)
            if model.rules:
                return self._held(Hold("rows", str(error)), "The live rules stay")
            self._show_hold(None)
            return Status("waiting", str(error))
        on_stage("Replaying recent events")
        return Candidate(
            trained, judge(self._evidence(trained, model), self._options.gate, now_ms())
        )

    def release(self, candidate: Candidate) -> Status:
        trained, kind = candidate.trained, SHADOW if self._options.shadow else RULES
        model = self._registry.model(self.name)
        for present in filter(None, (model.rules, model.shadow if kind == SHADOW else None)):
            is_same = content_digest(present) == content_digest(trained.document)
            if is_same and not candidate.hold and not self._registry.other_store(model):
                self._show_hold(None)
                return Status("unchanged", f"The data gives the rules of {present.version} again")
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
            return Status("shadowed", f"Put {document.version} in shadow: {_brief(trained)}")
        return Status("published", f"Published {document.version}: {_brief(trained)}")

    def _open(self, since_ms: int) -> Source:
        data = self._options.data or self._settings.archive_folder
        # One event from the far future would hide stale data for good. A day allows for time zones.
        time_field, until_ms = self._settings.time_field, now_ms() + DAY_MS
        return open_data(
            data, time_field=time_field, since_ms=since_ms, until_ms=until_ms, s3=self._settings.s3
        )

    def _window_start_ms(self) -> int:
        return max(now_ms() - int(self._options.window.total_seconds() * 1000), 0)

    def _train(self, model: Model, on_stage: Callable[[str], None]) -> Trained:
        if self._options.data is None:
            self._settings.archive_folder.mkdir(parents=True, exist_ok=True)
        source = self._open(self._window_start_ms())
        try:
            trained = train_model(
                source,
                self._options,
                model=self.name,
                topics=self._settings.topics_of(self.name),
                secrets=self._settings.secrets,
                previous=model.rules or model.shadow,
                on_stage=on_stage,
            )
        finally:
            if source.skipped:
                log.warning("Model %s: %s", self.name, source.skipped)
        self._metrics.rows.labels(self.name).set(trained.report["rows"])
        self._metrics.fidelity.remove(self.name)
        if fidelity := trained.report["fidelity"]:
            self._metrics.fidelity.labels(self.name).set(fidelity["f1"])
        return trained

    def _evidence(self, trained: Trained, model: Model) -> Evidence:
        report = trained.report
        budget, last_ms = report["target_alert_rate"], report["last_ms"]
        since_ms = self._window_start_ms()
        if last_ms is not None:
            ms_per_event = (last_ms - report["first_ms"]) / report["rows"]
            recent_ms = self._options.gate.recent.total_seconds() * 1000
            recent_ms = min(recent_ms, _AMPLE_EVENTS * ms_per_event)
            recent_ms = max(recent_ms, _TELLING_ALERTS / budget * ms_per_event)
            since_ms = max(since_ms, min(last_ms, now_ms()) - int(recent_ms))
        return Evidence(
            budget,
            report["fidelity"] and report["fidelity"]["f1"],
            last_ms,
            self._hits(trained.document, since_ms),
            self._hits(model.rules, since_ms) if model.rules else None,
        )

    def _hits(self, document: Document, since_ms: int) -> Hits:
        flagged = events = 0
        for batch, verdicts, _ in Scoring(document, self._open(since_ms)).batches():
            counted = verdicts.in_scope & outside_incidents(batch, self._options)
            flagged += int((verdicts.flagged & counted).sum())
            events += int(counted.sum())
        return Hits(flagged, events)

    def _measure_live_rules(self, live: Document, published_ms: int) -> None:
        """Ask the live version's own teacher about events that came after it."""
        self._metrics.live_fidelity.remove(self.name)
        if teacher := self._registry.store.teacher_file(self.name, live.version):
            try:
                fresh = self._open(max(published_ms, self._window_start_ms()))
                fidelity = measure_agreement(teacher[1], live, fresh).fidelity
            except InvalidData as error:
                log.warning("Model %s: cannot measure the live rules: %s", self.name, error)
                return
            if fidelity:
                self._metrics.live_fidelity.labels(self.name).set(fidelity["f1"])

    def _foreign(self, model: Model) -> Hold | None:
        other = self._registry.other_store(model)
        if other is None or self._take_over:
            return None
        return Hold(
            "owner",
            f"the model was published from another version store ({other[:8]}), not from "
            f"{self._registry.store.root}; run the trainer with --take-over to replace it",
        )

    def _barred(self, model: Model) -> Hold | None:
        if model.state.pinned and not self._options.shadow:
            return Hold("pinned", "the model is pinned; 'rulecast rules unpin' lifts that")
        return self._foreign(model)

    def _check_again(self, model: Model) -> None:
        """An operator may have pinned the model this very moment."""
        if hold := self._barred(model):
            raise _Held(hold)

    def _held(self, hold: Hold, what: str) -> Status:
        self._show_hold(hold)
        return Status("held", f"{what}: {hold.reason}")

    def _show_hold(self, hold: Hold | None) -> None:
        for check in get_args(Check):
            self._metrics.held.labels(self.name, check).set(bool(hold and hold.check == check))


def _brief(trained: Trained) -> str:
    report = trained.report
    fidelity = f"F1 {report['fidelity']['f1']:.2f}" if report["fidelity"] else "unmeasured"
    return (
        f"{len(trained.document.rules)} rules from {report['rows']:,} events, "
        f"alert rate {report['alert_rate']:.2%}, fidelity {fidelity}"
    )
