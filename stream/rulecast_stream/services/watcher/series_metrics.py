"""One series' metrics. Only keys that have bands become labels, so `max_keys` bounds them."""

from typing import Literal, get_args

from rulecast_stream.detectors.bands.state import Side, Window, WindowStatus, WindowVerdict
from rulecast_stream.runtime.metrics import WatcherMetrics
from rulecast_stream.services.watcher.series import WatchedSeries

Reason = Literal["no_band", "partial", "outage", "no_value"]


class SeriesMetrics:
    def __init__(self, series: WatchedSeries, metrics: WatcherMetrics) -> None:
        self._series = series
        self._name = series.name
        self._metrics = metrics
        self._window_gauges = metrics.actual, metrics.expected, metrics.lower, metrics.upper
        self._keys: set[str] = set()
        for counter, labels in (
            (metrics.windows, WindowStatus),
            (metrics.unjudged_windows, Reason),
            (metrics.incidents, Side),
        ):
            for label in get_args(labels):  # From zero, so that the first rise is seen as one.
                counter.labels(self._name, label)
        window = series.settings.interval + series.settings.grace
        metrics.window_seconds.labels(self._name).set(window.total_seconds())

    def record_window(
        self, key: str, window: Window, verdict: WindowVerdict, reason: Reason | None
    ) -> None:
        self._keys.add(key)
        if reason:
            self.count_unjudged(reason)
        else:
            self._metrics.windows.labels(self._name, verdict.status).inc()
        if verdict.opens_incident:
            self._metrics.incidents.labels(self._name, verdict.status).inc()
        band = verdict.band[:3] if verdict.band else (None, None, None)
        for gauge, value in zip(self._window_gauges, (window.value, *band), strict=True):
            if value is None:
                gauge.remove(self._name, key)
            else:
                gauge.labels(self._name, key).set(value)

    def count_unjudged(self, reason: Reason, windows: int = 1) -> None:
        self._metrics.windows.labels(self._name, "unjudged").inc(windows)
        self._metrics.unjudged_windows.labels(self._name, reason).inc(windows)

    def set_incident(self, key: str, *, is_open: bool) -> None:
        self._keys.add(key)
        self._metrics.open_incidents.labels(self._name, key).set(is_open)

    def set_progress(self, closed_ms: int) -> None:
        metrics, name = self._metrics, self._name
        metrics.k.labels(name).set(self._series.k)
        if closed_ms:
            metrics.closed_at.labels(name).set(closed_ms / 1000)
        if ends_ms := [bands.end_ms for bands in self._series.bands().values()]:
            metrics.bands_expire_at.labels(name).set(min(ends_ms) / 1000)
        else:
            metrics.bands_expire_at.remove(name)

    def remove_key(self, key: str) -> None:
        self._keys.discard(key)
        for gauge in (*self._window_gauges, self._metrics.open_incidents):
            gauge.remove(self._name, key)

    def clear(self) -> None:
        """Remove the gauges, since the series' next leader exports them."""
        metrics = self._metrics
        for key in list(self._keys):
            self.remove_key(key)
        for gauge in (
            metrics.k,
            metrics.closed_at,
            metrics.bands_expire_at,
            metrics.window_seconds,
        ):
            gauge.remove(self._name)
