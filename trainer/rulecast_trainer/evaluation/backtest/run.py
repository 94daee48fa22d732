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
from rulecast_trainer.evaluation.backtest.time_field import guess_time_field
from rulecast_trainer.evaluation.backtest.timeline import Timeline
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.file_scoring import BatchScorer, FileScoring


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
    spreads: list[FieldDistribution]
    remarks: list[str]  # Of the backtest itself.
    cautions: list[str]  # Those, and all that was amiss in the data.

    @property
    def alert_rate(self) -> float | None:
        return share(self.alerts, self.in_scope)


def run_backtest(
    scoring: FileScoring, *, labels: Labels | None = None, with_spreads: bool = False
) -> Backtest:
    source, fit, document = scoring.source, scoring.fit, scoring.judge.document
    totals = source.run(_BacktestJob(scoring.judge, source, labels, with_spreads))
    fit.stats = totals.stats
    accuracy = totals.labels.accuracy() if totals.labels else None
    remarks = [totals.times.problem] if totals.times.problem else []
    if labels and labels.field in document.fields:
        remarks.append(f"the rules read the label {labels.field!r}, which flatters them")
    skipped = [str(source.skipped)] if source.skipped else []
    return Backtest(
        model=document.model,
        version=document.version,
        data=source.name,
        events=fit.events,
        in_scope=fit.in_scope,
        alerts=totals.alerts,
        time_field=totals.time_field,
        timeline=totals.timeline,
        rules=totals.hits.by_rule(accuracy),
        examples=totals.hits.examples(),
        accuracy=accuracy,
        spreads=totals.spreads.finish(totals.hits) if totals.spreads else [],
        remarks=remarks,
        cautions=[*fit.problems(), *skipped, *fit.remarks(), *remarks],
    )


@dataclass
class _BacktestTotals:
    stats: FieldStats
    hits: RuleHitCounter
    timeline: Timeline
    labels: Labels | None
    spreads: DistributionSampler | None
    time_field: str | None
    times: TimeReader
    alerts: int = 0


class _BacktestJob:
    def __init__(
        self, scorer: BatchScorer, source: Source, labels: Labels | None, with_spreads: bool
    ) -> None:
        self._scorer, self._labels, self._with_spreads = scorer, labels, with_spreads
        self._time_field, self._times = source.time_field, TimeReader()
        if self._time_field is None and (head := source.head()):
            self._time_field, self._times = guess_time_field(head, scorer.secrets)
        fields = [*scorer.document.fields, *([labels.field] if labels else [])]
        times = [self._time_field] if self._time_field else []
        self.needs = replace(scorer.needs, fields=fields, soon=times)

    def start(self) -> _BacktestTotals:
        scorer = self._scorer
        return _BacktestTotals(
            FieldStats(scorer.document),
            RuleHitCounter(scorer),
            Timeline(),
            deepcopy(self._labels),
            DistributionSampler(scorer) if self._with_spreads else None,
            self._time_field,
            self._times.blank(),
        )

    def add(self, totals: _BacktestTotals, batch: EventBatch) -> _BacktestTotals:
        secrets = self._scorer.secrets
        if batch.is_piped and not totals.stats.events and totals.time_field is None:
            totals.time_field, totals.times = guess_time_field(batch.head(), secrets)
        for scored in self._scorer.judge(batch):
            totals.stats.add(scored.batch, scored.verdicts.in_scope)
            totals.alerts += len(scored.flagged_rows)
            if scored.batch.times_ms is None and totals.time_field:
                times_ms = scored.batch.read_times(totals.time_field, totals.times)
                scored = scored._replace(batch=scored.batch.with_times(times_ms))
            if scored.batch.times_ms is not None:
                totals.timeline.add(scored.batch.times_ms, scored.flagged_rows)
            totals.hits.add(scored, totals.labels.add(scored, secrets) if totals.labels else None)
            if totals.spreads:
                totals.spreads.add(scored)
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
        if totals.spreads and later.spreads:
            totals.spreads.merge(later.spreads)
        return totals
