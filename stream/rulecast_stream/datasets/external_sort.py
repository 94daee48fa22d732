"""An external merge sort of Arrow record batches by time, in bounded memory."""

import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.arrow.rows import RecordRows
from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.errors import StorageError
from rulecast_stream.datasets.projection import Period

CHUNK_ROWS = 8192

_RUN_BYTES = 32 * 2**20  # Sorted in memory at once.
_BLOCK_BYTES = 2**18  # Reading holds one block of each run that overlaps the others in time.
_LZ4 = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class TimedRows(NamedTuple):
    """Rows of one `group` have one schema. A `sequence` number orders rows of the same time."""

    group: int
    table: pa.RecordBatch
    times_ms: Indexes
    sequence: Indexes

    def take(self, rows: Indexes) -> "TimedRows":
        table = RecordRows(self.table).take(rows).table
        return TimedRows(self.group, table, self.times_ms[rows], self.sequence[rows])


class _Block(NamedTuple):
    first_ms: int
    first_sequence: int
    last_ms: int
    group: int
    position: int
    size: int


class ExternalSort:
    """Add everything, then `finish`, then read any periods.

    The file has no name, so no other user can open it and not even a kill leaves it behind.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - see `close`.
        self._run: list[TimedRows] = []
        self._run_bytes = 0
        self._blocks: list[_Block] = []
        self._reach_ms: list[int] = []  # By block: the latest time in it or in any before it.

    def close(self) -> None:
        self._file.close()

    def add(self, rows: TimedRows) -> None:
        self._run.append(rows)
        self._run_bytes += rows.table.nbytes + 2 * rows.times_ms.nbytes
        if self._run_bytes >= _RUN_BYTES:
            self._write_run()

    def finish(self) -> None:
        self._write_run()
        self._blocks.sort()
        self._reach_ms = list(accumulate((block.last_ms for block in self._blocks), max))

    def read(self, period: Period) -> Iterator[list[TimedRows]]:
        """The period's rows in order, `CHUNK_ROWS` at a time, with a sorted part for each group.

        A chunk does not depend on how the rows were added, nor on any later row.
        """
        held: list[TimedRows] = []
        count, wanted = 0, CHUNK_ROWS
        for index in range(bisect_left(self._reach_ms, period.since_ms), len(self._blocks)):
            block = self._blocks[index]
            if block.first_ms >= period.until_ms:
                break
            if block.last_ms < period.since_ms:
                continue
            if count >= wanted:
                chunks, held = _split_off_chunks(held, block)
                yield from chunks
                count = sum(len(part.times_ms) for part in held)
                wanted = max(2 * count, CHUNK_ROWS)  # So that no row is sorted many times.
            rows = self._read_block(block)
            held.append(rows.take(np.arange(*rows.times_ms.searchsorted(period))))
            count += len(held[-1].times_ms)
        yield from _split_off_chunks(held, None)[0]

    def _write_run(self) -> None:
        parts, self._run, self._run_bytes = _joined_by_group(self._run), [], 0
        for part in parts:
            order = np.lexsort((part.sequence, part.times_ms))
            blocks = min(part.table.nbytes // _BLOCK_BYTES + 1, len(order))
            for rows in np.array_split(order, blocks):
                self._write_block(part.take(rows))

    def _write_block(self, rows: TimedRows) -> None:
        table = rows.table.append_column("", rows.times_ms).append_column("", rows.sequence)
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_LZ4) as writer:
            writer.write_batch(table)
        data, position = memoryview(sink.getvalue()), self._file.tell()
        first_ms, last_ms = rows.times_ms[[0, -1]].tolist()
        self._blocks.append(
            _Block(first_ms, int(rows.sequence[0]), last_ms, rows.group, position, len(data))
        )
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise StorageError(
                f"cannot sort the events in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with room for them"
            ) from None

    def _read_block(self, block: _Block) -> TimedRows:
        self._file.seek(block.position)
        data = self._file.read(block.size)
        table = pa.ipc.open_stream(data, options=_ONE_THREAD).read_next_batch()
        count = table.num_columns - 2
        times_ms, sequence = (table.column(count + each).to_numpy() for each in range(2))
        return TimedRows(block.group, table.select(range(count)), times_ms, sequence)


def _joined_by_group(parts: Sequence[TimedRows]) -> list[TimedRows]:
    groups = defaultdict(list)
    for part in parts:
        groups[part.group].append(part)
    return [
        TimedRows(
            group,
            pa.concat_batches([part.table for part in same]),
            np.concatenate([part.times_ms for part in same]),
            np.concatenate([part.sequence for part in same]),
        )
        for group, same in sorted(groups.items())
    ]


def _split_off_chunks(
    held: Sequence[TimedRows], unread: _Block | None
) -> tuple[Iterator[list[TimedRows]], list[TimedRows]]:
    """The whole chunks that come before the next unread block, and the rows that remain."""
    if not (parts := _joined_by_group(held)):
        return iter(()), []
    times_ms = np.concatenate([part.times_ms for part in parts])
    sequence = np.concatenate([part.sequence for part in parts])
    order, ready = np.lexsort((sequence, times_ms)), len(times_ms)
    if unread:
        is_tied = (times_ms == unread.first_ms) & (sequence < unread.first_sequence)
        ready = int(np.count_nonzero((times_ms < unread.first_ms) | is_tied))
        ready -= ready % CHUNK_ROWS
    edges = np.cumsum([0, *(len(part.times_ms) for part in parts)])

    def select(rows: Indexes) -> list[TimedRows]:
        owners = edges.searchsorted(rows, "right") - 1
        return [parts[i].take(rows[owners == i] - edges[i]) for i in np.unique(owners).tolist()]

    firsts = range(0, ready, CHUNK_ROWS)
    return (select(order[first : first + CHUNK_ROWS]) for first in firsts), select(order[ready:])
