"""From JSON messages to columns: the kernel decodes what it is sure of, and orjson the rest.

This is the only caller of the scan kernel. With `json_parser = "orjson"`, orjson decodes them all.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels import scan
from rulecast_stream.columns.kernels.cells import MISSING, NUMBER, OTHER
from rulecast_stream.columns.kernels.objects import SCANNED, UNDECIDED, UNWANTED, PathTree
from rulecast_stream.columns.kernels.scalars import LONG_NUMBER, OBJECT, flat_cells
from rulecast_stream.columns.kernels.string_table import build_string_table
from rulecast_stream.columns.orjson_parser import parse_rows
from rulecast_stream.columns.parser_switch import is_orjson_only
from rulecast_stream.columns.values import Event, flatten
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.jit.simd import PADDING


@dataclass(frozen=True)
class ScanResult:
    columns: Columns
    rejected: dict[int, InvalidEvent]  # By row. Every field of such a row is missing.
    readable: Mask  # Rows that were not rejected.
    complete: Mask  # Rows that the kernel decoded, and that have only wanted fields.
    left_to_orjson: int  # How many rows. Their arrays and most numbers have empty spans.


class Scanner:
    """Decodes a fixed set of fields from any number of batches."""

    def __init__(self, fields: Iterable[str], opaque: Container[str] = ()) -> None:
        """A row is `complete` whatever it has under the `opaque` ones of the fields."""
        self.fields = tuple(dict.fromkeys(fields))
        self._paths = _path_tree(self.fields, opaque)

    def scan(self, messages: Sequence[bytes], sizes: Indexes | None = None) -> ScanResult:
        """Never raises for a bad message: it is listed in `rejected`."""
        text = bytearray(b"\0").join([*messages, PADDING])
        if sizes is None:
            sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        return self.scan_joined(text, sizes, messages.__getitem__)

    def scan_joined(
        self, text: bytearray, sizes: Indexes, message: Callable[[int], bytes]
    ) -> ScanResult:
        """Scan events that are each followed by a zero byte, and all by `PADDING`.

        The columns may keep and overwrite `text`, so `message` returns a row's original bytes.
        """
        if is_orjson_only():
            columns = Columns(self.fields, len(sizes))
            outcomes = np.full(len(sizes), UNDECIDED, np.uint8)
        else:
            columns = Columns(self.fields, len(sizes), text)
            outcomes = np.empty(len(sizes), np.uint8)
            work = scan.new_workspace(self._paths, len(sizes))
            scan.scan_events(flat_cells(columns.cells), sizes, self._paths, work, outcomes)
            _finish_cells(columns)
        undecided = (outcomes == UNDECIDED).nonzero()[0].tolist()
        rejected = parse_rows(columns, undecided, message)
        readable = np.ones(len(sizes), np.bool_)
        if rejected:
            readable[list(rejected)] = False
        return ScanResult(columns, rejected, readable, outcomes == SCANNED, len(undecided))


def _path_tree(fields: Sequence[str], opaque: Container[str]) -> PathTree:
    """Number the fields, then the root, then every other path on the way to a field."""
    slots = {field: slot for slot, field in enumerate(fields)}
    root = len(fields)
    children: dict[tuple[int, str], int] = {}
    enclosing = [UNWANTED] * (root + 1)
    for field in fields:
        parent, end = root, -1
        for key in field.split("."):
            end += 1 + len(key)
            if (child := children.get((parent, key))) is None:
                child = children[parent, key] = slots.get(field[:end], len(enclosing))
                if child == len(enclosing):
                    enclosing.append(UNWANTED)
                enclosing[child] = parent if parent < root else enclosing[parent]
            parent = child
    return PathTree(
        build_string_table(children),
        np.array(enclosing, np.int64),
        np.argsort([-len(field) for field in fields]).astype(np.int64),
        np.array([field in opaque for field in fields], np.bool_),
    )


def _finish_cells(columns: Columns) -> None:
    kinds = columns.kinds.reshape(-1)
    if kinds.max(initial=0) < LONG_NUMBER:
        return
    if len(numbers := np.flatnonzero(kinds == LONG_NUMBER)):
        columns.convert_long_numbers(numbers)
        kinds[numbers] = NUMBER
    if len(objects := np.flatnonzero(kinds == OBJECT)):
        values = map(orjson.loads, columns.span_texts(objects).cast("large_binary").to_pylist())
        kinds[objects] = [OTHER if _has_a_field(value) else MISSING for value in values]
    scan.unescape_cells(columns.cells)


def _has_a_field(inner: Event) -> bool:
    for value in inner.values():
        if value is not None and type(value) is not dict:
            return True
    return bool(flatten(inner))
