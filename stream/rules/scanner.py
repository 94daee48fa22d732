"""From JSON messages to columns: the kernel takes what it is sure of, and orjson the rest."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from stream.errors import InvalidEvent
from stream.rules.columns import Columns, Indexes, Mask
from stream.rules.kernels import scan
from stream.rules.kernels.cells import NUMBER
from stream.rules.kernels.leads import new_leads
from stream.rules.kernels.lexicon import Lexicon, build_lexicon
from stream.rules.kernels.memory import PADDING
from stream.rules.values import flatten, parse_event


@dataclass(frozen=True)
class Scan:
    columns: Columns
    rejected: dict[int, InvalidEvent]  # By row. Every field of such a row is missing.
    readable: Mask  # Rows that were not rejected.
    complete: Mask  # Rows that are sure to have no field besides the wanted ones.
    left_to_orjson: int


class Scanner:
    """Decodes a fixed set of fields from any number of batches."""

    def __init__(self, fields: Iterable[str]) -> None:
        self.fields = tuple(dict.fromkeys(fields))
        self._paths = _path_tree(self.fields)

    def scan(self, messages: Sequence[bytes]) -> Scan:
        """Never raises for a bad message: it is listed in `rejected`."""
        text = bytearray(b"\0").join([*messages, PADDING])
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        return self.scan_joined(text, sizes, messages.__getitem__)

    def scan_joined(self, text: bytearray, sizes: Indexes, message: Callable[[int], bytes]) -> Scan:
        """Scan events that are each followed by a zero byte, and all by `PADDING`.

        The columns take `text` over and change it, so `message` gives a row's own bytes.
        """
        columns = Columns(self.fields, len(sizes), text)
        outcomes = np.empty(len(sizes), np.uint8)
        scan.scan_events(
            columns.cells,
            sizes,
            self._paths,
            new_leads(),
            np.full(len(self._paths.entries) + 1, -1),
            np.empty((scan.MAX_DEPTH, 4), np.int64),
            np.empty(scan.KEY_BUFFER_BYTES, np.uint8),
            outcomes,
        )
        _finish_cells(columns)
        undecided = np.flatnonzero(outcomes == scan.UNDECIDED).tolist()
        events, rejected = {}, {}
        for row in undecided:
            try:
                events[row] = parse_event(message(row))
            except InvalidEvent as error:
                rejected[row] = error.with_traceback(None)
        columns.put_events(events.keys(), events.values())
        readable = np.ones(len(sizes), np.bool_)
        readable[list(rejected)] = False
        return Scan(columns, rejected, readable, outcomes == scan.SCANNED, len(undecided))


def _path_tree(fields: Sequence[str]) -> Lexicon:
    """Number the fields, then the root, then every other path on the way to a field."""
    nodes = {field: slot for slot, field in enumerate(fields)}
    root = len(fields)
    children: dict[tuple[int, str], int] = {}
    for field in fields:
        parent, keys = root, field.split(".")
        for depth, key in enumerate(keys, 1):
            child = nodes.setdefault(".".join(keys[:depth]), len(nodes) + 1)
            children[parent, key] = child
            parent = child
    return build_lexicon(children)


def _finish_cells(columns: Columns) -> None:
    kinds = columns.kinds.reshape(-1)
    if kinds.max(initial=0) < scan.LONG_NUMBER:
        return
    if len(numbers := np.flatnonzero(kinds == scan.LONG_NUMBER)):
        columns.convert_long_numbers(numbers)
        kinds[numbers] = NUMBER
    if len(objects := np.flatnonzero(kinds == scan.OBJECT)):
        values = orjson.loads(f"[{','.join(columns.span_texts(objects).to_pylist())}]")
        columns.put(objects, [flatten(value) or None for value in values])
    scan.unescape_cells(columns.cells)
