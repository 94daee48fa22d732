"""Keeping each series' bands fresh on the control topic.

Bands are not kept in the version store, since they can be retrained from the archive at any time.
A series' k is an operator's choice, so it is kept there.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.detectors.bands.document import BandDocument, parse_bands
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.control.series import BANDS, series_of
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from rulecast_stream.runtime.metrics import TrainerMetrics
from rulecast_trainer.forecast.fitting import TooLittleHistory
from rulecast_trainer.forecast.training import train_bands
from rulecast_trainer.release.incident_log import IncidentLog
from rulecast_trainer.release.publisher import Publisher
from rulecast_trainer.release.status import TrainingStatus
from rulecast_trainer.service.rounds import TrainingTask

log = logging.getLogger(__name__)

_BYTES_PER_WINDOW = 200  # Per key, in a hash table that is a quarter to a half full.


class BandRetrainer:
    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        publisher: Publisher,
        incidents: IncidentLog,
        metrics: TrainerMetrics,
        *,
        take_over: bool,
    ) -> None:
        self._settings = settings
        self._clients = clients
        self._publisher = publisher
        self._incidents = incidents
        self._metrics = metrics
        self._take_over = take_over
        self._due_ms = dict.fromkeys(settings.series, 0)
        self._published: dict[str, list[ControlEntry]] = {}  # To restore a re-created topic.
        for name in settings.series:
            for result in ("published", "waiting", "held", "failed"):
                metrics.band_runs.labels(name, result)

    def due_series(self) -> list[str]:
        return [name for name, due_ms in self._due_ms.items() if due_ms <= now_ms()]

    def training_task(self, name: str) -> TrainingTask[TrainingStatus]:
        """A task that trains and publishes the bands. If it fails, the series is retried soon."""
        series, retry = self._settings.series[name], self._settings.trainer.retry
        self._due_ms[name] = now_ms() + int(retry.total_seconds() * 1000)
        windows = series.memory_ms // series.interval_ms * (series.max_keys if series.key else 1)
        return TrainingTask(
            partial(self._train, name), None, series.memory_ms, windows * _BYTES_PER_WINDOW
        )

    def _train(self, name: str, source: JobSource) -> TrainingStatus:
        settings = self._settings
        if other := self._other_store(name):
            self._published.pop(name, None)
            return TrainingStatus(
                "held",
                f"Its bands were published from another version store ({other[:8]}); "
                "run the trainer with --take-over to replace them",
            )
        try:
            documents = train_bands(
                source,
                name,
                settings.series[name],
                until_ms=now_ms(),
                topics=settings.topics,
                exclusions=self._incidents.exclusions(),
                secrets=settings.secrets,
            )
        except TooLittleHistory as error:
            return TrainingStatus("waiting", str(error))
        self._publish(name, documents)
        self._due_ms[name] = min(bands.retrain_at_ms for bands in documents)
        self._metrics.bands.labels(name).set(len(documents))
        self._metrics.bands_published_at.labels(name).set_to_current_time()
        return TrainingStatus("published", _describe(documents))

    def restore(self) -> None:
        """Write again the published bands that the topic has lost."""
        present = self._publisher.topic_records(BANDS)
        published = (entry for entries in self._published.values() for entry in entries)
        lost = [entry for entry in published if entry.name not in present]
        if lost:
            write_entries(self._clients, lost)
            log.warning("Restored %d band documents to the control topic", len(lost))

    def remove_expired(self) -> None:
        """Withdraw the bands of series that are no longer configured, once they have expired."""
        expired = []
        for name, entry in self._publisher.topic_records(BANDS).items():
            with suppress(InvalidDocument):
                is_configured = series_of(name) in self._settings.series
                if not is_configured and parse_bands(entry.value or b"").end_ms < now_ms():
                    expired.append(name)
        if expired:
            write_entries(self._clients, self._tombstones(expired))

    def _publish(self, name: str, documents: list[BandDocument]) -> None:
        entries = [self._entry(bands.name, bands.to_json()) for bands in documents]
        for entry in entries:
            entry.check_size()
        dropped = self._series_records(name).keys() - {entry.name for entry in entries}
        write_entries(self._clients, entries + self._tombstones(dropped))
        self._published[name] = entries

    def _other_store(self, name: str) -> str | None:
        stores = {entry.store for entry in self._series_records(name).values()}
        others = stores - {"", self._publisher.store.id}
        return None if self._take_over else min(others, default=None)

    def _series_records(self, series: str) -> dict[str, ControlEntry]:
        present = self._publisher.topic_records(BANDS)
        return {name: entry for name, entry in present.items() if series_of(name) == series}

    def _tombstones(self, names: Iterable[str]) -> list[ControlEntry]:
        return [self._entry(name, None) for name in sorted(names)]

    def _entry(self, name: str, value: bytes | None) -> ControlEntry:
        return ControlEntry(BANDS, name, value, self._publisher.store.id, now_ms())


def _describe(documents: list[BandDocument]) -> str:
    first, keys = documents[0], len(documents)
    what = "bands" if first.key is None else f"bands for {pluralize(keys, 'key')}"
    until = to_iso(min(bands.end_ms for bands in documents))
    note = first.about.get("note") or f"from {first.about['windows']:,} windows"
    return f"Published {what} until {until[:-5]}Z; {note}"
