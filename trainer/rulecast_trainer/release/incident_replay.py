"""Replaying incidents' events through a candidate and the live rules, for the release gate."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import reduce
from operator import or_

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.time import DAY_MS, now_ms
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.incidents.exclusions import Exclusion
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.file_scoring import BatchScorer
from rulecast_trainer.release.gate import IncidentReplay, ReplayCounts
from rulecast_trainer.release.known_incidents import KnownIncident

_REPLAYED_MS = DAY_MS  # Of each incident, from its start.
_MAX_PAST_WINDOW = 20  # Each of these takes a scan of its own, at every retrain.


def replay_incidents(
    source: JobSource,
    open_period: Callable[[Period], JobSource],
    scope: Scope,
    incidents: Iterable[KnownIncident],
    documents: Sequence[Document],
    hold: timedelta,
) -> list[IncidentReplay]:
    """Those that the gate guards now, in their order. `documents` are the candidate and the live.

    `scope` is the training's, and `source` has its period. `open_period` gives any older events.
    """
    guarded = {
        _first_part(each.exclusion): each
        for each in incidents
        if each.is_left_out and each.record.signature and _is_held(each, hold)
    }
    inside = [each for each in guarded if each.since_ms >= scope.period.since_ms]
    older = [each for each in guarded if each.since_ms < scope.period.since_ms]
    replays = []
    for group in filter(None, [*([each] for each in older[-_MAX_PAST_WINDOW:]), inside]):
        period = reduce(Period.hull, (Period(each.since_ms, each.until_ms) for each in group))
        exclusions = replace(scope.exclusions, items=tuple(group))
        job = _IncidentReplayJob(documents, replace(scope, period=period, exclusions=exclusions))
        counts = (source if group is inside else open_period(period)).run(job)
        for exclusion, (events, candidate, live) in zip(group, counts.tolist(), strict=True):
            flagged = ReplayCounts(candidate, events), ReplayCounts(live, events)
            ends_ms = guarded[exclusion].hold_ends_ms(hold)
            replays.append(IncidentReplay(exclusion.id, *flagged, ends_ms))
    return replays


def _is_held(incident: KnownIncident, hold: timedelta) -> bool:
    ends_ms = incident.hold_ends_ms(hold)
    return bool(hold) and (ends_ms is None or ends_ms > now_ms())


def _first_part(exclusion: Exclusion) -> Exclusion:
    return replace(exclusion, until_ms=min(exclusion.until_ms, exclusion.since_ms + _REPLAYED_MS))


class _IncidentReplayJob:
    """Counts, for each of the scope's exclusions, its events and those that each document flags."""

    def __init__(self, documents: Sequence[Document], scope: Scope) -> None:
        self._scorers = [BatchScorer(document) for document in documents]
        # A period that the settings list as an incident is replayed all the same.
        self._scope = replace(scope, incidents=())
        self._places = {each.id: place for place, each in enumerate(scope.exclusions)}
        projections = (scope.projection, *(each.projection for each in self._scorers))
        self.projection = reduce(or_, projections).with_period(scope.period)

    def start(self) -> Indexes:
        return np.zeros((len(self._places), 1 + len(self._scorers)), np.int64)

    def add(self, counts: Indexes, batch: EventBatch) -> Indexes:
        found = self._scope.incident_rows(batch, self._scope.rows_before_exclusions(batch))
        if len(rows := np.flatnonzero(found.rows)):
            taken, flags = batch.take(rows), [np.ones(len(rows), np.bool_)]
            for scorer in self._scorers:
                flags.append(np.concatenate([x.verdicts.flagged for x in scorer.score(taken)]))
            for name, selected in zip(found.ids, found.selected[:, rows], strict=True):
                counts[self._places[name]] += np.count_nonzero(selected & flags, axis=1)
        return counts

    def merge(self, earlier: Indexes, later: Indexes) -> Indexes:
        return earlier + later
