"""Splitting the data at long gaps, and leaving out stray times."""

from collections.abc import Sequence

from rulecast_stream.core.time import DAY_MS
from rulecast_stream.datasets.sorted_events import SortedSpan

MAX_GAP_MS = 7 * DAY_MS  # After a longer one, nothing that was learned still holds.
_STRAY_SHARE = 0.01
_STRAY_TAIL_GAP_MS, _STRAY_TAIL_EVENTS = DAY_MS, 10


def split_spans(days: Sequence[SortedSpan]) -> tuple[list[SortedSpan], list[SortedSpan]]:
    """The spans to walk, each from a cold start, and those that only a wrong clock explains."""
    groups: list[list[SortedSpan]] = []
    for part in _joined(days, _STRAY_TAIL_GAP_MS):
        if not groups or part.first_ms - groups[-1][-1].last_ms > MAX_GAP_MS:
            groups.append([])
        groups[-1].append(part)
    most = max(sum(part.events for part in group) for group in groups)
    walked, strays = list[SortedSpan](), list[SortedSpan]()
    for group in groups:
        # A few events long after the rest would make the data's true end look like an outage.
        while len(group) > 1 and group[-1].events < min(_STRAY_TAIL_EVENTS, _STRAY_SHARE * most):
            strays.append(group.pop())
        (span,) = _joined(group, MAX_GAP_MS)
        (strays if span.events < _STRAY_SHARE * most else walked).append(span)
    return walked, sorted(strays)


def _joined(parts: Sequence[SortedSpan], max_gap_ms: int) -> list[SortedSpan]:
    spans = list(parts[:1])
    for part in parts[1:]:
        if part.first_ms - spans[-1].last_ms > max_gap_ms:
            spans.append(part)
        else:
            spans[-1] = spans[-1].joined(part)
    return spans
