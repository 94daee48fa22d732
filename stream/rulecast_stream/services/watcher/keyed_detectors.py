"""Judging every key of one series, and keeping what the judges know."""

import logging
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import DAY_MS, now_ms, to_iso
from rulecast_stream.detectors.bands.detector import UNJUDGED, BandDetector
from rulecast_stream.detectors.bands.document import BandDocument, band_digest, band_name
from rulecast_stream.detectors.bands.state import DetectorState, Window, WindowVerdict
from rulecast_stream.services.watcher.series import WatchedSeries
from rulecast_stream.services.watcher.series_metrics import Reason, SeriesMetrics
from rulecast_stream.services.watcher.staged_writer import StagedWriter, WriteStage
from rulecast_stream.services.watcher.state_records import DetectorSnapshot, PartialTotals
from rulecast_stream.windows.totals import Totals

log = logging.getLogger(__name__)

_BANDS_AWAITED_MS = DAY_MS  # Bands that vanish without a tombstone usually come back.


class KeyedDetectors:
    def __init__(
        self,
        series: WatchedSeries,
        memories: Mapping[str, DetectorSnapshot],
        writer: StagedWriter,
        gauges: SeriesMetrics,
    ) -> None:
        self._series = series
        self._writer = writer
        self._gauges = gauges
        self._memories = {key: each.model_copy(deep=True) for key, each in memories.items()}
        self._judges: dict[str, BandDetector] = {}
        self._changed: set[str] = set()
        for key, memory in self._memories.items():
            gauges.show_incident(key, is_open=bool(memory.state.incident))
            if memory.unsent:
                self._save(memory)

    def judge(
        self,
        start_ms: int,
        parts: Sequence[PartialTotals],
        bands: Mapping[str, BandDocument],
        doubt: Reason | None,
    ) -> None:
        """Take one closed window. With a `doubt` it gets no verdict."""
        series = self._series
        watched = bands.keys() if series.settings.key else {""}
        if not watched:
            self._gauges.count_unjudged("no_band")
        for key in sorted({key for part in parts for key in part.totals} | watched):
            is_exact = all(key in part.totals for part in parts if part.is_cut)
            if key in self._memories and start_ms <= self._memories[key].state.last_ms:
                continue  # The last owner judged it, and crashed before it said so.
            if not is_exact and key not in watched:
                continue
            found = (part.totals[key] for part in parts if key in part.totals)
            totals = reduce(Totals.merge, found, Totals())
            window = Window.of(start_ms, totals, series.settings.measure)
            reason, verdict = doubt if is_exact else "partial", UNJUDGED
            if key in bands:
                verdict = self._verdict(key, window, None if reason else bands[key])
            if verdict.status == "unjudged":
                reason = reason or ("no_value" if verdict.band else "no_band")
            if key in watched:
                self._gauges.show_window(key, window, verdict, reason)
            self._write_window(key, window, totals, verdict, reason)

    def save(self, closed_ms: int) -> None:
        """Write what has changed, and then its alerts."""
        for key in self._changed:
            self._save(self._memories[key])
        self._changed.clear()
        series, bands = self._series, self._series.bands()
        patience_ms = _BANDS_AWAITED_MS + series.settings.interval_ms
        for key in self._memories.keys() - bands.keys():
            is_retired = series.public_key(key) in series.published.retired
            if is_retired or closed_ms - self._memories[key].state.last_ms > patience_ms:
                self._retire(key, closed_ms)

    def _verdict(self, key: str, window: Window, bands: BandDocument | None) -> WindowVerdict:
        series = self._series
        if key not in self._memories:
            self._memories[key] = DetectorSnapshot(
                series=series.name, key=key, state=DetectorState()
            )
        memory = self._memories[key]
        if key not in self._judges:
            self._judges[key] = BandDetector(series.settings, memory.state)
        verdict = self._judges[key].judge(window, bands, series.k)
        for anomaly in verdict.anomalies:
            memory.opening = anomaly if anomaly["status"] == "open" else None
            memory.unsent.append(anomaly)
            log.info("%s", anomaly["reason"])
        self._gauges.show_incident(key, is_open=bool(memory.state.incident))
        self._changed.add(key)
        return verdict

    def _save(self, memory: DetectorSnapshot) -> None:
        self._writer.put(WriteStage.DECISIONS, memory)
        if memory.unsent:
            for anomaly in memory.unsent:
                self._writer.alert(anomaly)
            memory.unsent = []
            self._writer.put(WriteStage.TIDYING, memory)

    def _retire(self, key: str, closed_ms: int) -> None:
        """An incident that nothing can resolve any more must not stay open for ever."""
        memory = self._memories.pop(key)
        self._judges.pop(key, None)
        self._gauges.forget(key)
        self._writer.delete(memory)
        if opening := memory.opening:
            self._writer.alert(
                opening
                | {
                    "id": band_digest(opening["incident"]["id"], "resolved"),
                    "status": "resolved",
                    "time": to_iso(closed_ms),
                    "detected_at": to_iso(now_ms()),
                    "reason": one_line(f"{opening['group']}: no longer watched; it has no bands"),
                    "incident": opening["incident"] | {"ended": to_iso(closed_ms)},
                }
            )

    def _write_window(
        self,
        key: str,
        window: Window,
        totals: Totals,
        verdict: WindowVerdict,
        reason: Reason | None,
    ) -> None:
        series, band = self._series, verdict.band
        row: dict[str, Any] = {
            "format": 1,
            "series": series.name,
            "key": series.public_key(key),
            "time": to_iso(window.start_ms),
            "interval_ms": series.settings.interval_ms,
            "events": totals.events,
            "actual": window.value,
            "expected": band and band.expected,
            "lower": band and band.lower,
            "upper": band and band.upper,
            "status": verdict.status,
            "unjudged": reason,
        }
        self._writer.window(band_name(series.name, series.public_key(key)), row)
