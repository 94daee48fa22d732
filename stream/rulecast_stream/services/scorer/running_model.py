"""One model as a scorer runs it: its live rules, its shadow, and their metrics."""

from collections import Counter

import numpy as np
import prometheus_client

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.values import as_number
from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.control.models import RULES, ModelRecords
from rulecast_stream.rules.scoring import ScoringModel
from rulecast_stream.rules.usual import usual_entry
from rulecast_stream.runtime.metrics import ScorerMetrics
from rulecast_stream.services.scorer.missing_fields import MissingFieldsMonitor

_FLAGGED_BY = ("neither", "live", "shadow", "both")


class RunningModel:
    def __init__(
        self, name: str, model: ModelRecords, settings: Settings, metrics: ScorerMetrics
    ) -> None:
        self.name = name
        self.state = model.state
        self._metrics = metrics
        self.live, self.shadow = (
            ScoringModel(
                model.with_operator_rules(document),
                secrets=settings.secrets,
                include_fields=settings.include_fields,
                group_field=settings.group_field(name),
            )
            if document
            else None
            for document in (model.rules, model.shadow)
        )
        documents = [each.document for each in (self.live, self.shadow) if each]
        self.read_topics = settings.scored_topics
        self.topics = {t for each in documents for t in filter(each.applies_to, self.read_topics)}
        self.live_topics = self.live.document.topics if self.live else None
        self.live_fields = self.live.document.fields if self.live else ()
        self.missing_fields = MissingFieldsMonitor(name, self.live_fields)
        # Anomalies since the last export, by rule.
        self.anomalies_by_rule: Counter[str] = Counter()
        self._rule_fields = {
            rule.id: ", ".join(dict.fromkeys(condition.field for condition in rule.conditions))
            for rule in (self.live.document.rules if self.live else ())
        }
        self._exported_rules: set[tuple[str, str]] = set()
        # Kept, since looking a counter up by its labels is slow.
        self._field_counters: list[prometheus_client.Counter] = []
        self._shadow_verdicts = np.zeros(len(_FLAGGED_BY), np.int64)
        self._published_ms = model.entries[RULES].written_ms if self.live else 0

    def count_shadow_verdicts(self, by_live: Mask, by_shadow: Mask, in_scope: Mask) -> None:
        outcomes = by_live + 2 * by_shadow
        self._shadow_verdicts += np.bincount(outcomes[in_scope], minlength=len(_FLAGGED_BY))

    def export_field_counts(self, counts: Indexes) -> None:
        """`counts`: the events in the live rules' scope, then those that lacked each field."""
        for counter, count in zip(self._field_counters, counts.tolist(), strict=True):
            if count:
                counter.inc(count)

    def export_counts(self) -> None:
        """Move the counts to the metrics, which is too slow to do for every batch."""
        metrics, name = self._metrics, self.name
        if self.anomalies_by_rule:
            metrics.anomalies.labels(name).inc(self.anomalies_by_rule.total())
            for rule, count in self.anomalies_by_rule.items():
                metrics.rule_anomalies.labels(name, rule, self._rule_fields[rule]).inc(count)
        if self.shadow:
            for flagged_by, count in zip(_FLAGGED_BY, self._shadow_verdicts.tolist(), strict=True):
                metrics.shadow_verdicts.labels(name, flagged_by).inc(count)
        self._exported_rules |= {(rule, self._rule_fields[rule]) for rule in self.anomalies_by_rule}
        self.anomalies_by_rule.clear()
        self._shadow_verdicts[:] = 0

    def register_metrics(self) -> None:
        metrics, name = self._metrics, self.name
        metrics.paused.labels(name).set(self.state.paused)
        self.export_counts()
        if not self.live:
            return
        document = self.live.document
        metrics.live_rules.labels(name, document.version).set(len(document.rules))
        metrics.published_at.labels(name).set(self._published_ms / 1000)
        if (rate := as_number(document.about.get("expected_alert_rate"))) is not None:
            metrics.expected_alert_rate.labels(name).set(rate)
        metrics.anomalies.labels(name)
        self._field_counters = [metrics.judged_events.labels(name)]
        for field in self.live_fields:
            self._field_counters.append(metrics.missing_fields.labels(name, field))
            if (share := as_number(usual_entry(document, field).get("present"))) is not None:
                metrics.expected_missing.labels(name, field).set(1 - share)

    def unregister_metrics(self, successor: "RunningModel | None") -> None:
        """Drop the label sets that the successor does not use, so that they stay bounded."""
        metrics, name = self._metrics, self.name
        self.export_counts()
        for gauge in (metrics.paused, metrics.published_at, metrics.expected_alert_rate):
            gauge.remove(name)
        next_shadow = successor.shadow if successor else None
        if self.shadow and _version(self.shadow) != _version(next_shadow):
            for flagged_by in _FLAGGED_BY:
                metrics.shadow_verdicts.remove(name, flagged_by)
        if not self.live:
            return
        kept_fields = set(successor.live_fields if successor else ())
        metrics.live_rules.remove(name, self.live.document.version)
        next_rules = successor._rule_fields.items() if successor else ()
        kept_rules = self._exported_rules.intersection(next_rules)
        for rule in self._exported_rules - kept_rules:
            metrics.rule_anomalies.remove(name, *rule)
        for field in self.live_fields:
            metrics.expected_missing.remove(name, field)
            if field not in kept_fields:
                metrics.missing_fields.remove(name, field)
        if successor:
            successor._exported_rules = kept_rules


def _version(model: ScoringModel | None) -> str | None:
    return model.document.version if model else None
