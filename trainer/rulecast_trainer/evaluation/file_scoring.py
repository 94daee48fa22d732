"""Applying one rule document to stored events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson

from rulecast_stream.columns.cell_values import CellValues
from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.columns.values import Event
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection, verbatim_fields
from rulecast_stream.datasets.source import Source
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator, Verdicts, rows_at_once
from rulecast_stream.rules.explain import Anomaly, Explainer
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.schema_check import SchemaCheck

_EXPLAINED_AT_ONCE = 2048


class ScoredBatch(NamedTuple):
    batch: EventBatch
    verdicts: Verdicts
    flagged_rows: Indexes


@dataclass(frozen=True)
class BatchScorer:
    """A document's verdicts and reasons for any batch. Threads and executors share one."""

    document: Document
    secrets: Secrets = DEFAULT_SECRETS
    include_fields: Sequence[str] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return BatchScorer, (self.document, self.secrets, self.include_fields)

    @property
    def needs(self) -> Projection:
        verbatim = tuple(verbatim_fields(self.document))
        return Projection(self.document.fields, also=self.include_fields, verbatim=verbatim)

    def judge(self, whole: EventBatch) -> Iterator[ScoredBatch]:
        step = rows_at_once(self._evaluator)
        for first in range(0, len(whole), step):
            batch = whole
            if len(whole) > step:
                batch = whole.take(np.arange(first, min(first + step, len(whole))))
            verdicts = self._verdicts(batch)
            yield ScoredBatch(batch, verdicts, np.flatnonzero(verdicts.flagged))

    def anomalies(self, judged: ScoredBatch, rows: Indexes | None = None) -> Iterator[Anomaly]:
        """Explain a batch's flagged rows, or some of them."""
        rows = judged.flagged_rows if rows is None else rows
        for first in range(0, len(rows), _EXPLAINED_AT_ONCE):
            yield from self._explained(judged, rows[first : first + _EXPLAINED_AT_ONCE])

    def _explained(self, judged: ScoredBatch, rows: Indexes) -> Iterator[Anomaly]:
        batch, fields = judged.batch, [*self._evaluator.fields, *self.include_fields]

        @cache  # Seldom needed, and then far cheaper for all rows at once.
        def events() -> dict[int, Event]:
            return dict(zip(rows.tolist(), batch.events(rows, fields), strict=True))

        values = CellValues(batch.columns, lambda row: events()[row])
        return self._explainer.explain_rows(values, judged.verdicts, rows, batch.origins(rows))

    def _verdicts(self, batch: EventBatch) -> Verdicts:
        times_ms = batch.times_ms if self._evaluator.needs_times else None
        if times_ms is not None:
            times_ms = np.where(times_ms == NO_TIME, now_ms(), times_ms)
        verdicts = self._evaluator.evaluate(batch.columns, times_ms)
        if self.document.topics is None or not batch.is_archive:
            return verdicts
        return verdicts.within(batch.in_topics(self.document.topics))

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.document)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.document, secrets=self.secrets, include_fields=self.include_fields)


class FileScoring:
    """One pass over a source. `fit` tells afterwards whether the data suited the rules."""

    def __init__(
        self,
        document: Document,
        source: Source,
        *,
        secrets: Secrets = DEFAULT_SECRETS,
        include_fields: Sequence[str] = (),
    ) -> None:
        self.source = source
        self.judge = BatchScorer(document, secrets, tuple(include_fields))
        self.anomalies = self.judge.anomalies
        self.fit = SchemaCheck(document, source, secrets)

    def batches(self) -> Iterator[ScoredBatch]:
        """On this thread, so that `fit` is up to date after each."""
        needs = self.judge.needs
        for batch in self.source.batches(needs.fields, also=needs.also, verbatim=needs.verbatim):
            for judged in self.judge.judge(batch):
                self.fit.add(judged.batch, judged.verdicts.in_scope)
                yield judged

    def lines(self) -> Iterator[list[bytes]]:
        """Each batch's anomalies as JSON Lines, from the source's engine."""
        if self.source.is_stream:
            yield from (to_lines(self.anomalies(judged)) for judged in self.batches())
        else:
            self.fit.seen = (yield from self.source.stream(_AnomalyLinesJob(self.judge))).seen


def to_lines(anomalies: Iterator[Anomaly] | Sequence[Anomaly]) -> list[bytes]:
    return [orjson.dumps(anomaly, option=orjson.OPT_APPEND_NEWLINE) for anomaly in anomalies]


@dataclass
class _AnomalyLines:
    seen: FieldStats
    lines: list[bytes] = field(default_factory=list)


class _AnomalyLinesJob:
    def __init__(self, judge: BatchScorer) -> None:
        self.needs = judge.needs
        self._judge = judge

    def start(self) -> _AnomalyLines:
        return _AnomalyLines(FieldStats(self._judge.document))

    def add(self, so_far: _AnomalyLines, batch: EventBatch) -> _AnomalyLines:
        for judged in self._judge.judge(batch):
            so_far.seen.add(judged.batch, judged.verdicts.in_scope)
            so_far.lines += to_lines(self._judge.anomalies(judged))
        return so_far

    def drain(self, so_far: _AnomalyLines) -> list[bytes]:
        lines, so_far.lines = so_far.lines, []
        return lines

    def merge(self, earlier: _AnomalyLines, later: _AnomalyLines) -> _AnomalyLines:
        earlier.seen.merge(later.seen)
        return earlier
