"""One pass over the data that gathers everything a backtest reports."""

from copy import deepcopy
from dataclasses import dataclass, replace

from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.source import Source
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.rules.explain import Anomaly
from rulecast_trainer.evaluation.backtest.distributions import (
    DistributionSampler,
    FieldDistribution,
)
from rulecast_trainer.evaluation.backtest.hits import RuleHitCounter, RuleHits
from rulecast_trainer.evaluation.backtest.labels import Accuracy, Labels, share
from rulecast_trainer.evaluation.backtest.timeline import Timeline
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.file_scoring import BatchScorer, FileScorer
from rulecast_trainer.evaluation.time_field import choose_time_field


@dataclass(frozen=True)
class Backtest:
    model: str
    version: str
    data: str
    events: int
    in_scope: int
    alerts: int
    time_field: str | None  # None also for the archive, whose rows have their time.
    timeline: Timeline
    rules: list[RuleHits]
    examples: list[Anomaly]
    accuracy: Accuracy | None
    distributions: list[FieldDistribution]
    own_warnings: list[str]  # About the time field and the label.
    warnings: list[str]  # `own_warnings`, schema problems and skipped input.

    @property
    def alert_rate(self) -> float | None:
        return share(self.alerts, self.in_scope)


def run_backtest(
    scoring: FileScorer, *, labels: Labels | None = None, with_distributions: bool = False
) -> Backtest:
    source, schema_check, document = scoring.source, scoring.schema_check, scoring.scorer.document
    scorer = replace(scoring.scorer, secrets=scoring.scorer.secrets.for_reports)
    totals = source.run(_BacktestJob(scorer, source, labels, with_distributions))
    schema_check.stats = totals.stats
    accuracy = totals.labels.accuracy() if totals.labels else None
    own_warnings = [totals.times.problem] if totals.times.problem else []
    if labels and labels.field in document.fields:
        own_warnings.append(f"the rules read the label {labels.field!r}, which flatters them")
    skipped = [str(source.skipped)] if source.skipped else []
    return Backtest(
        model=document.model,
        version=document.version,
        data=source.name,
        events=schema_check.events,
        in_scope=schema_check.in_scope,
        alerts=totals.alerts,
        time_field=totals.time_field,
        timeline=totals.timeline,
        rules=totals.hits.by_rule(accuracy, schema_check.in_scope),
        examples=totals.hits.examples(),
        accuracy=accuracy,
        distributions=totals.distributions.finish(totals.hits) if totals.distributions else [],
        own_warnings=own_warnings,
        warnings=[*schema_check.problems(), *skipped, *schema_check.remarks(), *own_warnings],
    )


@dataclass
class _BacktestTotals:
    stats: FieldStats
    hits: RuleHitCounter
    timeline: Timeline
    labels: Labels | None
    distributions: DistributionSampler | None
    time_field: str | None
    times: TimeReader
    alerts: int = 0


class _BacktestJob:
    def __init__(
        self, scorer: BatchScorer, source: Source, labels: Labels | None, with_distributions: bool
    ) -> None:
        self._scorer, self._labels, self._with_distributions = scorer, labels, with_distributions
        self._time_field, self._times = source.time_field, TimeReader()
        if self._time_field is None and (head := source.head()):
            self._time_field, self._times = choose_time_field(scorer.document, head, scorer.secrets)
        fields = [*scorer.projection.fields, *([labels.field] if labels else [])]
        times = [self._time_field] if self._time_field else []
        self.projection = replace(scorer.projection, fields=fields, eager_fields=times)

    def start(self) -> _BacktestTotals:
        scorer = self._scorer
        return _BacktestTotals(
            FieldStats(scorer.document),
            RuleHitCounter(scorer),
            Timeline(),
            deepcopy(self._labels),
            DistributionSampler(scorer) if self._with_distributions else None,
            self._time_field,
            self._times.for_next_part(),
        )

    def add(self, totals: _BacktestTotals, batch: EventBatch) -> _BacktestTotals:
        document, secrets = self._scorer.document, self._scorer.secrets
        if batch.is_piped and not totals.stats.events and totals.time_field is None:
            totals.time_field, totals.times = choose_time_field(document, batch.head(), secrets)
        for scored in self._scorer.score(batch):
            totals.stats.add(scored.batch, scored.verdicts.in_scope)
            totals.alerts += len(scored.flagged_rows)
            if scored.batch.times_ms is None and totals.time_field:
                times_ms = scored.batch.read_times(totals.time_field, totals.times)
                scored = scored._replace(batch=scored.batch.with_times(times_ms))
            if scored.batch.times_ms is not None:
                totals.timeline.add(scored.batch.times_ms, scored.flagged_rows)
            totals.hits.add(scored, totals.labels.add(scored, secrets) if totals.labels else None)
            if totals.distributions:
                totals.distributions.add(scored)
        return totals

    def merge(self, totals: _BacktestTotals, later: _BacktestTotals) -> _BacktestTotals:
        totals.stats.merge(later.stats)
        totals.hits.merge(later.hits)
        totals.timeline.merge(later.timeline)
        totals.times.merge(later.times)
        totals.alerts += later.alerts
        totals.time_field = totals.time_field or later.time_field
        if totals.labels and later.labels:
            totals.labels.merge(later.labels)
        if totals.distributions and later.distributions:
            totals.distributions.merge(later.distributions)
        return totals
