"""Holding events until there are enough, or they are old enough, and writing them as files."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pyarrow as pa

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive.encoding import write_parquet
from rulecast_stream.archive.file_names import new_name
from rulecast_stream.archive.folders import hour_folder
from rulecast_stream.archive.schema import TYPES, ArchiveSchema, with_schema
from rulecast_stream.archive.writer.rows import RESERVED_TYPES, RowBuilder
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import OutputFailed, StorageError
from rulecast_stream.core.time import HOUR_MS, now_ms
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.rejected_events import RejectedEvents
from rulecast_stream.runtime.metrics import ArchiverMetrics
from rulecast_stream.storage.atomic_folder import AtomicFolder

log = logging.getLogger(__name__)

# Converting has a cost per column, so a trickle of events is buffered first.
_CONVERT_EVENTS = 4000
_CONVERT_BYTES = 8 << 20


class Archiver:
    """A `Handler`. Each flush writes one file for every hour that the held events fall in."""

    def __init__(self, settings: Settings, metrics: ArchiverMetrics) -> None:
        self._topics = settings.event_topics
        self._limits = settings.archive
        self._metrics = metrics
        self._rejects = RejectedEvents(metrics.skipped_events, "skipped")
        self._folder = AtomicFolder(settings.archive_folder)
        self._folder.prepare()
        self._schema = ArchiveSchema(self._folder, settings.archive.max_columns)
        self._row_builder = RowBuilder(
            self._schema, settings.secrets, settings.time_field, self._topics
        )
        self._buffer: list[MessageBatch] = []
        self._buffered_events = self._buffered_bytes = 0
        self._tables_by_hour: dict[int, list[pa.Table]] = {}
        self._table_bytes = 0
        self._retry_names: dict[int, str] = {}  # By hour, of files whose write failed.

    def prepare(self) -> Collection[str]:
        return self._topics

    def handle(self, batch: MessageBatch) -> None:
        self._metrics.held_events.inc(len(batch))
        self._buffer.append(batch)
        self._buffered_events += len(batch)
        self._buffered_bytes += int(batch.sizes.sum())
        if self._buffered_events >= _CONVERT_EVENTS or self._buffered_bytes >= _CONVERT_BYTES:
            with self._translate_errors():
                self._convert()

    def is_due(self, waited_seconds: float) -> bool:
        return (
            waited_seconds >= self._limits.max_file_age.total_seconds()
            or self._buffered_bytes + self._table_bytes >= self._limits.max_file_mb * 2**20
        )

    def flush(self) -> None:
        with self._translate_errors():
            self._convert()
            for hour_ms in sorted(self._tables_by_hour):
                self._write(hour_ms, self._concatenate(self._tables_by_hour[hour_ms]))
                del self._tables_by_hour[hour_ms]  # Or a retry would write it again.
        self.discard()

    def discard(self) -> None:
        self._buffer, self._buffered_events, self._buffered_bytes = [], 0, 0
        self._tables_by_hour, self._retry_names, self._table_bytes = {}, {}, 0
        self._metrics.held_events.set(0)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OutputFailed(f"cannot write to {self._folder.root}: {error}") from None
        except StorageError as error:
            raise OutputFailed(f"cannot write to {error}") from None

    def _convert(self) -> None:
        if not self._buffer:
            return
        batch = MessageBatch.join(self._buffer)
        table, rejected = self._row_builder.convert(batch)
        self._rejects.record(batch, rejected)
        for hour_ms, rows in _by_hour(table):
            self._tables_by_hour.setdefault(hour_ms, []).append(rows)
            self._retry_names.pop(hour_ms, None)  # A file of that name would lack these rows.
        self._table_bytes += max(table.get_total_buffer_size(), self._buffered_bytes)
        self._buffer, self._buffered_events, self._buffered_bytes = [], 0, 0
        self._metrics.columns.set(len(self._schema.columns))

    def _concatenate(self, tables: list[pa.Table]) -> pa.Table:
        """Every file has every column known so far, so that engines can read them together."""
        fields = {field: TYPES[name] for field, name in self._schema.columns.items()}
        types = RESERVED_TYPES | fields
        schema = pa.schema(types, {archive_format.FORMAT_KEY: str(archive_format.FORMAT)})
        return pa.concat_tables(with_schema(table, schema) for table in tables)

    def _write(self, hour_ms: int, rows: pa.Table) -> None:
        name = self._retry_names.setdefault(hour_ms, f"{hour_folder(hour_ms)}/{new_name(now_ms())}")
        # A write that seemed to fail may have succeeded. Its name makes the retry idempotent.
        with suppress(FileExistsError), self._folder.create(name) as file:
            write_parquet(rows, file)
        del self._retry_names[hour_ms]
        self._metrics.rows.inc(rows.num_rows)
        self._metrics.files.inc()
        self._metrics.written_at.set_to_current_time()
        log.info("Archived %d events in %s", rows.num_rows, name)


def _by_hour(rows: pa.Table) -> Iterator[tuple[int, pa.Table]]:
    times_ms = rows[archive_format.TIME].to_numpy().view(np.int64)
    if len(times_ms) and (hour := int(times_ms.min()) // HOUR_MS) == times_ms.max() // HOUR_MS:
        yield hour * HOUR_MS, rows
        return
    hours = times_ms // HOUR_MS
    if (np.diff(hours) < 0).any():
        order = np.argsort(hours, kind="stable")
        rows, hours = rows.take(order), hours[order]
    distinct, starts, counts = np.unique(hours, return_index=True, return_counts=True)
    for hour, start, count in zip(distinct.tolist(), starts, counts, strict=True):
        yield hour * HOUR_MS, rows.slice(start, count)
