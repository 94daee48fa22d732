"""The events that incidents cover: over time, and against true labels."""

from collections.abc import Iterable, Sequence
from copy import deepcopy

import numpy as np
import orjson

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.datasets.sorted_events import SortedEvents, SortedSpan
from rulecast_stream.incidents.exclusions import NO_END, Exclusion, Exclusions
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_trainer.evaluation.backtest.labels import Labels
from rulecast_trainer.evaluation.backtest.timeline import Timeline


def check_labels(events: SortedEvents, labels: Labels, secrets: Secrets) -> None:
    """Raises at once what `measure_coverage` would raise about the labels after the walk."""
    trial = deepcopy(labels)
    for chunk in events.read():
        for batch, _, _ in chunk:
            every = np.ones(len(batch), np.bool_)
            trial.count(batch.read([labels.field]), every, np.empty(0, np.int64), secrets)
    trial.accuracy()


def measure_coverage(
    events: SortedEvents,
    walks: Iterable[tuple[SortedSpan, Sequence[IncidentRecord]]],
    labels: Labels | None,
    secrets: Secrets,
) -> Timeline:
    """Its alerts are the events that a signature selects within its incident's period.

    An `info` incident covers nothing. `labels` counts them too.
    """
    timeline = Timeline()
    for span, incidents in walks:
        raised = (_as_selection(each) for each in incidents if each.severity != "info")
        scope = Scope(exclusions=Exclusions(tuple(sorted(raised)), secrets))
        for chunk in events.read(Period(span.first_ms, span.last_ms + 1)):
            for batch, times_ms, _ in chunk:
                every = np.ones(len(batch), np.bool_)
                covered = np.flatnonzero(scope.incident_rows(batch, every).rows)
                timeline.add(times_ms, covered)
                if labels:
                    labels.count(batch.read([labels.field]), every, covered, secrets)
    return timeline


def _as_selection(incident: IncidentRecord) -> Exclusion:
    """With none of the margin that training adds."""
    until_ms = NO_END if incident.ended_ms is None else incident.ended_ms
    return Exclusion(incident.started_ms, until_ms, incident.id, orjson.dumps(incident.signature))
