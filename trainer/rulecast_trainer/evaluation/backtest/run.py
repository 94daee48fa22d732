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
    tally = source.run(_BacktestJob(scoring.judge, source, labels, with_spreads))
    fit.seen = tally.seen
    accuracy = tally.labels.accuracy() if tally.labels else None
    remarks = [tally.times.problem] if tally.times.problem else []
    if labels and labels.field in document.fields:
        remarks.append(f"the rules read the label {labels.field!r}, which flatters them")
    skipped = [str(source.skipped)] if source.skipped else []
    return Backtest(
        model=document.model,
        version=document.version,
        data=source.name,
        events=fit.events,
        in_scope=fit.in_scope,
        alerts=tally.alerts,
        time_field=tally.time_field,
        timeline=tally.timeline,
        rules=tally.hits.by_rule(accuracy),
        examples=tally.hits.examples(),
        accuracy=accuracy,
        spreads=tally.spreads.finish(tally.hits) if tally.spreads else [],
        remarks=remarks,
        cautions=[*fit.problems(), *skipped, *fit.remarks(), *remarks],
    )


@dataclass
class _BacktestTotals:
    seen: FieldStats
    hits: RuleHitCounter
    timeline: Timeline
    labels: Labels | None
    spreads: DistributionSampler | None
    time_field: str | None
    times: TimeReader
    alerts: int = 0


class _BacktestJob:
    def __init__(
        self, judge: BatchScorer, source: Source, labels: Labels | None, with_spreads: bool
    ) -> None:
        self._judge, self._labels, self._with_spreads = judge, labels, with_spreads
        self._time_field, self._times = source.time_field, TimeReader()
        if self._time_field is None and (head := source.head()):
            self._time_field, self._times = guess_time_field(head, judge.secrets)
        fields = [*judge.document.fields, *([labels.field] if labels else [])]
        times = [self._time_field] if self._time_field else []
        self.needs = replace(judge.needs, fields=fields, soon=times)

    def start(self) -> _BacktestTotals:
        judge = self._judge
        return _BacktestTotals(
            FieldStats(judge.document),
            RuleHitCounter(judge),
            Timeline(),
            deepcopy(self._labels),
            DistributionSampler(judge) if self._with_spreads else None,
            self._time_field,
            self._times.blank(),
        )

    def add(self, tally: _BacktestTotals, batch: EventBatch) -> _BacktestTotals:
        secrets = self._judge.secrets
        if batch.is_piped and not tally.seen.events and tally.time_field is None:
            tally.time_field, tally.times = guess_time_field(batch.head(), secrets)
        for judged in self._judge.judge(batch):
            tally.seen.add(judged.batch, judged.verdicts.in_scope)
            tally.alerts += len(judged.flagged_rows)
            if judged.batch.times_ms is None and tally.time_field:
                times_ms = judged.batch.read_times(tally.time_field, tally.times)
                judged = judged._replace(batch=judged.batch.with_times(times_ms))
            if judged.batch.times_ms is not None:
                tally.timeline.add(judged.batch.times_ms, judged.flagged_rows)
            tally.hits.add(judged, tally.labels.add(judged, secrets) if tally.labels else None)
            if tally.spreads:
                tally.spreads.add(judged)
        return tally

    def merge(self, tally: _BacktestTotals, later: _BacktestTotals) -> _BacktestTotals:
        tally.seen.merge(later.seen)
        tally.hits.merge(later.hits)
        tally.timeline.merge(later.timeline)
        tally.times.merge(later.times)
        tally.alerts += later.alerts
        tally.time_field = tally.time_field or later.time_field
        if tally.labels and later.labels:
            tally.labels.merge(later.labels)
        if tally.spreads and later.spreads:
            tally.spreads.merge(later.spreads)
        return tally
