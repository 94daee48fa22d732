"""Exact Python values, for the few events and cells that the kernels cannot archive alone."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from rulecast_stream.columns.kernels.cells import ARRAY, NUMBER
from rulecast_stream.columns.scanner import ScanResult
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER, Event, flatten

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MAYBE_PAST_64_BITS = b"0" * 19


class ExactEvents:
    """A batch's readable events, each parsed and flattened when it is first asked for."""

    def __init__(self, messages: list[bytes]) -> None:
        self._messages = messages
        self._flattened: dict[int, Event] = {}

    def flattened(self, row: int) -> Event:
        if row not in self._flattened:
            self._flattened[row] = flatten(load_exactly(self._messages[row]))
        return self._flattened[row]

    def fill_missing_spans(self, scan: ScanResult, secrets: Secrets) -> None:
        """Gives JSON text to the array and large-number cells that orjson decoded without any."""
        if not scan.left_to_orjson:
            return
        columns = scan.columns
        rows = np.flatnonzero(~scan.complete)
        kinds, spans = columns.kinds[:, rows], columns.spans[:, rows]
        is_large = (kinds == NUMBER) & (np.abs(columns.numbers[:, rows]) > MAX_WHOLE_NUMBER)
        slots, index = np.nonzero((is_large | (kinds == ARRAY)) & (spans[..., 0] == spans[..., 1]))
        fields = (columns.fields[slot] for slot in slots.tolist())
        texts = [
            secrets.to_json(self.flattened(row)[field], field)
            for field, row in zip(fields, rows[index].tolist(), strict=True)
        ]
        sizes = np.fromiter(map(len, texts), np.int64, len(texts))
        ends = sizes.cumsum() + columns.add_text(b"".join(texts))
        columns.spans[slots, rows[index]] = np.column_stack([ends - sizes, ends])


def load_exactly(valid_json: bytes) -> Any:
    """orjson rounds integers past 64 bits, which the standard library keeps."""
    if _MAYBE_PAST_64_BITS in valid_json.translate(_DIGITS_AS_ZEROS):
        with suppress(RecursionError):
            return json.loads(valid_json)
    return orjson.loads(valid_json)
