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
    """What an alert needs to know about the window that was just checked."""

    settings: SeriesSettings
    bands: BandDocument
    window: Window
    band: Band
    k: float
    missed: float  # Events expected since the last one came.


def open_alert(incident: Incident, context: WindowContext) -> dict[str, Any]:
    settings, _, window, band, _, missed = context
    if incident.side == "silent" or window.value is None:
        reason = f"no events at all, where about {_format_number(missed)} were expected"
    else:
        is_above = incident.side == "above"
        bound = band.upper if is_above else band.lower
        windows = band.upper_windows if is_above else band.lower_windows
        digits = _digits_to_distinguish(window.value, bound)
        actual, limit, expected = (
            _format_value(each, settings, digits) for each in (window.value, bound, band.expected)
        )
        measure = settings.field if window.events is None else _describe_measure(settings)
        reason = f"{measure} is {actual}, {incident.side} {limit} (expected {expected})"
        if windows > 1:
            reason += f", and has been {'high' if is_above else 'low'} for several windows"
    return _anomaly(incident.id, "open", reason, incident, context)


def resolved_alert(
    incident: Incident, context: WindowContext, *, is_replaced: bool = False
) -> dict[str, Any]:
    state = "silent" if incident.side == "silent" else f"{incident.side} its band"
    duration = format_duration(incident.ended_ms - incident.started_ms)
    reason = f"normal after being {state} for {duration}"
    if is_replaced:
        reason = f"no longer {state}; another incident follows"
    notice = _anomaly(band_digest(incident.id, "resolved"), "resolved", reason, incident, context)
    notice["incident"]["ended"] = to_iso(incident.ended_ms)
    return notice


def format_duration(duration_ms: int) -> str:
    for unit, unit_ms in _UNITS:
        if duration_ms >= 2 * unit_ms or duration_ms == unit_ms:
            return f"{round(duration_ms / unit_ms, 1):g} {unit}"
    return f"{duration_ms} ms"


def _anomaly(
    anomaly_id: str, status: str, reason: str, incident: Incident, context: WindowContext
) -> dict[str, Any]:
    settings, bands, window, band, k, _ = context
    subject = bands.series if bands.key is None else f"{bands.series} ({settings.key} {bands.key})"
    return {
        "id": anomaly_id,
        "kind": "band",
        "status": status,
        "model": bands.series,
        "version": bands.version,
        "group": bands.name,
        "time": to_iso(window.start_ms),
        "detected_at": to_iso(now_ms()),
        "source": {"series": bands.series, "key": bands.key, "interval_ms": settings.interval_ms},
        "reason": one_line(f"{subject}: {reason}"),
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


def _describe_measure(settings: SeriesSettings) -> str:
    interval = format_duration(settings.interval_ms)
    return {
        "count": f"the count of events in {interval}",
        "share": "the share of matching events",
        "sum": f"the sum of {settings.field} in {interval}",
        "mean": f"the mean of {settings.field}",
    }[settings.measure]


def _digits_to_distinguish(value: float, bound: float) -> int:
    """Three significant digits, or as many as make the value differ from its bound."""
    return next((n for n in range(3, 17) if f"{value:.{n}g}" != f"{bound:.{n}g}"), 17)


def _format_value(value: float, settings: SeriesSettings, digits: int) -> str:
    if settings.measure == "share":
        return f"{_format_number(100 * value, digits)}%"
    return _format_number(value, digits)


def _format_number(value: float, digits: int = 3) -> str:
    if 1 <= abs(value) < 1e15:
        decimals = max(digits - 1 - int(math.log10(abs(value))), 0)
        return f"{round(value, decimals):,}".removesuffix(".0")
    return f"{value:.{digits}g}"
