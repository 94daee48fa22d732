"""Decoding messages into columns with orjson. No kernel sees their bytes."""

from collections.abc import Callable, Sequence
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.kernels.cells import ARRAY, FALSE, MISSING, NUMBER, OTHER, STRING, TRUE
from rulecast_stream.columns.lookups import lookup_all
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER, Event, ancestors
from rulecast_stream.core.errors import InvalidEvent

# Decoded events can take forty times their size, so only a chunk of them is held at once.
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 18, 256

_KINDS = {
    NoneType: MISSING,
    int: NUMBER,
    float: NUMBER,
    str: STRING,
    bool: TRUE,
    list: ARRAY,
    dict: OTHER,
}


def parse_rows(
    columns: Columns, rows: Sequence[int], message: Callable[[int], bytes]
) -> dict[int, InvalidEvent]:
    """Fill these rows, whose cells must be missing. Return the errors of the invalid ones.

    Only strings, and integers past 2^53, get text; the spans of other cells are empty.
    """
    rejected: dict[int, InvalidEvent] = {}
    if not rows:
        return rejected
    parents = set(chain.from_iterable(map(ancestors, columns.fields)))
    chunk: dict[int, Event] = {}
    size = 0
    for row in rows:
        size += len(raw := message(row))
        try:
            chunk[row] = parse_event(raw)
        except InvalidEvent as error:
            rejected[row] = InvalidEvent(error.cause, error.detail)  # A copy with no traceback.
        if size >= _CHUNK_BYTES or len(chunk) == _CHUNK_ROWS or row == rows[-1]:
            if values := _values_by_slot(list(chunk.values()), columns.slots, parents):
                _store(columns, np.fromiter(chunk, np.int64), values)
            chunk, values, size = {}, {}, 0
    return rejected


def _values_by_slot(
    events: list[Event], slots: dict[str, int], parents: set[str]
) -> dict[int, list[Any]]:
    """What `lookup` gives for each event and field, but a whole field at a time where it can.

    It cannot for a field that holds an object, or whose path is spelt in more than one way.
    """
    found: dict[str, list[Any]] = {}
    need_lookup: set[str] = set()
    pending = [("", events)]
    while pending:
        prefix, objects = pending.pop()
        for key in set().union(*objects):
            path = prefix + key
            if "." in key:
                need_lookup.update(ancestors(path))
            if path not in slots and path not in parents:
                continue
            values = [each.get(key) for each in objects]
            has_objects = dict in map(type, values)
            if has_objects or path in found:
                need_lookup.add(path)
            if has_objects and path in parents:
                pending.append((f"{path}.", [v if type(v) is dict else {} for v in values]))
            found[path] = values
    if events and (fields := list(need_lookup & slots.keys())):
        by_field = zip(*(lookup_all(event, fields) for event in events), strict=True)
        found |= zip(fields, map(list, by_field), strict=True)
    return {slots[path]: values for path, values in found.items() if path in slots}


def _store(columns: Columns, rows: Indexes, values_by_slot: dict[int, list[Any]]) -> None:
    flat = list(chain.from_iterable(values_by_slot.values()))
    values = np.fromiter(flat, object, len(flat))
    kinds = np.frombuffer(bytearray(map(_KINDS.__getitem__, map(type, flat))), np.uint8)
    is_number, is_string, is_array, is_boolean = (kinds == k for k in (NUMBER, STRING, ARRAY, TRUE))
    kinds[is_boolean] = np.where(values[is_boolean].astype(np.bool_), TRUE, FALSE)
    numbers, sizes = np.zeros(len(flat)), np.zeros(len(flat), np.int64)
    numbers[is_number] = values[is_number]
    numbers[is_array] = list(map(len, values[is_array]))
    for cell in np.flatnonzero(np.abs(numbers) > MAX_WHOLE_NUMBER).tolist():
        if type(flat[cell]) is int:
            values[cell], is_string[cell] = str(flat[cell]), True
    texts = list(map(str.encode, values[is_string].tolist()))
    sizes[is_string] = np.fromiter(map(len, texts), np.int64, len(texts))
    ends = sizes.cumsum() + columns.add_text(b"".join(texts))
    cells = np.add.outer(np.fromiter(values_by_slot, np.int64) * columns.rows, rows).ravel()
    columns.kinds.reshape(-1)[cells], columns.numbers.reshape(-1)[cells] = kinds, numbers
    spans = columns.spans.reshape(-1, 2)
    spans[cells, 0], spans[cells, 1] = ends - sizes, ends
