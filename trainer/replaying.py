"""Replaying recent events through a candidate and the live rules, for the release gate."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

import numpy as np

from stream.clock import now_ms
from stream.rules.columns import Indexes
from stream.rules.document import Document
from trainer.data import Batch
from trainer.data.jobs import Steps, scanned
from trainer.data.needs import Period
from trainer.data.scope import Scope
from trainer.release.gate import Evidence, Hits
from trainer.scoring import Judge
from trainer.settings import ModelSettings
from trainer.training import Trained

# The gate replays enough events to expect this many alerts, and beyond that no more than a million.
_TELLING_ALERTS = 100
_AMPLE_EVENTS = 1_000_000


def gather_evidence(
    trained: Trained, live: Document | None, options: ModelSettings, window: Period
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
        _Replaying(documents, Scope(period=window, incidents=options.incidents))
    )
    candidate, *others = (Hits(*each) for each in counts.tolist())
    f1 = report["fidelity"] and report["fidelity"]["f1"]
    return Evidence(budget, f1, last_ms, candidate, others[0] if others else None)


class _Replaying:
    """For each document: the events that it flags, and those in its scope."""

    def __init__(self, documents: Sequence[Document], scope: Scope) -> None:
        self._judges, self._scope = [Judge(document) for document in documents], scope
        self.needs = reduce(or_, (judge.needs for judge in self._judges)).during(scope.period)

    def start(self) -> Indexes:
        return np.zeros((len(self._judges), 2), np.int64)

    def add(self, counts: Indexes, batch: Batch) -> Indexes:
        for own, judge in zip(counts, self._judges, strict=True):
            for piece, verdicts, _ in judge.judge(batch):
                counted = verdicts.in_scope & self._scope.rows(piece)
                own += np.count_nonzero(verdicts.flagged & counted), np.count_nonzero(counted)
        return counts

    def merge(self, earlier: Indexes, later: Indexes) -> Indexes:
        return earlier + later
