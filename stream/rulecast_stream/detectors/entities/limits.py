"""From what is usual to a limit, and from limits to rules."""

import math
from collections.abc import Mapping

from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.measures import WINDOWS, Measure
from rulecast_stream.rules.document import Document, parse_document

LIMIT_PREFIX = "limit-"  # With a field after it, the id of a rule that was not written by hand.
OWN_FACTOR = 2.5  # A busy entity may reach this many times its own usual most.
ORDINARY_FAILURES = 0.1  # Up to this share of its events, failures come with volume.

_MINUTES = [seconds / 60 for seconds in WINDOWS.values()]


def limit_of(measure: Measure, window: int, usual: float, caution: float) -> float:
    """`caution` is 1 with two days of history, and falls as it grows.

    A sum that is always 0 has no limit.
    """
    factor, growth = (3 * caution, 0.45) if measure.is_volume else (2 * max(caution, 1), 0.2)
    floor = measure.floor * _MINUTES[window] ** growth * math.sqrt(max(caution, 1))
    return _rounded(max(factor * usual, floor)) or math.inf


def limits_document(kind: EntityKind, usual: Mapping[str, float], caution: float) -> Document:
    """A rule for each field in `usual`, unless a longer window's limit makes it needless."""
    rules: list[dict[str, object]] = []
    for measure in kind.limited:
        lowest, own = math.inf, list[dict[str, object]]()
        for window in reversed(range(len(WINDOWS))):
            field = kind.fields[kind.column(measure, window)]
            if (
                field in usual
                and (limit := limit_of(measure, window, usual[field], caution)) < lowest
            ):
                condition = {"field": field, "operator": ">", "value": limit}
                own.append({"id": (LIMIT_PREFIX + field)[:200], "and": [condition]})
                lowest = limit
        rules += reversed(own)
    return parse_document({"model": kind.model, "or": rules})


def _rounded(limit: float) -> float:
    """To two digits, so that a retrain seldom changes a rule."""
    rounded = float(f"{limit:.2g}")
    return round(rounded) if rounded >= 1 else rounded
