"""Applying one rule document to stored events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Projection, verbatim_fields
from rulecast_stream.datasets.source import Source
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Verdicts
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.scoring import ScoringModel, ScoringPipeline
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.schema_check import SchemaCheck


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

    def __reduce__(self) -> tuple[Any, ...]:
        """Spark's executors compile the document themselves."""
        return BatchScorer, (self.document, self.secrets, self.include_fields)

    @property
    def projection(self) -> Projection:
        verbatim = tuple(verbatim_fields(self.document))
        return Projection(self.document.fields, lazy_fields=self.include_fields, verbatim=verbatim)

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
        secrets, included = self.secrets, self.include_fields
        return ScoringPipeline(
            [ScoringModel(self.document, secrets=secrets, include_fields=included)]
        )


class FileScorer:
    """One pass over a source. `schema_check` tells afterwards whether the data suited the rules."""

    def __init__(
        self,
        document: Document,
        source: Source,
        *,
        secrets: Secrets = DEFAULT_SECRETS,
        include_fields: Sequence[str] = (),
    ) -> None:
        self.source = source
        self.scorer = BatchScorer(document, secrets, tuple(include_fields))
        self.anomalies = self.scorer.anomalies
        self.schema_check = SchemaCheck(document, source, secrets)

    def batches(self) -> Iterator[ScoredBatch]:
        """On this thread, so that `schema_check` is up to date after each."""
        projection = self.scorer.projection
        for batch in self.source.batches(
            projection.fields, lazy_fields=projection.lazy_fields, verbatim=projection.verbatim
        ):
            for scored in self.scorer.score(batch):
                self.schema_check.stats.add(scored.batch, scored.verdicts.in_scope)
                yield scored

    def lines(self) -> Iterator[list[bytes]]:
        """Each batch's anomalies as JSON Lines, from the source's engine."""
        if self.source.is_stream:
            yield from (_json_lines(self.anomalies(scored)) for scored in self.batches())
        else:
            self.schema_check.stats = (
                yield from self.source.stream(_AnomalyLinesJob(self.scorer))
            ).stats


def _json_lines(anomalies: Iterator[Anomaly]) -> list[bytes]:
    return [orjson.dumps(anomaly, option=orjson.OPT_APPEND_NEWLINE) for anomaly in anomalies]


@dataclass
class _AnomalyLines:
    stats: FieldStats
    lines: list[bytes] = field(default_factory=list)


class _AnomalyLinesJob:
    def __init__(self, scorer: BatchScorer) -> None:
        self.projection = scorer.projection
        self._scorer = scorer

    def start(self) -> _AnomalyLines:
        return _AnomalyLines(FieldStats(self._scorer.document))

    def add(self, so_far: _AnomalyLines, batch: EventBatch) -> _AnomalyLines:
        for scored in self._scorer.score(batch):
            so_far.stats.add(scored.batch, scored.verdicts.in_scope)
            so_far.lines += _json_lines(self._scorer.anomalies(scored))
        return so_far

    def drain(self, so_far: _AnomalyLines) -> list[bytes]:
        lines, so_far.lines = so_far.lines, []
        return lines

    def merge(self, earlier: _AnomalyLines, later: _AnomalyLines) -> _AnomalyLines:
        earlier.stats.merge(later.stats)
        return earlier
