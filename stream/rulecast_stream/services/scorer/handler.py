"""Applying every live model to each batch of events."""

import logging
import time
from collections.abc import Collection

from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.models import KINDS, RULES, ModelRecords, PublishedModels
from rulecast_stream.kafka.control.topic import ControlEntry, ControlReader
from rulecast_stream.kafka.outbox import Outbox
from rulecast_stream.kafka.rejected_events import RejectedEvents
from rulecast_stream.runtime.metrics import ScorerMetrics
from rulecast_stream.services.anomaly_records import key_and_value, without_details
from rulecast_stream.services.scorer.active_models import ActiveModels
from rulecast_stream.services.scorer.dead_letters import dead_letter
from rulecast_stream.services.scorer.running_model import RunningModel

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 0.5
_SWAP_SECONDS = 0.005


class Scorer:
    """A `Handler`. It applies `initial_entries`, and then follows the control topic."""

    def __init__(
        self,
        settings: Settings,
        control: ControlReader,
        initial_entries: list[ControlEntry],
        outbox: Outbox,
        metrics: ScorerMetrics,
    ) -> None:
        self._settings = settings
        self._control = control
        self._outbox = outbox
        self._metrics = metrics
        self._rejects = RejectedEvents(
            metrics.dead_letters, f"sent to {settings.dead_letter_topic}"
        )
        self._published = PublishedModels()
        self._running: dict[str, RunningModel] = {}
        self._descriptions: dict[str, str] = {}
        self._covered_topics: frozenset[str] | None = None
        self._pending: dict[str, list[ControlEntry]] = {}  # By model: records still to be applied.
        self._enqueue(initial_entries)
        self._apply_pending()

    def prepare(self) -> Collection[str]:
        self._outbox.poll()
        self._enqueue(self._control.poll())
        if self._pending:
            self._active.export_counts()
            self._apply_pending()
        return self._covered_topics or ()

    def handle(self, batch: MessageBatch) -> None:
        settings, outbox = self._settings, self._outbox
        scan = self._active.scanner.scan(batch.values)
        for row, error in self._rejects.record(batch, scan.rejected).items():
            outbox.send(dead_letter(settings.dead_letter_topic, batch.messages[row], error))
        anomalies = self._active.score(batch, scan)
        outbox.send_all(settings.anomalies_topic, map(key_and_value, anomalies), without_details)

    def is_due(self, waited_seconds: float) -> bool:
        return waited_seconds >= _COMMIT_SECONDS or self._outbox.is_backed_up

    def flush(self) -> None:
        self._active.export_counts()
        for model in self._running.values():
            model.export_counts()
        self._outbox.flush()

    def discard(self) -> None:
        self._outbox.discard()

    def _enqueue(self, entries: list[ControlEntry]) -> None:
        for entry in entries:
            if entry.kind in KINDS and not is_entity_model(entry.name):
                self._pending.setdefault(entry.name, []).append(entry)

    def _apply_pending(self) -> None:
        """Apply pending records, a few models at a time, so that scoring goes on in between."""
        deadline = time.monotonic() + _SWAP_SECONDS
        for name in list(self._pending):
            entries = self._pending.pop(name)
            self._published.apply(entries)
            model = self._published[name]
            self._replace(name, model)
            self._report_state(name, model, {entry.kind for entry in entries})
            if time.monotonic() > deadline and self._can_defer_swap():
                break
        models = self._running.values()
        self._active = ActiveModels(list(models), self._settings.time_field)
        covered = frozenset(topic for model in models for topic in model.topics)
        waiting = [topic for topic in self._settings.scored_topics if topic not in covered]
        if waiting and covered != self._covered_topics:
            log.info("Waiting for rules for %s; its events are kept", ", ".join(waiting))
        self._covered_topics = covered
        problem = f"it has no rules for {', '.join(waiting)}; see 'rulecast rules list'"
        self._metrics.health.report("no_rules", None if covered else problem)

    def _can_defer_swap(self) -> bool:
        """False while a topic or a model has no rules: its events would be scored without them."""
        has_every_topic = self._covered_topics == frozenset(self._settings.scored_topics)
        return has_every_topic and self._pending.keys() <= self._running.keys()

    def _replace(self, name: str, model: ModelRecords) -> None:
        running = RunningModel(name, model, self._settings, self._metrics)
        successor = running if running.topics and not model.is_off else None
        if before := self._running.pop(name, None):
            before.unregister_metrics(successor)
        if successor:
            self._running[name] = successor
            successor.register_metrics()

    def _report_state(self, name: str, model: ModelRecords, kinds: set[str]) -> None:
        description = self._describe(name, model)
        self._metrics.invalid.remove(name)
        if model.problems or name in self._running:
            self._metrics.invalid.labels(name).set(bool(model.problems))
        for kind in sorted(kinds & model.problems.keys()):
            self._metrics.rejected_documents.inc()
            log.error("Refused %s/%s: %s. %s", kind, name, model.problems[kind], description)
        if description != self._descriptions.get(name, f"Model {name} has no rules"):
            log.info("%s", description)
        self._descriptions[name] = description

    def _describe(self, name: str, model: ModelRecords) -> str:
        if model.is_off or (RULES in model.problems and not model.rules):
            return f"Model {name} is off"
        if not (document := model.rules or model.shadow):
            return f"Model {name} has no rules"
        if name not in self._running:
            topics = ", ".join(document.topics or ())
            return f"Model {name} is for {topics}, which this scorer does not read"
        state = "paused" if model.state.paused else "live"
        parts = [f"version {model.rules.version} is {state}" if model.rules else "raises no alerts"]
        if model.operator:
            parts.append(f"with operator rules {model.operator.version}")
        if model.shadow:
            parts.append(f"with {model.shadow.version} in shadow")
        return f"Model {name} {', '.join(parts)}"
