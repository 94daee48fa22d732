"""Finding the events' times, and sorting the events by them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import format_names, shorten, suggestion
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.sorted_events import SortedEvents
from rulecast_stream.datasets.source import Source
from rulecast_stream.datasets.times import TimeReader
from rulecast_trainer.evaluation.time_field import find_time_field

_SEARCHED_ROWS = 5000
_NAME_IT = "name the field that holds it with --time-field"


def sort_events(
    source: Source, secrets: Secrets, label: str | None, on_progress: Callable[[str], None]
) -> SortedEvents:
    """The caller closes the result. Raises `InvalidData` if no event has a time."""
    events = _sort(source, secrets, label, TimeReader(), on_progress)
    times = source.times
    if times.missed_before_order and not source.is_stream:
        events.close()
        events = _sort(source, secrets, label, times.for_next_part(), on_progress)
    if events.days:
        return events
    events.close()
    if not events.without_time:
        raise InvalidData(f"{source.name} has no events")
    if problem := source.times.problem:
        raise InvalidData(f"{source.name}: {problem}")
    field, head = events.time_field or "", source.head()
    hint = suggestion(field, head.fields if head else ())
    raise InvalidData(f"no event has the time field {shorten(field)}{hint}")


def _sort(
    source: Source,
    secrets: Secrets,
    label: str | None,
    times: TimeReader,
    on_progress: Callable[[str], None],
) -> SortedEvents:
    with ExitStack() as cleanup:
        events, count = SortedEvents(hidden_field=label), 0
        cleanup.callback(events.close)
        batches: Iterable[EventBatch] = source.whole_batches(times)
        events.time_field = source.time_field
        if source.time_field is None:
            events.time_field, batches = _find_time_field(source, iter(batches), secrets)
        for batch in batches:
            times_ms = batch.times_ms
            if times_ms is None:
                times_ms = batch.read_times(events.time_field or "", source.times)
            events.add(batch, times_ms)
            on_progress(f"Reading: {(count := count + len(batch)):,} events")
        events.finish()
        cleanup.pop_all()
    return events


def _find_time_field(
    source: Source, batches: Iterator[EventBatch], secrets: Secrets
) -> tuple[str | None, Iterable[EventBatch]]:
    """The field, and all the batches, since a pipe is read only once. An archive needs none."""
    held: list[EventBatch] = []
    fields: dict[str, None] = {}
    for batch in batches:
        held.append(batch)
        if batch.is_archive:
            return None, chain(held, batches)
        head = replace(batch, projected_fields=None).head()
        quotable = [each for each in head.fields if each not in secrets and secrets.can_quote(each)]
        if found := find_time_field(head.read(quotable)):
            return found.field, chain(held, batches)
        fields |= dict.fromkeys(quotable)
        if sum(map(len, held)) >= _SEARCHED_ROWS:
            break
    if held:
        raise InvalidData(
            f"{source.name}: incidents need each event's time, and none was found among "
            f"{format_names(list(fields), 10)}; {_NAME_IT}"
        )
    return None, ()
