"""Saying what a baseline cannot judge in full yet, and when it can."""

from collections.abc import Iterator

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.baseline import BaselineDocument
from rulecast_stream.detectors.entities.kinds import kinds_of
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.baselines.entity_learner import MIN_HOURS


def warming_up(baseline: BaselineDocument, settings: Settings, layout: Layout) -> Iterator[str]:
    kinds = [each.name for each in kinds_of(settings, layout) if each.dimension in layout.field_of]
    known = baseline.entities.kinds if baseline.entities else {}
    if waiting := [name for name in kinds if name not in known]:
        names = " and ".join(filter(None, [", ".join(waiting[:-1]), waiting[-1]]))
        hours = MIN_HOURS - (baseline.until_ms - baseline.since_ms) // HOUR_MS
        when = "more of them have been seen"
        if baseline.entities is None:
            when = f"{MIN_HOURS} hours have had events"
            when += f", in about {pluralize(hours, 'hour')}" * (hours > 0)
        yield f"each {names} is compared only with its peers until {when}"
    for wait in baseline.entities.warming_up() if baseline.entities else ():
        yield f"there are no {wait} until history is twice as long as that"
    if baseline.surges:
        yield from baseline.surges.warming_up()
    else:
        yield "surges are judged after 10 minutes and drops after 15, on more evidence at first"
