"""`run_detection`: the incidents that the live system would have raised on stored events."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.datasets.sorted_events import SortedEvents, SortedSpan
from rulecast_stream.datasets.source import Source
from rulecast_stream.detectors.entities.kinds import kinds_of
from rulecast_stream.detectors.learned import Learned, with_own_rules
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.detection.coverage import check_labels, measure_coverage
from rulecast_trainer.detection.hash_key import use_lasting_hash_key
from rulecast_trainer.detection.named_fields import check_fields, missing_roles
from rulecast_trainer.detection.reading import sort_events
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
    spans: list[SortedSpan]  # Each was walked from a cold start.
    strays: list[SortedSpan]  # These were left out, as were the events without a time.
    without_time: int
    resolution_ms: int  # Every event's time is a multiple of it.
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
    with closing(sort_events(source, secrets, label, on_progress)) as events:
        settings = settings.model_copy(update={"time_field": events.time_field})
        absent = check_fields(events, settings, with_own_rules(fixed or Learned(), rules), label)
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
        events.resolution_ms,
        absent | dict(missing_roles(rules, settings, layout)),
        timeline,
        labels.accuracy() if labels else None,
    )


def _prepare_walk(
    events: SortedEvents,
    span: SortedSpan,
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
    spans: Sequence[SortedSpan],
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
