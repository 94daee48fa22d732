"""Guessing the field that puts events on a backtest's timeline. It changes no verdict."""

import re

import numpy as np

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.times import NO_TIME
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.times import TimeReader

_TIME_NAME = re.compile(
    r"[@_]?(event|request|log|created)?[_. ]?"
    r"(time|timestamp|ts|date_?time|date|at)([_ ]?(ms|utc|local|iso8601))?",
    re.IGNORECASE,
)


def guess_time_field(head: EventBatch, secrets: Secrets) -> tuple[str | None, TimeReader]:
    """A field with a usual name that mostly holds times, and a reader with its day/month order."""
    names = () if head.is_archive else head.fields
    candidates = [field for field in names if _TIME_NAME.fullmatch(field) and field not in secrets]
    # Names that end in "date" come last, because such a field may have no time of day.
    for field in sorted(candidates, key=lambda field: field.lower().endswith("date")):
        if np.mean(head.read_times(field, reader := TimeReader()) != NO_TIME) > 0.5:
            return field, reader.for_next_part()
    return None, TimeReader()
