"""JSON Lines, and files that hold one JSON array of events."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import IO, Any, Self

import numpy as np
import orjson
import pyarrow as pa

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.field_discovery import MAX_BATCH_CELLS, find_fields, scanner_for
from rulecast_stream.columns.limits import MAX_EVENT_BYTES
from rulecast_stream.columns.scanner import ScanResult
from rulecast_stream.columns.values import Event
from rulecast_stream.datasets.cancellation import raise_if_cancelled
from rulecast_stream.datasets.readers.frames import json_text
from rulecast_stream.datasets.readers.json_split import TOO_LONG, JsonTexts, split_events
from rulecast_stream.datasets.skipped import SkipLog
from rulecast_stream.jit.simd import PADDING

_MAX_BATCH_LINES = 16_384  # Bounds the memory of a batch's errors, one for each bad line.


class JsonRows:
    """Valid messages, with the columns that were decoded while they were validated."""

    def __init__(self, texts: JsonTexts, scanned: Columns | None = None) -> None:
        self._texts = texts
        self._scanned = scanned

    @classmethod
    def from_table(cls, table: pa.RecordBatch) -> Self:
        """The inverse of `to_table`."""
        array = table.column(0)
        _, offsets, text = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
        joined = text[bounds[0] : bounds[-1]].to_pybytes()
        return cls(JsonTexts(joined, bounds - bounds[0], np.arange(len(array))))

    def to_table(self) -> pa.RecordBatch:
        """One column of the messages, each with the byte that follows it."""
        buffers = [None, pa.py_buffer(self._texts.bounds), pa.py_buffer(self._texts.joined)]
        return pa.record_batch([pa.Array.from_buffers(pa.large_binary(), len(self), buffers)], [""])

    def __len__(self) -> int:
        return len(self._texts)

    @cached_property
    def _messages(self) -> list[bytes]:
        return list(self._texts)

    def take(self, rows: Indexes) -> Self:
        return type(self)(self._texts.take(rows))

    def fields(self) -> list[str]:
        return find_fields(self._messages)

    def columns(self, fields: Sequence[str]) -> Columns:
        scanned = self._scanned
        if scanned is None or not scanned.slots.keys() >= set(fields):
            return _scan(self._texts, fields).columns
        if scanned.fields == tuple(fields):
            return scanned
        columns = Columns(fields, scanned.rows, scanned.text)
        slots = [scanned.slots[field] for field in fields]
        columns.kinds, columns.numbers = scanned.kinds[slots], scanned.numbers[slots]
        columns.spans = scanned.spans[slots]
        return columns

    def events(self, fields: Sequence[str] | None = None) -> list[Event]:
        return [parse_event(message) for message in self._messages]

    def messages(self) -> list[bytes]:
        return [message.removesuffix(b"\r") for message in self._messages]


def read_json(
    stream: IO[bytes], name: str, fields: Sequence[str], partition: dict[str, str], skipped: SkipLog
) -> Iterator[JsonRows]:
    """Yields rows as soon as the stream has any, so that a pipe is followed promptly."""
    yield from _read_texts(*split_events(stream, name), name, fields, partition, skipped)


def read_dicts(
    events: Sequence[Any], name: str, fields: Sequence[str], skipped: SkipLog
) -> Iterator[JsonRows]:
    """Python's own events, which mean what their JSON would."""
    blocks = (
        JsonTexts.from_list(texts, np.arange(len(texts)) + first + 1)
        for first in range(0, len(events), _MAX_BATCH_LINES)
        if (texts := [json_text(e).encode() for e in events[first : first + _MAX_BATCH_LINES]])
    )
    return _read_texts("item", blocks, name, fields, {}, skipped)


def _read_texts(
    unit: str,
    blocks: Iterator[JsonTexts],
    name: str,
    fields: Sequence[str],
    partition: dict[str, str],
    skipped: SkipLog,
) -> Iterator[JsonRows]:
    step = min(MAX_BATCH_CELLS // max(len(fields), 1), _MAX_BATCH_LINES)
    for block in blocks:
        for start in range(0, len(block), step):
            raise_if_cancelled()
            texts, scan = _decode(block.section(start, start + step), fields, partition)
            for row, error in scan.rejected.items():
                if (text := texts[row]) == TOO_LONG:
                    skipped.add(
                        name, texts.numbers[row], f"longer than {MAX_EVENT_BYTES >> 20} MiB"
                    )
                elif text.strip():
                    skipped.add(name, texts.numbers[row], _without_position(error.detail), unit)
            if not scan.rejected:
                yield JsonRows(texts, scan.columns)
            elif len(kept := np.flatnonzero(scan.readable)):
                yield JsonRows(texts.take(kept), scan.columns.take(kept))


def _decode(
    texts: JsonTexts, fields: Sequence[str], partition: dict[str, str]
) -> tuple[JsonTexts, ScanResult]:
    if partition:
        texts = JsonTexts.from_list(_add_partition_fields(list(texts), partition), texts.numbers)
    scan = _scan(texts, fields)
    if scan.rejected and b"\n" + codecs.BOM_UTF8 in b"\n" + texts.joined:
        # Files that were joined with `cat` keep their byte order marks.
        lines = [each.removeprefix(codecs.BOM_UTF8) for each in texts]
        texts = JsonTexts.from_list(lines, texts.numbers)
        scan = _scan(texts, fields)
    return texts, scan


def _scan(texts: JsonTexts, fields: Sequence[str]) -> ScanResult:
    text = bytearray().join([texts.joined, PADDING])
    np.frombuffer(text, np.uint8)[texts.bounds[1:] - 1] = 0
    sizes = np.diff(texts.bounds) - 1
    return scanner_for(tuple(fields)).scan_joined(text, sizes, texts.__getitem__)


def _add_partition_fields(lines: list[bytes], fields: dict[str, str]) -> list[bytes]:
    """Puts the fields first, so that an event's own key of the same name wins."""
    opening = orjson.dumps(fields)[:-1]

    def with_fields(line: bytes) -> bytes:
        if not (stripped := line.removeprefix(codecs.BOM_UTF8).lstrip()).startswith(b"{"):
            return line
        members = stripped[1:].lstrip()
        return opening + (members if members.startswith(b"}") else b"," + members)

    return [with_fields(line) for line in lines]


def _without_position(cause: str) -> str:
    """orjson saw one line, so its "line 1" would mislead."""
    return re.sub(r": line 1 column (\d+) \(char \d+\)", r" at column \1", cause)
