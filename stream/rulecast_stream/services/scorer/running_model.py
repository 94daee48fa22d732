"""One model as a scorer runs it: its live rules, its shadow, and their figures."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import prometheus_client

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.values import as_number
from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.control.models import RULES, ModelRecords
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.explain import Anomaly, Explainer, usual_of
from rulecast_stream.runtime.metrics import ScorerMetrics
from rulecast_stream.services.scorer.missing_fields import MissingFieldsMonitor

_FLAGGED_BY = ("neither", "live", "shadow", "both")


class _ScopedEvaluator:
    def __init__(self, document: Document, settings: Settings) -> None:
        self.document = document
        self.evaluator = Evaluator(document)
        self.topics = frozenset(filter(document.applies_to, settings.scored_topics))
        self.has_every_topic = len(self.topics) == len(settings.scored_topics)


class RunningModel:
    def __init__(
        self, name: str, model: ModelRecords, settings: Settings, metrics: ScorerMetrics
    ) -> None:
        self._name = name
        self._metrics = metrics
        self.state = model.state
        self.live, self.shadow = (
            _ScopedEvaluator(model.with_operator_rules(document), settings) if document else None
            for document in (model.rules, model.shadow)
        )
        judges = [judge for judge in (self.live, self.shadow) if judge]
        self.topics = frozenset(topic for judge in judges for topic in judge.topics)
        self.judges = [] if self.is_paused else judges
        self._leading_rules: Counter[str] = Counter()
        self._rule_fields = {
            rule.id: ", ".join(dict.fromkeys(condition.field for condition in rule.conditions))
            for rule in (self.live.document.rules if self.live else ())
        }
        self._exported_rules: set[tuple[str, str]] = set()
        self._counters: list[prometheus_client.Counter] = []  # Finding one by its labels is dear.
        self._shadow_verdicts = np.zeros(len(_FLAGGED_BY), np.int64)
        if self.live:
            self._published_ms = model.entries[RULES].written_ms
            self.explainer = Explainer(
                self.live.document,
                secrets=settings.secrets,
                include_fields=settings.include_fields,
                group_field=settings.group_field(name),
            )
            self.absence = MissingFieldsMonitor(name, self.live.evaluator.fields)

    @property
    def is_paused(self) -> bool:
        return self.state.paused

    def counted(self, anomalies: Iterable[Anomaly]) -> Iterator[Anomaly]:
        for anomaly in anomalies:
            self._leading_rules[anomaly["rules"][0]["id"]] += 1
            yield anomaly

    def compare_shadow(self, by_live: Mask, by_shadow: Mask, judged: Mask) -> None:
        outcomes = by_live + 2 * by_shadow
        self._shadow_verdicts += np.bincount(outcomes[judged], minlength=len(_FLAGGED_BY))

    def export_coverage(self, counts: Indexes) -> None:
        """The events that the live rules judged, and then those that lacked each field."""
        for counter, count in zip(self._counters, counts.tolist(), strict=True):
            if count:
                counter.inc(count)

    def export_counts(self) -> None:
        """Move what was counted to the metrics, which is too dear to do for every batch."""
        metrics, name = self._metrics, self._name
        if self._leading_rules:
            metrics.anomalies.labels(name).inc(self._leading_rules.total())
            for rule, count in self._leading_rules.items():
                metrics.rule_anomalies.labels(name, rule, self._rule_fields[rule]).inc(count)
        if self.shadow:
            for flagged_by, count in zip(_FLAGGED_BY, self._shadow_verdicts.tolist(), strict=True):
                metrics.shadow_verdicts.labels(name, flagged_by).inc(count)
        self._exported_rules |= {(rule, self._rule_fields[rule]) for rule in self._leading_rules}
        self._leading_rules.clear()
        self._shadow_verdicts[:] = 0

    def enter(self) -> None:
        metrics, name = self._metrics, self._name
        metrics.paused.labels(name).set(self.is_paused)
        self.export_counts()
        if not self.live:
            return
        document = self.live.document
        metrics.live_rules.labels(name, document.version).set(len(document.rules))
        metrics.published_at.labels(name).set(self._published_ms / 1000)
        if (rate := as_number(document.about.get("expected_alert_rate"))) is not None:
            metrics.expected_alert_rate.labels(name).set(rate)
        metrics.anomalies.labels(name)
        self._counters = [metrics.judged_events.labels(name)]
        for field in self.live.evaluator.fields:
            self._counters.append(metrics.missing_fields.labels(name, field))
            if (share := as_number(usual_of(document, field).get("present"))) is not None:
                metrics.expected_missing.labels(name, field).set(1 - share)

    def leave(self, successor: "RunningModel | None") -> None:
        """Drop the label sets that the successor does not use, so that they stay bounded."""
        metrics, name = self._metrics, self._name
        self.export_counts()
        for gauge in (metrics.paused, metrics.published_at, metrics.expected_alert_rate):
            gauge.remove(name)
        next_shadow = successor.shadow if successor else None
        if self.shadow and _version(self.shadow) != _version(next_shadow):
            for flagged_by in _FLAGGED_BY:
                metrics.shadow_verdicts.remove(name, flagged_by)
        if not self.live:
            return
        following = successor.live.evaluator.fields if successor and successor.live else ()
        metrics.live_rules.remove(name, self.live.document.version)
        next_rules = successor._rule_fields.items() if successor else ()
        kept_rules = self._exported_rules.intersection(next_rules)
        for rule in self._exported_rules - kept_rules:
            metrics.rule_anomalies.remove(name, *rule)
        kept_fields = set(following)
        for field in self.live.evaluator.fields:
            metrics.expected_missing.remove(name, field)
            if field not in kept_fields:
                metrics.missing_fields.remove(name, field)
        if successor:
            successor._exported_rules = kept_rules


def _version(judge: _ScopedEvaluator | None) -> str | None:
    return judge.document.version if judge else None
