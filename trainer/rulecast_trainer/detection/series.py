"""A declared series in a walk over stored events: its totals, its bands and its alerts."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.series import MIN_WINDOWS, SeriesSettings
from rulecast_stream.datasets.projection import Period
from rulecast_stream.datasets.sorted_events import SortedBatch, SortedEvents
from rulecast_stream.detectors.bands.detector import BandDetector
from rulecast_stream.detectors.bands.document import BandDocument, parse_bands
from rulecast_stream.detectors.bands.state import Window
from rulecast_stream.incidents.exclusions import Exclusions
from rulecast_stream.windows.aggregator import WindowAggregator
from rulecast_stream.windows.totals import Totals
from rulecast_trainer.forecast.fitting import TooLittleHistory
from rulecast_trainer.forecast.training import train_bands


class WalkedSeries:
    """Add events before their windows close. `retrain` when `due_ms` is reached."""

    def __init__(
        self, name: str, settings: SeriesSettings, first_ms: int, secrets: Secrets
    ) -> None:
        self.name, self.settings = name, settings
        interval_ms = settings.interval_ms
        # A first window that the data only partly covers would be learned as a dip.
        self._first_ms = self._next_ms = first_ms + -first_ms % interval_ms
        self.due_ms = self._first_ms + (MIN_WINDOWS + 1) * interval_ms
        self.bands: dict[str | None, BandDocument] = {}
        self._secrets = secrets
        self._aggregator = WindowAggregator(settings, secrets=secrets)
        self._is_drained = True
        self._totals: dict[int, dict[str | None, Totals]] = defaultdict(dict)
        self._detectors: dict[str | None, BandDetector] = {}

    def add(self, part: SortedBatch) -> None:
        keep = part.batch.in_topics(self.settings.topics) & (part.times_ms >= self._first_ms)
        self._aggregator.add(part.batch.read(self.settings.fields), part.times_ms, keep)
        self._is_drained = False

    def close_windows(self, until_ms: int) -> Iterator[dict[str, Any]]:
        """The alerts of the windows that have ended by then."""
        settings = self.settings
        while (start_ms := self._next_ms) + settings.interval_ms <= until_ms:
            self._drain()
            self._next_ms += settings.interval_ms
            totals = self._totals.pop(start_ms, {})
            for key, bands in self.bands.items():
                window = Window.from_totals(start_ms, totals.get(key, Totals()), settings.measure)
                yield from self._detectors[key].check(window, bands).anomalies

    def retrain(self, events: SortedEvents, until_ms: int, exclusions: Exclusions) -> None:
        """A key that is no longer among the busiest keeps its bands until they run out."""
        settings, history = self.settings, Period(self._first_ms, until_ms)
        with suppress(TooLittleHistory):
            for bands in train_bands(
                events.view(history),
                self.name,
                settings,
                until_ms=until_ms,
                exclusions=exclusions,
                secrets=self._secrets,
            ):
                self.bands[bands.key] = parse_bands(bands.to_json())
                self._detectors.setdefault(bands.key, BandDetector(settings))
        self._aggregator.keys = [key for key in self.bands if key is not None]
        self._drain()
        wait_ms = min(max((until_ms - self._first_ms) // 4, 1), settings.retrain_ms)
        later = (
            each.retrain_at_ms for each in self.bands.values() if each.retrain_at_ms > until_ms
        )
        self.due_ms = min(later, default=until_ms + wait_ms)

    def _drain(self) -> None:
        if not self._is_drained:
            for _, start_ms, key, totals in self._aggregator.drain():
                window = self._totals[start_ms]
                window[key] = window.get(key, Totals()).merge(totals)
        self._is_drained = True
