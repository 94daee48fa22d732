"""Applying one rule document to stored events."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection
from rulecast_stream.datasets.source import Source
from rulecast_stream.datasets.times import TimeReader
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Verdicts
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.requester import requester_fields
from rulecast_stream.rules.scoring import ScoringModel, ScoringPipeline
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.schema_check import SchemaCheck
from rulecast_trainer.evaluation.time_field import choose_time_field


class ScoredBatch(NamedTuple):
    batch: EventBatch
    verdicts: Verdicts
    flagged_rows: Indexes


@dataclass(frozen=True)
class BatchScorer:
    """The scoring pipeline for one document on stored events. Threads and executors share it."""

    document: Document
    secrets: Secrets = DEFAULT_SECRETS
    include_fields: Sequence[str] = ()
    group_field: str | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Spark's executors compile the document themselves."""
        return BatchScorer, (self.document, self.secrets, self.include_fields, self.group_field)

    @property
    def projection(self) -> Projection:
        fields = dict.fromkeys(filter(None, [*self.document.fields, self.group_field]))
        requester = requester_fields(self.document, self.secrets).values()
        return Projection(tuple(fields), lazy_fields=[*self.include_fields, *requester])

    def score(self, whole: EventBatch) -> Iterator[ScoredBatch]:
        """A large batch is split, to bound the memory that many rules take."""
        step = self._pipeline.max_rows
        for first in range(0, len(whole), step):
            batch = whole
            if len(whole) > step:
                batch = whole.take(np.arange(first, min(first + step, len(whole))))
            (verdicts,) = self._pipeline.evaluate(batch).by_document()
            yield ScoredBatch(batch, verdicts, np.flatnonzero(verdicts.flagged))

    def anomalies(self, scored: ScoredBatch, rows: Indexes | None = None) -> Iterator[Anomaly]:
        """Explain a batch's flagged rows, or some of them."""
        rows = scored.flagged_rows if rows is None else rows
        return self._pipeline.explain(scored.batch, [scored.verdicts], rows)

    @cached_property
    def _pipeline(self) -> ScoringPipeline:
        model = ScoringModel(
            self.document,
            secrets=self.secrets,
            include_fields=self.include_fields,
            group_field=self.group_field,
        )
        return ScoringPipeline([model])


class FileScorer:
    """One pass over a source. `schema_check` tells afterwards whether the data suited the rules."""

    def __init__(
        self,
        document: Document,
        source: Source,
        *,
        secrets: Secrets = DEFAULT_SECRETS,
        include_fields: Sequence[str] = (),
        group_field: str | None = None,
    ) -> None:
        self.source = source
        self.scorer = BatchScorer(document, secrets, tuple(include_fields), group_field)
        self.anomalies = self.scorer.anomalies
        self.schema_check = SchemaCheck(document, source, secrets)

    def batches(self) -> Iterator[ScoredBatch]:
        """On this thread, so that `schema_check` is up to date after each."""
        projection = self.scorer.projection
        for batch in self.source.batches(projection.fields, lazy_fields=projection.lazy_fields):
            for scored in self.scorer.score(batch):
                self.schema_check.stats.add(scored.batch, scored.verdicts.in_scope)
                yield scored

    def lines(self) -> Iterator[list[bytes]]:
        """Each batch's anomalies as JSON Lines, from the source's engine."""
        if not self.source.is_stream:
            self.schema_check.stats = (yield from self.source.stream(self._lines_job())).stats
            return
        job = None
        for scored in self.batches():
            job = job or self._lines_job()  # A pipe has no head until it is being read.
            yield job.json_lines(scored)

    def _lines_job(self) -> "_AnomalyLinesJob":
        scorer, time_field, times = self.scorer, None, TimeReader()
        with suppress(InvalidData):  # The scan reports it, if it is in a field that is needed.
            if self.source.time_field is None and (head := self.source.head()):
                time_field, times = choose_time_field(scorer.document, head, scorer.secrets)
        return _AnomalyLinesJob(scorer, time_field, times)


@dataclass
class _AnomalyLines:
    stats: FieldStats
    lines: list[bytes] = field(default_factory=list)


class _AnomalyLinesJob:
    """A `time_field` that no setting names dates the anomalies, and changes no verdict."""

    def __init__(self, scorer: BatchScorer, time_field: str | None, times: TimeReader) -> None:
        lazy_fields = [*scorer.projection.lazy_fields, *filter(None, [time_field])]
        self.projection = replace(scorer.projection, lazy_fields=lazy_fields)
        self._scorer, self._time_field, self._times = scorer, time_field, times

    def json_lines(self, scored: ScoredBatch) -> list[bytes]:
        if self._time_field and scored.batch.times_ms is None and len(scored.flagged_rows):
            times_ms = self._flagged_times(scored, self._time_field)
            scored = scored._replace(batch=scored.batch.with_times(times_ms))
        anomalies = self._scorer.anomalies(scored)
        return [orjson.dumps(anomaly, option=orjson.OPT_APPEND_NEWLINE) for anomaly in anomalies]

    def _flagged_times(self, scored: ScoredBatch, field: str) -> Indexes:
        """The other rows are read only if they must show whether the day comes first."""
        batch, rows, reader = scored.batch, scored.flagged_rows, self._times.for_next_part()
        times_ms = np.full(len(batch), NO_TIME)
        times_ms[rows] = batch.take(rows).read_times(field, reader)
        return batch.read_times(field, reader) if reader.is_order_unknown else times_ms

    def start(self) -> _AnomalyLines:
        return _AnomalyLines(FieldStats(self._scorer.document))

    def add(self, so_far: _AnomalyLines, batch: EventBatch) -> _AnomalyLines:
        for scored in self._scorer.score(batch):
            so_far.stats.add(scored.batch, scored.verdicts.in_scope)
            so_far.lines += self.json_lines(scored)
        return so_far

    def drain(self, so_far: _AnomalyLines) -> list[bytes]:
        lines, so_far.lines = so_far.lines, []
        return lines

    def merge(self, earlier: _AnomalyLines, later: _AnomalyLines) -> _AnomalyLines:
        earlier.stats.merge(later.stats)
        return earlier
