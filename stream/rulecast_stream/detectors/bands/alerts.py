"""The `band` anomaly that opens an incident, and the notice that ends it."""

import math
from typing import Any, NamedTuple

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import DAY_MS, HOUR_MS, now_ms, to_iso
from rulecast_stream.detectors.bands.document import BandDocument, band_digest
from rulecast_stream.detectors.bands.state import Band, Incident, Window

_UNITS = (("d", DAY_MS), ("h", HOUR_MS), ("min", 60_000), ("s", 1000))


class WindowContext(NamedTuple):
    """All that is known about the window that was just judged."""

    settings: SeriesSettings
    bands: BandDocument
    window: Window
    band: Band
    k: float
    missed: float


def open_alert(incident: Incident, finding: WindowContext) -> dict[str, Any]:
    settings, _, window, band, _, missed = finding
    if incident.side == "silent" or window.value is None:
        news = f"no events at all, where about {_number(missed)} were expected"
    else:
        is_above = incident.side == "above"
        bound, windows = (
            (band.upper, band.upper_windows) if is_above else (band.lower, band.lower_windows)
        )
        digits = _digits(window.value, bound)
        actual, limit, expected = (
            _amount(each, settings, digits) for each in (window.value, bound, band.expected)
        )
        what = settings.field if window.events is None else _what(settings)
        news = f"{what} is {actual}, {incident.side} {limit} (expected {expected})"
        if windows > 1:
            news += f", and has been {'high' if is_above else 'low'} for several windows"
    return _anomaly(incident.id, "open", news, incident, finding)


def resolved_alert(
    incident: Incident, finding: WindowContext, *, is_replaced: bool = False
) -> dict[str, Any]:
    was = "silent" if incident.side == "silent" else f"{incident.side} its band"
    news = f"{was} for {format_duration(incident.ended_ms - incident.started_ms)}"
    news = (
        f"no longer {was}; another incident follows"
        if is_replaced
        else f"normal after being {news}"
    )
    notice = _anomaly(band_digest(incident.id, "resolved"), "resolved", news, incident, finding)
    notice["incident"]["ended"] = to_iso(incident.ended_ms)
    return notice


def format_duration(duration_ms: int) -> str:
    for unit, unit_ms in _UNITS:
        if duration_ms >= 2 * unit_ms or duration_ms == unit_ms:
            return f"{round(duration_ms / unit_ms, 1):g} {unit}"
    return f"{duration_ms} ms"


def _anomaly(
    identity: str, status: str, news: str, incident: Incident, finding: WindowContext
) -> dict[str, Any]:
    settings, bands, window, band, k, _ = finding
    subject = bands.series if bands.key is None else f"{bands.series} ({settings.key} {bands.key})"
    return {
        "id": identity,
        "kind": "band",
        "status": status,
        "model": bands.series,
        "version": bands.version,
        "group": bands.name,
        "time": to_iso(window.start_ms),
        "detected_at": to_iso(now_ms()),
        "source": {"series": bands.series, "key": bands.key, "interval_ms": settings.interval_ms},
        "reason": one_line(f"{subject}: {news}"),
        "rules": [],
        "band": {
            "actual": window.value,
            "expected": band.expected,
            "lower": band.lower,
            "upper": band.upper,
            "events": window.events,
            "k": k,
        },
        "incident": {
            "id": incident.id,
            "side": incident.side,
            "started": to_iso(incident.started_ms),
        },
    }


def _what(settings: SeriesSettings) -> str:
    every = format_duration(settings.interval_ms)
    return {
        "count": f"the count of events in {every}",
        "share": "the share of matching events",
        "sum": f"the sum of {settings.field} in {every}",
        "mean": f"the mean of {settings.field}",
    }[settings.measure]


def _digits(value: float, bound: float) -> int:
    """Three, or as many as tell the value from its bound."""
    return next((n for n in range(3, 17) if f"{value:.{n}g}" != f"{bound:.{n}g}"), 17)


def _amount(value: float, settings: SeriesSettings, digits: int) -> str:
    if settings.measure == "share":
        return f"{_number(100 * value, digits)}%"
    return _number(value, digits)


def _number(value: float, digits: int = 3) -> str:
    if 1 <= abs(value) < 1e15:
        decimals = max(digits - 1 - int(math.log10(abs(value))), 0)
        return f"{round(value, decimals):,}".removesuffix(".0")
    return f"{value:.{digits}g}"
