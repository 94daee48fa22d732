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
from rulecast_stream.datasets.scans.jobs import Steps, scanned
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.file_scoring import BatchScorer
from rulecast_trainer.pipeline.training import TrainedModel
from rulecast_trainer.release.gate import Evidence, ReplayCounts

# The gate replays enough events to expect this many alerts, and beyond that no more than a million.
_TELLING_ALERTS = 100
_AMPLE_EVENTS = 1_000_000


def gather_evidence(
    trained: TrainedModel, live: Document | None, options: ModelSettings, window: Period
) -> Steps[Evidence]:
    report = trained.report
    budget, last_ms = report["target_alert_rate"], report["last_ms"]
    if last_ms is not None:
        ms_per_event = (last_ms - report["first_ms"]) / report["rows"]
        recent_ms = min(options.gate.recent.total_seconds() * 1000, _AMPLE_EVENTS * ms_per_event)
        recent_ms = max(recent_ms, _TELLING_ALERTS / budget * ms_per_event)
        window = window.within(Period(min(last_ms, now_ms()) - int(recent_ms)))
    documents = [trained.document, *filter(None, [live])]
    counts = yield from scanned(
        _ReplayJob(documents, Scope(period=window, incidents=options.incidents))
    )
    candidate, *others = (ReplayCounts(*each) for each in counts.tolist())
    f1 = report["fidelity"] and report["fidelity"]["f1"]
    return Evidence(budget, f1, last_ms, candidate, others[0] if others else None)


class _ReplayJob:
    """For each document: the events that it flags, and those in its scope."""

    def __init__(self, documents: Sequence[Document], scope: Scope) -> None:
        self._judges, self._scope = [BatchScorer(document) for document in documents], scope
        self.needs = reduce(or_, (judge.needs for judge in self._judges)).during(scope.period)

    def start(self) -> Indexes:
        return np.zeros((len(self._judges), 2), np.int64)

    def add(self, counts: Indexes, batch: EventBatch) -> Indexes:
        for own, judge in zip(counts, self._judges, strict=True):
            for piece, verdicts, _ in judge.judge(batch):
                counted = verdicts.in_scope & self._scope.rows(piece)
                own += np.count_nonzero(verdicts.flagged & counted), np.count_nonzero(counted)
        return counts

    def merge(self, earlier: Indexes, later: Indexes) -> Indexes:
        return earlier + later
