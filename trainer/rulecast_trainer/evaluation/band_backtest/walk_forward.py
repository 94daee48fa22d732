"""Walk-forward evaluation of a series, with production's fitting, retraining and detector."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.config.series import MIN_WINDOWS, SeriesSettings
from rulecast_stream.detectors.bands.detector import BandDetector
from rulecast_stream.detectors.bands.document import BandDocument, parse_bands
from rulecast_stream.detectors.bands.state import Window
from rulecast_trainer.forecast.fitting import TooLittleHistory, fit_bands
from rulecast_trainer.forecast.history import History


@dataclass
class WalkForwardResult:
    """By window. `bands` holds expected, lower and upper, or NaN where there was no band."""

    key: str | None
    history: History
    bands: Floats
    alerts: Mask  # Where an incident opens.
    anomalies: list[dict[str, Any]] = field(default_factory=list)
    flat_windows: int = 0  # Windows checked against a flat forecast.

    @property
    def judged(self) -> int:
        return int(np.isfinite(self.bands[:, 0]).sum())


def walk_forward(
    name: str,
    key: str | None,
    settings: SeriesSettings,
    history: History,
    on_training: Callable[[int], None] = lambda _: None,
) -> WalkForwardResult:
    """Check each window against bands fitted on earlier ones. Times must rise strictly."""
    result = WalkForwardResult(
        key, history, np.full((len(history), 3), np.nan), np.zeros(len(history), np.bool_)
    )
    detector, retry_row = BandDetector(settings), 0
    bands: BandDocument | None = None
    for row, window in enumerate(_windows(history)):
        if row >= retry_row and (bands is None or window.start_ms >= bands.retrain_at_ms):
            on_training(row)
            try:
                learned = fit_bands(name, key, settings, history, window.start_ms)
                bands = parse_bands(learned.to_json())
            except TooLittleHistory as error:
                retry_row = row + MIN_WINDOWS - error.windows
        verdict = detector.check(window, bands)
        if bands and verdict.band:
            result.bands[row] = verdict.band[:3]
            result.flat_windows += bands.about["method"] == "flat"
        if verdict.anomalies:
            result.alerts[row] = verdict.opens_incident
            result.anomalies += verdict.anomalies
    return result


def _windows(history: History) -> "map[Window]":
    values = (None if math.isnan(value) else value for value in history.values.tolist())
    counts = (each.tolist() for each in (history.events, history.sample_sizes) if each is not None)
    return map(Window, history.times_ms.tolist(), values, *counts)
