"""Holding events until there are enough, or they are old enough, and writing them as files."""

import logging
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain

import pyarrow as pa

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive.column_names import column_name
from rulecast_stream.archive.conversion import keeps_column
from rulecast_stream.archive.encoding import write_parquet
from rulecast_stream.archive.file_names import new_name
from rulecast_stream.archive.folders import ANY_TIME_FOLDER
from rulecast_stream.archive.partitioning import split_by_folder
from rulecast_stream.archive.schema import TYPES, ArchiveSchema, with_schema
from rulecast_stream.archive.writer.rows import RESERVED_TYPES, RowBuilder
from rulecast_stream.config.credentials import resolve
from rulecast_stream.config.hash_key import use_stored_hash_key
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import OutputFailed, StorageError
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.rejected_events import RejectedEvents
from rulecast_stream.runtime.metrics import ArchiverMetrics
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.concurrency import MAX_CONCURRENT_REQUESTS, map_concurrently

log = logging.getLogger(__name__)

# Converting has a cost per column, so a trickle of events is buffered first.
_CONVERT_EVENTS = 4000
_CONVERT_BYTES = 8 << 20
_MAX_FLUSH_SECONDS = 10  # A process that is told to stop has little more for its last flush.


class Archiver:
    """A `Handler`. Each flush writes one file for every folder that the held events fall in."""

    def __init__(self, settings: Settings, metrics: ArchiverMetrics) -> None:
        self._topics = settings.event_topics
        self._limits = settings.archive
        self._metrics = metrics
        self._rejects = RejectedEvents(metrics.skipped_events, "skipped")
        self._folder = AtomicFolder(settings.archive_folder)
        self._folder.prepare()
        use_stored_hash_key(settings)
        self._secrets = settings.secrets
        self._schema = ArchiveSchema(self._folder, settings.archive.max_columns)
        self._row_builder = RowBuilder(
            self._schema, settings.secrets, settings.time_field, self._topics
        )
        self._buffer: list[MessageBatch] = []
        self._buffered_events = self._buffered_bytes = 0
        self._tables: list[pa.Table] = []
        self._table_bytes = 0
        # A write that seemed to fail may have succeeded, so a retry keeps its name and its rows.
        self._unwritten: dict[str, list[pa.Table]] = {}
        self._flush_seconds = _flush_seconds(settings)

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
            pieces, self._tables = split_by_folder(self._tables), []
            for folder in sorted(pieces, key=lambda each: -sum(map(len, pieces[each]))):
                self._unwritten[_new_file(folder)] = pieces[folder]
            self._write_all()
        self.discard()

    def discard(self) -> None:
        self._buffer, self._buffered_events, self._buffered_bytes = [], 0, 0
        self._tables, self._unwritten, self._table_bytes = [], {}, 0
        self._metrics.held_events.set(0)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path = error.filename or self._folder.root
            raise OutputFailed(f"cannot write to {path}: {error.strerror or error}") from None
        except StorageError as error:
            raise OutputFailed(f"cannot write to {error}") from None

    def _convert(self) -> None:
        if not self._buffer:
            return
        batch = MessageBatch.join(self._buffer)
        table, rejected = self._row_builder.convert(batch)
        self._rejects.record(batch, rejected)
        self._tables.append(table)
        self._table_bytes += max(table.get_total_buffer_size(), self._buffered_bytes)
        self._buffer, self._buffered_events, self._buffered_bytes = [], 0, 0
        self._metrics.columns.set(len(self._schema.columns))

    def _concatenate(self, tables: list[pa.Table]) -> pa.Table:
        """Every file has every column known so far, so that engines can read them together."""
        fields = {
            column_name(field): TYPES[name]
            for field, name in self._schema.columns.items()
            if keeps_column(field, self._secrets)
        }
        # A field may have lost its column since these rows were converted.
        held = {each.name: each.type for table in tables for each in table.schema}
        types = RESERVED_TYPES | fields | held
        schema = pa.schema(types, {archive_format.FORMAT_KEY: str(archive_format.FORMAT)})
        return pa.concat_tables(with_schema(table, schema) for table in tables)

    def _write_all(self) -> None:
        """Once time is up, the remaining files become one, or slow storage would never be done."""
        deadline = time.monotonic() + self._flush_seconds
        while self._unwritten:
            map_concurrently(self._write, list(self._unwritten)[:MAX_CONCURRENT_REQUESTS])
            if len(self._unwritten) > MAX_CONCURRENT_REQUESTS and time.monotonic() > deadline:
                tables = list(chain.from_iterable(self._unwritten.values()))
                self._unwritten = {_new_file(ANY_TIME_FOLDER): tables}

    def _write(self, name: str) -> None:
        rows = self._concatenate(self._unwritten[name])
        with suppress(FileExistsError), self._folder.create(name) as file:
            write_parquet(rows, file)
        del self._unwritten[name]
        self._metrics.rows.inc(rows.num_rows)
        self._metrics.files.inc()
        self._metrics.written_at.set_to_current_time()
        log.info("Archived %d events in %s", rows.num_rows, name)


def _new_file(folder: str) -> str:
    return f"{folder}/{new_name(now_ms())}"


def _flush_seconds(settings: Settings) -> float:
    """Well within the time after which Kafka gives the partitions to another archiver."""
    interval_ms = str(resolve(settings.kafka, "kafka").get("max.poll.interval.ms"))
    if not interval_ms.isdecimal():
        return _MAX_FLUSH_SECONDS
    return min(int(interval_ms) / 1000 / 4, _MAX_FLUSH_SECONDS)
