"""Cutting a stream of JSON into the text of each event, without decoding the events."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.limits import MAX_EVENT_BYTES, check_limits
from rulecast_stream.core.errors import InvalidData, InvalidEvent
from rulecast_stream.core.text import NOT_UTF8

TOO_LONG = b"\0too long"  # Replaces a line that is over the size limit.

_BLOCK_BYTES = 2**21
# An array of objects, or an object that is spread over lines.
_DOCUMENT_START = re.compile(rb'\s*(?:\[\s*(?:\{|\]\s*\Z)|\{[ \t\r]*\n\s*")')
_RUN_TOGETHER = re.compile(rb'\}[ \r]*\{"')  # Objects with no line feed between them.
_UNDECIDED_START = re.compile(rb"(?:\xef(?:\xbb\xbf?)?)?\s*(?:[\[{]\s*)?")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_BINARY_STARTS = (b"PAR1", b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"BZh", b"\xfd7zXZ")
_LINE_FEED, _RETURN = b"\n\r"


@dataclass(frozen=True)
class JsonTexts:
    """The texts of some events in one string, since a string for each costs as much as decoding."""

    joined: bytes  # Each text is followed by one byte.
    bounds: Indexes  # The start of each text, and then the end of the last.
    numbers: Indexes  # Of their lines or items in the file, from 1.

    @staticmethod
    def from_list(texts: Sequence[bytes], numbers: Indexes | Sequence[int]) -> "JsonTexts":
        bounds = np.cumsum([0, *(len(text) + 1 for text in texts)])
        return JsonTexts(b"\n".join([*texts, b""]), bounds, np.asarray(numbers, np.int64))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: int) -> bytes:
        return self.joined[self.bounds[row] : self.bounds[row + 1] - 1]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.to_list(np.arange(len(self))))

    def to_list(self, rows: Indexes) -> list[bytes]:
        joined, starts, ends = self.joined, self.bounds[rows], self.bounds[rows + 1] - 1
        return [
            joined[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]

    def section(self, start: int, stop: int) -> "JsonTexts":
        bounds = self.bounds[start : stop + 1]
        joined = self.joined[bounds[0] : bounds[-1]]
        return JsonTexts(joined, bounds - bounds[0], self.numbers[start:stop])

    def take(self, rows: Indexes) -> "JsonTexts":
        return JsonTexts.from_list(self.to_list(rows), self.numbers[rows])


def split_events(stream: IO[bytes], name: str) -> tuple[str, Iterator[JsonTexts]]:
    """Returns the unit for messages, "line" or "item", and the texts as they arrive."""
    blocks, head = iter(lambda: stream.read(_BLOCK_BYTES), b""), b""
    for block in blocks:
        head += block
        if len(head) > _BLOCK_BYTES or not _UNDECIDED_START.fullmatch(head):
            break
    if head.startswith(_BINARY_STARTS):
        raise InvalidData(f"{name}: Parquet or compressed data where JSON Lines was expected")
    if not json.detect_encoding(head).startswith("utf-8"):
        raise InvalidData(f"{name}: {NOT_UTF8}")
    head = head.removeprefix(codecs.BOM_UTF8)
    if _DOCUMENT_START.match(head) or (b"\n" not in head.rstrip() and _RUN_TOGETHER.search(head)):
        return "item", _split_items(chain([head], blocks), name)
    return "line", _split_lines(chain([head], blocks))


def _split_lines(blocks: Iterator[bytes]) -> Iterator[JsonTexts]:
    unfinished: list[bytes] = []
    number, size = 1, 0  # Of the unfinished line.
    for block in chain(blocks, [b"\n"]):
        ends = np.flatnonzero(np.frombuffer(block, np.uint8) == _LINE_FEED) + 1
        previous_size, size = size, size + (int(ends[0]) - 1 if len(ends) else len(block))
        if previous_size <= MAX_EVENT_BYTES < size:
            unfinished = []
            yield JsonTexts.from_list([TOO_LONG], [number])
        if not len(ends):
            unfinished += [block] if size <= MAX_EVENT_BYTES else []
            continue
        start = int(ends[0]) - 1 if size > MAX_EVENT_BYTES else 0  # It is then left blank.
        joined = b"".join([*unfinished, memoryview(block)[start : ends[-1]]])
        bounds = np.concatenate([[0], ends + (len(joined) - ends[-1])])
        unfinished, size = [block[ends[-1] :]], len(block) - int(ends[-1])
        yield _drop_blank_lines(JsonTexts(joined, bounds, np.arange(number, number + len(ends))))
        number += len(ends)


def _drop_blank_lines(lines: JsonTexts) -> JsonTexts:
    sizes = np.diff(lines.bounds) - 1
    if sizes.min() > 1:
        return lines
    is_return = np.frombuffer(lines.joined, np.uint8)[lines.bounds[:-1]] == _RETURN
    return lines.take(np.flatnonzero(sizes > is_return))


def _split_items(blocks: Iterator[bytes], name: str) -> Iterator[JsonTexts]:
    """Each item of an array, or each object that `jq` would print.

    Nothing marks where the next item starts after a damaged one, so that ends the file.
    """
    splitter, decoder = _ItemSplitter(), codecs.getincrementaldecoder("utf-8")("surrogateescape")
    try:
        for block in blocks:
            yield splitter.feed(decoder.decode(block))
        yield splitter.feed(decoder.decode(b"", final=True), is_last=True)
    except InvalidEvent as error:
        raise InvalidData(f"{name}: item {splitter.count + 1}: {error}") from None
    if splitter.pending:
        raise InvalidData(
            f"{name}: item {splitter.count + 1} is not valid JSON ({splitter.problem}) "
            "or is cut off"
        )
    if splitter.in_array:
        raise InvalidData(f"{name}: cut off after item {splitter.count}; the array is never closed")


class _ItemSplitter:
    def __init__(self) -> None:
        self.pending = self.problem = ""
        self.count = 0
        self.in_array = False
        self._decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
        self._failed_size = 0  # Of a large item, when it was last tried.

    def feed(self, more: str, *, is_last: bool = False) -> JsonTexts:
        """Raises `InvalidEvent` for an unfinished item that is already past a limit."""
        if len(self.pending) == self._failed_size:
            check_limits(self.pending)
        text = self.pending = self.pending + more
        # Trying a huge item again after every block would take quadratic time.
        if len(text) <= min(2 * self._failed_size, MAX_EVENT_BYTES) and not is_last:
            return JsonTexts.from_list([], [])
        items, at = [], 0
        while (gap := _BETWEEN_VALUES.match(text, at)) and (at := gap.end()) < len(text):
            if text[at] == ("]" if self.in_array else "["):
                self.in_array, at = not self.in_array, at + 1
                continue
            try:
                _, end = self._decoder.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                self.problem = getattr(error, "msg", "nested too deeply")
                break
            items.append(text[at:end].encode(errors="surrogateescape"))
            at = end
        self.pending, self.count = text[at:], self.count + len(items)
        self._failed_size = len(self.pending) if len(self.pending) > _BLOCK_BYTES else 0
        return JsonTexts.from_list(items, range(self.count - len(items) + 1, self.count + 1))
