"""Reading single cells as Python values, which costs far less than decoding their events."""

from collections.abc import Callable
from typing import Any

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.kernels.cells import FALSE, MISSING, NUMBER, STRING, TRUE
from rulecast_stream.columns.values import Event, lookup

_CONSTANTS = {MISSING: None, TRUE: True, FALSE: False}


class CellValues:
    """`event_at` decodes a row's whole event. It is called only for what the columns lack."""

    def __init__(self, columns: Columns, event_at: Callable[[int], Event]) -> None:
        self._slots, self._rows, self._text = columns.slots, columns.rows, columns.text
        # Indexing a memory view is several times as fast as indexing an array.
        self._kinds = columns.kinds.ravel().data
        self._numbers = columns.numbers.ravel().data
        self._spans = columns.spans.ravel().data
        self._event_at = event_at
        self._latest: tuple[int, Event] = -1, {}

    def read(self, row: int, field: str) -> Any:
        """As `lookup` would, except that every number is a float."""
        if (slot := self._slots.get(field)) is not None:
            cell = slot * self._rows + row
            kind = self._kinds[cell]
            if kind == NUMBER:
                return self._numbers[cell]
            if kind == STRING:
                text = self._text[self._spans[2 * cell] : self._spans[2 * cell + 1]]
                return text.decode("utf-8", "surrogatepass")
            if kind in _CONSTANTS:
                return _CONSTANTS[kind]
        return lookup(self.event(row), field)

    def event(self, row: int) -> Event:
        if self._latest[0] != row:
            self._latest = row, self._event_at(row)
        return self._latest[1]
