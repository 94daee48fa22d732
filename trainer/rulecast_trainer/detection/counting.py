"""Adding a period's sorted events up into whole steps."""

from collections.abc import Callable, Iterator

from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.sorted_events import SortedBatch, SortedEvents
from rulecast_stream.windows.activity import NO_ACTIVITY, Activity
from rulecast_stream.windows.activity_counter import ActivityCounter


def count_steps(
    events: SortedEvents,
    period: Period,
    counter: ActivityCounter,
    on_batch: Callable[[SortedBatch], None],
) -> Iterator[tuple[Activity, int]]:
    """Yields the totals of a few whole steps at a time, with the time up to which they reach.

    `on_batch` sees every batch first. An example's offset is a position.
    """
    step_ms, held, held_ms = counter.layout.step_ms, NO_ACTIVITY, period.since_ms
    for chunk in events.read(period):
        for part in chunk:
            on_batch(part)
            columns = part.batch.read(counter.fields)
            counter.add(columns, part.times_ms, offsets=part.positions)
        latest_ms = max(int(part.times_ms[-1]) for part in chunk)
        if (open_ms := latest_ms - latest_ms % step_ms) > held_ms:
            totals = Activity.concatenate([held, counter.drain()])
            is_open = totals.starts_ms >= open_ms
            held, held_ms = totals.take(is_open).trimmed(), open_ms
            yield totals.take(~is_open), open_ms
    yield Activity.concatenate([held, counter.drain()]), period.until_ms
