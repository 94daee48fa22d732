"""A declared series' alert as a finding, which says where the change lies."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import numpy as np
import orjson
from pydantic import BaseModel

from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import to_ms
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.incidents.conditions import written
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.selection import Tests
from rulecast_stream.rules.document import Condition, parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import ABSENT, BUCKET_EDGES, Layout
from rulecast_stream.windows.slices import SliceTest, equal_to, select_slice

_PLACES = dim.ROUTE, dim.TARGET, dim.STATUS, dim.OUTCOME, dim.COUNTRY, dim.AGENT
_CLIENTS = dim.ADDRESS, dim.NETWORK, dim.ACCOUNT
_MIN_EXPLAINED = 0.7  # Of the change.
_MIN_NARROWING = 0.6  # A place may hold at most this share of the usual events around it.
_MAX_PLACES = 2


class SeriesAlert(BaseModel):
    incident_id: str
    is_open: bool
    finding: Finding
    window_start_ms: int
    extra_events: float | None  # Over the expected, in the window. None for a sum or a mean.
    is_volume: bool  # Whether the series counts all events.


def finding_of_alert(alert: Mapping[str, Any], settings: SeriesSettings) -> SeriesAlert:
    """`alert` is a `band` anomaly, open or resolved."""
    series, key, side = alert["source"]["series"], alert["source"]["key"], alert["incident"]["side"]
    band = alert.get("band") or {}
    actual, expected = band.get("actual") or 0.0, band.get("expected") or 0.0
    conditions = settings.where + (settings.matching if side == "above" else ())
    if key is not None and settings.key:
        conditions += (Condition(field=settings.key, operator="in", value=[key]),)
    scale = {"count": 1, "share": band.get("events") or 0}.get(settings.measure)
    subject = series if key is None else f"{series} ({settings.key} {key})"
    finding = Finding(
        kind="band",
        check=f"series/{series}" if key is None else f"series/{series}/{key}",
        severity="page",
        title=one_line(f"{subject} is {'silent' if side == 'silent' else f'{side} its band'}"),
        reason=alert["reason"],
        window_ms=settings.interval_ms,
        actual=actual,
        usual=expected,
        conditions=conditions,
        is_drop=side != "above",
    )
    return SeriesAlert(
        incident_id=alert["incident"]["id"],
        is_open=alert["status"] == "open",
        finding=finding,
        window_start_ms=to_ms(datetime.fromisoformat(alert["time"])),
        extra_events=None if scale is None else (actual - expected) * scale,
        is_volume=settings.measure == "count" and not conditions,
    )


def locate_alert(alert: SeriesAlert, recent: RecentActivity, layout: Layout) -> Finding:
    """The alert's finding, narrowed to the few values that hold most of the change, if any do."""
    finding, whole = alert.finding, recent.whole
    earlier_ms = alert.window_start_ms - recent.start_ms
    if not alert.extra_events or earlier_ms < finding.window_ms:
        return finding
    scope = tuple(_as_tests(finding.conditions, recent, layout))
    since_ms = whole.starts_ms - alert.window_start_ms
    usual = whole.events * (since_ms < 0) * (finding.window_ms / earlier_ms)
    extra = whole.events * ((since_ms >= 0) & (since_ms < finding.window_ms)) - usual
    explained = extra / alert.extra_events
    places: Tests = ()
    while len(places) < _MAX_PLACES:
        rows = select_slice(scope + places, whole)
        options = []
        for rank, dimension in enumerate(_PLACES + _CLIENTS):
            codes, inverse = np.unique(whole[dimension][rows], return_inverse=True)
            shares, usuals = (
                np.bincount(inverse, each[rows]).round(6) for each in (explained, usual)
            )
            is_place = (shares >= _MIN_EXPLAINED) & (usuals < _MIN_NARROWING * usuals.sum())
            options += [
                (usuals[at], rank, equal_to(dimension, codes[at]))
                for at in np.flatnonzero(is_place & (codes != ABSENT))
            ]
        if not options:
            break
        places += (min(options)[2],)
    if not places:
        # More of everything is a crowd. The other detectors say if it is not.
        is_crowd = alert.is_volume and not finding.is_drop
        return finding.model_copy(update={"severity": "info"}) if is_crowd else finding
    share = min(float(explained[select_slice(scope + places, whole)].sum()), 1)
    names = (f"{name} {_value(name, code, recent)}" for name, _, (code,) in places)
    reason = f"{finding.reason}; {share:.0%} of the change is in {' with '.join(names)}"
    return finding.model_copy(update={"tests": places + scope, "reason": one_line(reason)})


def _as_tests(
    conditions: tuple[Condition, ...], recent: RecentActivity, layout: Layout
) -> Iterator[SliceTest]:
    """The conditions on fields that activity keeps, each as the recent values that meet it."""
    for condition in conditions:
        for dimension in (*_PLACES, dim.LATENCY, dim.SIZE):
            if layout.field_of.get(dimension) == condition.field:
                rows = recent.with_texts(recent.whole.merged([dimension]))
                codes = np.unique(rows[dimension][rows[dimension] != ABSENT])
                values = (rows.texts.get(code) or _value(dimension, code, recent) for code in codes)
                events = [orjson.dumps({condition.field: value}) for value in values]
                rule = {"and": written([condition])}
                evaluator = Evaluator(parse_document({"format": 2, "or": [rule]}))
                meets = evaluator.evaluate(Scanner(evaluator.fields).scan(events).columns).flagged
                if meets.any():
                    yield SliceTest(dimension, "in", tuple(codes[meets].tolist()))


def _value(dimension: str, code: int, recent: RecentActivity) -> object:
    if dimension in (dim.LATENCY, dim.SIZE):
        return float(BUCKET_EDGES[code])
    return int(code) if dimension == dim.STATUS else recent.text_of(code)
