"""Replaying recent events through a candidate and the live rules, for the release gate."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.config.training import ModelSettings
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.file_scoring import BatchScorer
from rulecast_trainer.pipeline.training import TrainedModel
from rulecast_trainer.release.gate import Evidence, ReplayCounts

# The replay covers at most `_MAX_EVENTS`, unless it takes more to expect this many alerts.
_MIN_EXPECTED_ALERTS = 100
_MAX_EVENTS = 1_000_000


def gather_evidence(
    source: JobSource,
    trained: TrainedModel,
    live: Document | None,
    options: ModelSettings,
    window: Period,
) -> Evidence:
    report = trained.report
    budget, last_ms = report["target_alert_rate"], report["last_ms"]
    if last_ms is not None:
        ms_per_event = (last_ms - report["first_ms"]) / report["rows"]
        recent_ms = min(options.gate.recent.total_seconds() * 1000, _MAX_EVENTS * ms_per_event)
        recent_ms = max(recent_ms, _MIN_EXPECTED_ALERTS / budget * ms_per_event)
        window = window.within(Period(min(last_ms, now_ms()) - int(recent_ms)))
    documents = [trained.document, *filter(None, [live])]
    counts = source.run(_ReplayJob(documents, Scope(period=window, incidents=options.incidents)))
    candidate, *others = (ReplayCounts(*each) for each in counts.tolist())
    f1 = report["fidelity"] and report["fidelity"]["f1"]
    return Evidence(budget, f1, last_ms, candidate, others[0] if others else None)


class _ReplayJob:
    """Counts, for each document, the events that it flags and the events in its scope."""

    def __init__(self, documents: Sequence[Document], scope: Scope) -> None:
        self._scorers, self._scope = [BatchScorer(document) for document in documents], scope
        self.projection = reduce(or_, (each.projection for each in self._scorers)).with_period(
            scope.period
        )

    def start(self) -> Indexes:
        return np.zeros((len(self._scorers), 2), np.int64)

    def add(self, counts: Indexes, batch: EventBatch) -> Indexes:
        for row, scorer in zip(counts, self._scorers, strict=True):
            for piece, verdicts, _ in scorer.score(batch):
                counted = verdicts.in_scope & self._scope.rows(piece)
                row += np.count_nonzero(verdicts.flagged & counted), np.count_nonzero(counted)
        return counts

    def merge(self, earlier: Indexes, later: Indexes) -> Indexes:
        return earlier + later
