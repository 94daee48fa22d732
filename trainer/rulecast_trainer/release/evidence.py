"""Replaying recent events through a candidate and the live rules, for the release gate."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.config.training import ModelSettings
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.kafka.control.models import RULES, ModelRecords
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.usual import rule_shares
from rulecast_trainer.evaluation.fidelity import measure_agreement
from rulecast_trainer.evaluation.file_scoring import BatchScorer
from rulecast_trainer.pipeline.training import TrainedModel
from rulecast_trainer.release.gate import Evidence, ReplayCounts
from rulecast_trainer.release.recent_period import MinuteCountJob, find_recent
from rulecast_trainer.release.secret_search import is_learned

_MIN_EXPECTED_ALERTS = 100  # The replay is stretched until the budget gives this many.


def gather_evidence(
    source: JobSource,
    trained: TrainedModel,
    model: ModelRecords,
    options: ModelSettings,
) -> Evidence:
    """Of ordinary traffic: what training left out is left out here too."""
    report, live, scope = trained.report, model.rules, trained.scope
    budget, newest_ms = report["target_alert_rate"], report["last_ms"]
    period = window = scope.period
    if newest_ms is not None:
        recent_ms = options.gate.recent.total_seconds() * 1000
        by_minute = source.run(MinuteCountJob(scope))
        if recent := find_recent(by_minute, recent_ms, _MIN_EXPECTED_ALERTS / budget, now_ms()):
            period, newest_ms = window.within(recent.period), min(newest_ms, recent.newest_ms)
    documents = [trained.document, *filter(None, [live])]
    # Each document has its own conditions and topics.
    counts = source.run(_ReplayJob(documents, replace(scope, where=(), topics=None, period=period)))
    candidate, *others = (ReplayCounts(*each) for each in counts.tolist())
    f1 = report["fidelity"] and report["fidelity"]["f1"]
    # Short rules are not meant to copy their teacher, and on wide data they cannot.
    if options.learns_short_rules and "min_fidelity" not in options.gate.model_fields_set:
        f1 = None
    unspent = report["lost_to_ties"]
    if options.learns_short_rules:  # They also leave what no short rule describes.
        unspent = max(unspent, 1 - sum(rule_shares(trained.document).values()) / budget)
    evidence = Evidence(budget, f1, newest_ms, candidate, None, unspent)
    if live is None:
        return evidence
    live_f1 = None
    if f1 is not None and f1 < options.gate.min_fidelity and is_learned(live):
        fidelity = measure_agreement(source, trained.teacher, live, period, budget).fidelity
        live_f1 = fidelity["f1"] if fidelity else None
    return replace(
        evidence,
        # Rules whose scope no event is in any more are silent, not unmeasured.
        live=others[0] if others[0].events else ReplayCounts(0, candidate.events),
        live_f1=live_f1,
        live_since_ms=model.entries[RULES].written_ms,
    )


class _ReplayJob:
    """Counts, for each document, the events that it flags and the events in its scope."""

    def __init__(self, documents: Sequence[Document], scope: Scope) -> None:
        self._scorers, self._scope = [BatchScorer(document) for document in documents], scope
        projections = (scope.projection, *(each.projection for each in self._scorers))
        self.projection = reduce(or_, projections).with_period(scope.period)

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
