"""The times by which a backtest places its alerts. They change no verdict."""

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
    """Without a time field, one is told by its name. The reader knows how its dates run."""
    names = () if head.is_archive else head.fields
    named = [field for field in names if _TIME_NAME.fullmatch(field) and field not in secrets]
    # A bare date is a coarser clock than any other.
    for field in sorted(named, key=lambda field: field.lower().endswith("date")):
        if np.mean(head.read_times(field, reader := TimeReader()) != NO_TIME) > 0.5:
            return field, reader.blank()
    return None, TimeReader()
