"""Checking a series' closed windows against its bands, and opening and resolving incidents."""

from typing import Any

from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.detectors.bands.alerts import WindowContext, open_alert, resolved_alert
from rulecast_stream.detectors.bands.bounds import compute_band
from rulecast_stream.detectors.bands.document import BandDocument, band_digest
from rulecast_stream.detectors.bands.noise import with_sampling_noise
from rulecast_stream.detectors.bands.state import (
    Band,
    DetectorState,
    Incident,
    Side,
    Window,
    WindowStatus,
    WindowVerdict,
)

UNJUDGED = WindowVerdict("unjudged")


class BandDetector:
    """Follows one series, or one key of it. All its mutable state is in `state`.

    The same windows, bands and k always give the same anomalies, ids included.
    """

    def __init__(self, settings: SeriesSettings, state: DetectorState | None = None) -> None:
        self.state = state or DetectorState()
        self._settings = settings
        self._definition = settings.definition

    def check(
        self, window: Window, bands: BandDocument | None, k: float | None = None
    ) -> WindowVerdict:
        """Call with every closed window in order, empty ones too. `k` overrides the setting.

        The status is "unjudged" for a repeated window, or if no bands for this definition cover it.
        """
        state = self.state
        if window.start_ms <= state.last_ms:
            return UNJUDGED
        state.last_ms = window.start_ms
        point = bands.point_at(window.start_ms) if bands else None
        if bands is None or point is None or bands.definition != self._definition:
            state.errors, state.missed, state.streak = [], 0.0, 0
            return UNJUDGED
        k = self._settings.k if k is None else k
        band = self._advance(window, bands, point, k)
        status = self._status(window, band, k * bands.lull)
        if status == "unjudged":
            return WindowVerdict(status, band)
        context = WindowContext(self._settings, bands, window, band, k, state.missed)
        if status == "inside":
            return WindowVerdict(status, band, self._on_inside(context))
        return WindowVerdict(status, band, self._on_breach(status, context))

    def _advance(self, window: Window, bands: BandDocument, point: int, k: float) -> Band:
        """Return the window's band, and record its error and its missed events in `state`."""
        state, expected, deviation = self.state, bands.expected[point], bands.deviation[point]
        if bands.traffic is not None and window.events is not None:
            traffic, size = bands.traffic[point], float(window.sample_size)
            state.missed = 0.0 if window.events else state.missed + traffic
            measure = self._settings.measure
            deviation = float(with_sampling_noise(measure, deviation, expected, size, traffic))
        band = compute_band(bands, expected, deviation, state.errors, k, self._settings)
        if window.value is not None:
            # Clipped to the bounds, so that one outlier does not tighten the next windows' bands.
            error = (min(max(window.value, band.lower), band.upper) - expected) / deviation
            state.errors.append(error)
            del state.errors[: -max(span.windows for span in bands.spans)]
        return band

    def _status(self, window: Window, band: Band, max_missed: float) -> WindowStatus:
        settings, value = self._settings, window.value
        if window.events == 0 and settings.alerts_on_silence:
            is_low = value is not None and value < band.lower and settings.direction != "up"
            if is_low or self.state.missed > max_missed:
                return "silent"
        if value is None or (window.events == 0 and settings.silence is False):
            return "unjudged"
        if value > band.upper and settings.direction != "down":
            return "above"
        if value < band.lower and settings.direction != "up":
            return "below"
        return "inside"

    def _on_inside(self, context: WindowContext) -> tuple[dict[str, Any], ...]:
        state, incident = self.state, self.state.incident
        state.streak = 0
        if incident is None:
            return ()
        if context.window.events == 0 and incident.side == "silent":
            return ()  # Only traffic ends a silence.
        incident.calm += 1
        if incident.calm < self._settings.recovery:
            return ()
        state.incident = None
        return (resolved_alert(incident, context),)

    def _on_breach(self, side: Side, context: WindowContext) -> tuple[dict[str, Any], ...]:
        state, previous, start_ms = self.state, self.state.incident, context.window.start_ms
        end_ms = start_ms + self._settings.interval_ms
        if not state.streak or not self._same_side(state.streak_side, side):
            state.streak_side, state.streak, state.streak_ms = side, 0, start_ms
        state.streak += 1
        if previous and self._continues(previous, side, start_ms):
            previous.ended_ms, previous.calm, state.errors = end_ms, 0, []
            state.outside_ms[side] = start_ms
            return ()
        if state.streak < self._settings.persistence:
            return ()
        anomaly_id = band_digest(context.bands.series, context.bands.key, start_ms)
        state.incident, state.errors = Incident(anomaly_id, side, state.streak_ms, end_ms), []
        state.outside_ms[side] = start_ms
        # An open incident must not hide one of the opposite kind.
        ended = (resolved_alert(previous, context, is_replaced=True),) if previous else ()
        return (*ended, open_alert(state.incident, context))

    def _continues(self, incident: Incident, side: Side, start_ms: int) -> bool:
        """Also true for a side breached recently, so an oscillation alerts once for each side."""
        recent_ms = start_ms - self._settings.recovery * self._settings.interval_ms
        is_swing = side in self.state.outside_ms and self.state.outside_ms[side] >= recent_ms
        return is_swing or self._same_side(incident.side, side)

    def _same_side(self, first: Side | None, second: Side) -> bool:
        """For a count or a sum, "below" and "silent" are the same side."""
        is_additive = self._settings.measure in ("count", "sum")
        return first == second or (is_additive and {first, second} == {"below", "silent"})
