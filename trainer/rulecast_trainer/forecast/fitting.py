"""Fitting the band document of one series, or one key of it, to its history."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.config.series import MIN_WINDOWS, SeriesSettings
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import DAY_MS, LATEST_MS, to_datetime, to_iso
from rulecast_stream.detectors.bands.alerts import format_duration
from rulecast_stream.detectors.bands.document import BandDocument, band_digest
from rulecast_stream.detectors.bands.noise import with_sampling_noise
from rulecast_trainer.forecast.calendar import Calendar, Times
from rulecast_trainer.forecast.deviation import Residuals, fit_deviation
from rulecast_trainer.forecast.history import History
from rulecast_trainer.forecast.model import (
    FOREST_DAYS,
    Forecast,
    can_fit_forest,
    flat_forecast,
    forest_forecast,
)
from rulecast_trainer.forecast.traffic import expected_traffic, fit_lull

_MAX_POINTS = 4000  # Finer windows share points, which keeps a document near 100 kB at most.
_SHORTEST_COVER_MS = 600_000
_LEADING_SHARE = 0.002
_RARE_EVENTS = 3


class TooLittleHistory(RulecastError):
    """There are too few windows yet; training is tried again later."""

    def __init__(self, name: str, windows: int, has_incidents: bool = False) -> None:
        outside = " outside incidents" * has_incidents
        super().__init__(
            f"series {name} has {pluralize(windows, 'whole window')} with a value{outside}, "
            f"and bands need {MIN_WINDOWS}"
        )
        self.windows = windows


def fit_bands(
    name: str, key: str | None, settings: SeriesSettings, history: History, until_ms: int
) -> BandDocument:
    """Forecast from `until_ms` on, from the windows before it. Raises `TooLittleHistory`."""
    remembered = _trim_start(history.between(until_ms - settings.memory_ms, until_ms))
    recent = remembered.between(until_ms - settings.history_ms, until_ms)
    has_value = np.isfinite(recent.values)
    if len(known := recent[has_value]) < MIN_WINDOWS:
        raise TooLittleHistory(name, len(known))
    age_ms = until_ms - int(known.times_ms[0])
    is_forest = can_fit_forest(known.times_ms)
    calendar = Calendar(settings.time_zone, settings.holidays)
    start_ms, step_ms, future_ms = _forecast_times(settings, until_ms, age_ms, is_forest)
    if is_forest:
        forecast = forest_forecast(known.times_ms, known.values, future_ms, step_ms, calendar)
    else:
        forecast = flat_forecast(known.values)

    content: dict[str, Any] = {"start_ms": start_ms, "step_ms": step_ms}
    past_traffic = None
    if recent.events is not None:
        all_ms, cycle = np.r_[recent.times_ms, future_ms], calendar if is_forest else None
        traffic = expected_traffic(
            recent.times_ms, recent.events, all_ms, settings.interval_ms, cycle
        )
        past_traffic = traffic[: len(recent)][has_value]
        content["traffic"] = _round_to_3_digits(traffic[len(recent) :])
        content["lull"] = fit_lull(recent.events, traffic[: len(recent)])
        if settings.measure == "count":
            forecast = _use_rate_if_rare(forecast, past_traffic, traffic[len(recent) :])

    def with_noise(deviation: Floats) -> Floats:
        if past_traffic is None or known.sample_sizes is None:
            return deviation
        sizes = known.sample_sizes.astype(np.float64)
        return with_sampling_noise(settings.measure, deviation, forecast.past, sizes, past_traffic)

    errors = known.values - forecast.past
    clock_ms = calendar.to_local(known.times_ms)[1]
    deviation, content["spans"] = fit_deviation(
        Residuals(errors, clock_ms, _min_deviation(forecast, errors), with_noise),
        remembered.values[np.isfinite(remembered.values)],
        calendar.to_local(future_ms)[1] if is_forest else None,
    )
    deviation *= max(forecast.growth, 1)  # Errors grow with the level.
    content["deviation"] = _round_to_3_digits(deviation)
    content["expected"] = _round_to_deviation(_clip(forecast.future, settings), deviation)
    digest = band_digest(settings.definition, content["expected"], content["deviation"])
    return BandDocument(
        series=name,
        key=key,
        definition=settings.definition,
        version=f"{to_datetime(until_ms):%Y%m%dT%H%M%SZ}-{digest[:6]}",
        retrain_at_ms=min(until_ms + _retrain_delay_ms(settings, age_ms), LATEST_MS),
        about=_about(known, age_ms, is_forest),
        **content,
    )


def _trim_start(history: History) -> History:
    """Skip the first 0.2% of events, whose times may be wrong, and the partial window after."""
    if history.events is None or not len(history):
        return history
    totals = history.events.cumsum()
    return history[int(np.searchsorted(totals, _LEADING_SHARE * totals[-1], side="right")) + 1 :]


def _forecast_times(
    settings: SeriesSettings, until_ms: int, age_ms: int, is_forest: bool
) -> tuple[int, int, Times]:
    """The document's start and step, and the middle of each step."""
    interval_ms, ahead_ms = settings.interval_ms, settings.horizon_ms
    # The bands also cover the recent past, for a watcher that lags when they arrive.
    behind = min(settings.retrain_ms, age_ms) // interval_ms
    start_ms = max(until_ms - behind * interval_ms - interval_ms // 2, 0)
    if not is_forest:  # A short history gets a short horizon.
        step_ms = until_ms - start_ms + min(ahead_ms, max(4 * age_ms, _SHORTEST_COVER_MS))
        return start_ms, step_ms, np.array([until_ms])
    step_ms = interval_ms * math.ceil((behind + ahead_ms / interval_ms) / _MAX_POINTS)
    return start_ms, step_ms, np.arange(start_ms, until_ms + ahead_ms, step_ms) + step_ms // 2


def _use_rate_if_rare(forecast: Forecast, past_rates: Floats, future_rates: Floats) -> Forecast:
    """Where events are rare the median count is 0, so forecast the mean rate there."""
    past = np.where(past_rates < _RARE_EVENTS, past_rates, forecast.past)
    future = np.where(future_rates < _RARE_EVENTS, future_rates, forecast.future)
    return replace(forecast, past=past, future=future)


def _retrain_delay_ms(settings: SeriesSettings, age_ms: int) -> int:
    """Sooner while the history is short, and as soon as it is long enough for a forest."""
    to_forest_ms = FOREST_DAYS * DAY_MS + settings.interval_ms - age_ms
    return min(settings.retrain_ms, age_ms // 4, to_forest_ms if to_forest_ms > 0 else LATEST_MS)


def _min_deviation(forecast: Forecast, errors: Floats) -> float:
    """A floor that keeps floating-point error inside the band of a constant series."""
    return float(max(1e-9 * np.abs(forecast.past).max(), 1e-12 * np.abs(errors).max(), 1e-30))


def _clip(expected: Floats, settings: SeriesSettings) -> Floats:
    low, high = {"count": (0, np.inf), "share": (0, 1)}.get(settings.measure, (-1e120, 1e120))
    return expected.clip(low, high)


def _round_to_3_digits(points: Floats) -> list[float]:
    return [float(f"{point:.3g}") for point in points.tolist()]


def _round_to_deviation(expected: Floats, deviation: Floats) -> list[float]:
    decimals = 2 - math.floor(math.log10(deviation.min()))
    return [round(point, decimals) for point in expected.tolist()]


def _about(history: History, age_ms: int, is_forest: bool) -> dict[str, Any]:
    about = {
        "method": "forest" if is_forest else "flat",
        "windows": len(history),
        "from": to_iso(int(history.times_ms[0])),
        "to": to_iso(int(history.times_ms[-1])),
    }
    if not is_forest:
        about["note"] = (
            f"{len(history):,} windows in {format_duration(age_ms)} are too few to show a daily "
            f"cycle, so the forecast is their median until there are {FOREST_DAYS} days"
        )
    return about
