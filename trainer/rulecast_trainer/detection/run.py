"""`run_detection`: the incidents that the live system would have raised on stored events."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from rulecast_stream.config.entities import EntitySettings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.core.text import pluralize, shorten
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.datasets.sorted_events import EventSpan, SortedEvents
from rulecast_stream.datasets.source import Source
from rulecast_stream.detectors.entities.kinds import kinds_of
from rulecast_stream.detectors.learned import Learned, with_own_rules
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.detection.coverage import check_labels, measure_coverage
from rulecast_trainer.detection.hash_key import use_lasting_hash_key
from rulecast_trainer.detection.reading import absent_fields, sort_events
from rulecast_trainer.detection.retraining import FixedLearning, ScheduledLearning
from rulecast_trainer.detection.series import WalkedSeries
from rulecast_trainer.detection.spans import split_spans
from rulecast_trainer.detection.walk import SpanWalk
from rulecast_trainer.evaluation.backtest.formatting import format_time
from rulecast_trainer.evaluation.backtest.labels import Accuracy, Labels
from rulecast_trainer.evaluation.backtest.timeline import Timeline


@dataclass(frozen=True)
class DetectionRun:
    data: str
    time_field: str | None  # None for an archive, which has times of its own.
    incidents: list[IncidentRecord]  # The last state of each, in the order that they opened.
    learned: Learned  # At the end.
    layout: Layout
    has_entities: bool  # Whether any client, account or declared entity was judged.
    series: dict[str, bool]  # Whether each had bands at the end.
    spans: list[EventSpan]  # Each was walked from a cold start.
    strays: list[EventSpan]  # These were left out, as were the events without a time.
    without_time: int
    absent: dict[str, str]  # A sentence on each field that a rule or a setting names in vain.
    timeline: Timeline  # Its alerts are the events that incidents cover.
    accuracy: Accuracy | None


def run_detection(
    source: Source,
    settings: Settings,
    *,
    rules: Sequence[Document] = (),
    fixed: Learned | None = None,
    labels: Labels | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> DetectionRun:
    """`rules` are the operator's own. With `fixed` documents nothing is trained.

    Raises `InvalidData`, `InvalidDocument` or `InvalidSettings`.
    """
    use_lasting_hash_key(settings)
    label, secrets = labels.field if labels else None, settings.secrets
    named = list(_named_fields(settings, with_own_rules(fixed or Learned(), rules)))
    if label and label in named:
        raise InvalidSettings(f"the label {shorten(label)} cannot also be used to detect")
    with closing(sort_events(source, secrets, label, on_progress)) as events:
        settings = settings.model_copy(update={"time_field": events.time_field})
        absent = absent_fields(events, [*named, *filter(None, [label])])
        for field in (label, *(each.field for each in settings.entities.values())):
            if field in absent:
                raise InvalidData(absent[field])
        if labels:
            check_labels(events, labels, secrets)
        spans, strays = split_spans(events.days)
        found: list[list[IncidentRecord]] = []
        for index, span in enumerate(spans):
            walk = _prepare_walk(events, span, settings, rules, fixed)
            walk.run(partial(_show_progress, on_progress, spans, index, found, walk))
            found.append([_located(each, events) for each in walk.incidents.values()])
        on_progress("Counting the incidents' events")
        timeline = measure_coverage(events, zip(spans, found, strict=True), labels, secrets)
    return DetectionRun(
        source.name,
        events.time_field,
        [incident for incidents in found for incident in incidents],
        walk.learned,
        layout := walk.learned.layout(settings),
        any(kind.dimension in layout.field_of for kind in kinds_of(settings, layout)),
        {each.name: bool(each.bands) for each in walk.series},
        spans,
        strays,
        events.without_time,
        absent,
        timeline,
        labels.accuracy() if labels else None,
    )


def with_entities(settings: Settings, fields: Sequence[str]) -> Settings:
    """Declares an entity for each field, under the field's name as far as a name can hold it."""
    entities = dict(settings.entities)
    for field in fields:
        if all(each.field != field for each in entities.values()):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", field)[:50]
            while name in entities:
                name += "_"
            entities[name] = EntitySettings.checked({"field": field})
    return settings.model_copy(update={"entities": entities})


def _named_fields(settings: Settings, learned: Learned) -> Iterator[str]:
    layout = learned.layout(settings)
    yield from (*layout.field_of.values(), *layout.sum_fields)
    yield from (field for series in settings.series.values() for field in series.fields)
    yield from (field for document in learned.rules for field in document.fields)


def _prepare_walk(
    events: SortedEvents,
    span: EventSpan,
    settings: Settings,
    rules: Sequence[Document],
    fixed: Learned | None,
) -> SpanWalk:
    if fixed is not None:
        return SpanWalk(events, span, settings, FixedLearning(fixed), rules, ())
    learning = ScheduledLearning(events, span, settings)
    series = [
        WalkedSeries(name, each, span.first_ms, settings.secrets)
        for name, each in settings.series.items()
    ]
    return SpanWalk(events, span, settings, learning, rules, series)


def _show_progress(
    show: Callable[[str], None],
    spans: Sequence[EventSpan],
    index: int,
    earlier: Sequence[Sequence[IncidentRecord]],
    walk: SpanWalk,
    time_ms: int,
    judged: int,
) -> None:
    counts = [span.events for span in spans]
    share = (sum(counts[:index]) + judged) / sum(counts)
    incidents = pluralize(sum(map(len, earlier)) + len(walk.incidents), "incident")
    show(f"Detecting: {share:.0%}, at {format_time(time_ms, MINUTE_MS)}, {incidents}")


def _located(incident: IncidentRecord, events: SortedEvents) -> IncidentRecord:
    examples = tuple(events.locate(each["offset"]) for each in incident.examples)
    return incident.model_copy(update={"examples": examples})
