"""Adding events up by window and key. The archive and the stream both go through here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.jit.decorators import inline, kernel
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.windows.keys import LEFT_OUT, SPARE_KEYS, KeyEncoder
from rulecast_stream.windows.totals import LARGEST_NUMBER, Totals, add_exactly

_LANE, _START, _KEY, _EVENTS, _COUNTED = range(5)
_FIRST_SLOTS = 1024
_NO_NUMBERS = np.empty(0)

_add_exactly = inline(add_exactly)


@dataclass(frozen=True)
class WindowTotals:
    """One row for each lane, window and key that had an event, in no particular order."""

    keys: list[str | None]  # [None] for a series with no key.
    lanes: Indexes
    starts_ms: Indexes
    key_numbers: Indexes  # Into `keys`.
    events: Indexes
    counted: Indexes
    sums: NDArray[np.float64]  # By row: the total and its remainder.

    def __iter__(self) -> Iterator[tuple[int, int, str | None, Totals]]:
        """Each row's lane, window start, key and totals."""
        keys = [self.keys[number] for number in self.key_numbers.tolist()]
        totals = map(Totals, self.events.tolist(), self.counted.tolist(), *self.sums.T.tolist())
        return zip(self.lanes.tolist(), self.starts_ms.tolist(), keys, totals, strict=True)


class WindowAggregator:
    """Running totals of one series. A batch costs no Python work per event, window or known key.

    `keys` are always told apart, and so are up to `spare_keys` others between two drains.
    `left_out` counts the events whose key was past that, too long, or no text.
    """

    _cells: Indexes
    _sums: NDArray[np.float64]
    _used: int

    def __init__(
        self,
        settings: SeriesSettings,
        keys: Iterable[str] = (),
        *,
        spare_keys: int = SPARE_KEYS,
        secrets: Secrets = DEFAULT_SECRETS,
    ) -> None:
        settings.refuse_secrets(secrets)
        self.fields = settings.fields
        self.keys = list(keys)  # A change takes effect at the next drain.
        self.left_out = 0
        self._settings = settings
        self._numbers = KeyEncoder(spare_keys)
        self._evaluator = _evaluator(settings)
        self._clear()

    def add(
        self,
        columns: Columns,
        times_ms: Indexes,
        keep: Mask | None = None,
        lanes: Indexes | None = None,
    ) -> None:
        """Count the rows that `keep` marks and whose time is not negative.

        `columns` hold at least `fields`. Rows of different `lanes` (partitions) stay apart.
        """
        wanted, counted = self.select(columns)
        wanted = wanted & (times_ms >= 0) if keep is None else wanted & (times_ms >= 0) & keep
        numbers = columns.as_numbers(self._settings.field) if self._settings.field else _NO_NUMBERS
        zeros = np.zeros(columns.rows, np.int64)
        rows = np.stack([zeros if lanes is None else lanes, times_ms, zeros], dtype=np.int64)
        if self._settings.key:
            rows[_KEY] = self._numbers.of(columns, self._settings.key, wanted)
            self.left_out += int(np.count_nonzero(wanted & (rows[_KEY] == LEFT_OUT)))
            wanted &= rows[_KEY] != LEFT_OUT
        self._cells, self._sums, self._used = _add_rows(
            self._cells,
            self._sums,
            self._used,
            self._settings.interval_ms,
            rows,
            wanted,
            counted,
            numbers,
        )

    def absorb(self, other: WindowTotals) -> None:
        """Add the totals of a tally that has the same `keys`, and no spare ones."""
        places = np.stack([other.lanes, other.starts_ms, other.key_numbers])
        counts = np.stack([other.events, other.counted])
        while 2 * (self._used + len(other.events)) >= len(self._cells):
            self._cells, self._sums = _doubled(self._cells, self._sums)
        self._used += _add_totals(self._cells, self._sums, places, counts, other.sums)

    def select(self, columns: Columns) -> tuple[Mask, Mask]:
        """The rows that meet `where`, and those that also meet `matching`."""
        if self._evaluator is None:
            return np.ones(columns.rows, np.bool_), np.zeros(columns.rows, np.bool_)
        verdicts = self._evaluator.evaluate(columns)
        return verdicts.in_scope, verdicts.flagged

    def drain(self) -> WindowTotals:
        """Give what was added since the last drain, and forget it."""
        used = self._cells[:, _EVENTS] > 0
        lanes, starts_ms, key_numbers, events, counted = self._cells[used].T
        keys: list[str | None] = [*self._numbers.keys] if self._settings.key else [None]
        tallied = WindowTotals(
            keys, lanes, starts_ms, key_numbers, events, counted, self._sums[used]
        )
        self._clear()
        return tallied

    def _clear(self) -> None:
        self._cells = np.zeros((_FIRST_SLOTS, 5), np.int64)
        self._sums = np.zeros((_FIRST_SLOTS, 2))
        self._used = 0
        self._numbers.renew(self.keys)


def _evaluator(settings: SeriesSettings) -> Evaluator | None:
    where, matching = (
        [condition.model_dump(exclude_unset=True) for condition in group]
        for group in (settings.where, settings.matching)
    )
    if not where and not matching:
        return None
    return Evaluator(
        parse_document({"where": where, "or": [{"and": matching}] if matching else []})
    )


@inline
def _slot_of(cells: Indexes, lane: int, start_ms: int, key: int) -> int:
    """The slot that holds this cell, or the empty one where it belongs."""
    mixed = (((start_ms * HASH_MULTIPLIER) >> 20) + (lane << 24) + key) * HASH_MULTIPLIER
    slot = (mixed >> 32) & (len(cells) - 1)
    while cells[slot, _EVENTS] and not (
        cells[slot, _START] == start_ms and cells[slot, _KEY] == key and cells[slot, _LANE] == lane
    ):
        slot = (slot + 1) & (len(cells) - 1)
    return slot


@inline
def _claimed_slot(cells: Indexes, lane: int, start_ms: int, key: int) -> int:
    slot = _slot_of(cells, lane, start_ms, key)
    cells[slot, _LANE], cells[slot, _START], cells[slot, _KEY] = lane, start_ms, key
    return slot


@inline
def _add_to_sum(sums: NDArray[np.float64], slot: int, number: float) -> None:
    total, lost = _add_exactly(sums[slot, 0], number)
    sums[slot, 0], sums[slot, 1] = _add_exactly(total, lost + sums[slot, 1])


@kernel
def _add_totals(
    cells: Indexes,
    sums: NDArray[np.float64],
    places: Indexes,
    counts: Indexes,
    more: NDArray[np.float64],
) -> int:
    """The table must have room. Gives how many of its slots are newly used."""
    fresh = 0
    for row in range(len(more)):
        slot = _claimed_slot(cells, places[_LANE, row], places[_START, row], places[_KEY, row])
        fresh += not cells[slot, _EVENTS]
        cells[slot, _EVENTS] += counts[0, row]
        cells[slot, _COUNTED] += counts[1, row]
        _add_to_sum(sums, slot, more[row, 0])
        _add_to_sum(sums, slot, more[row, 1])
    return fresh


@kernel
def _doubled(cells: Indexes, sums: NDArray[np.float64]) -> tuple[Indexes, NDArray[np.float64]]:
    more_cells, more_sums = np.zeros((2 * len(cells), 5), np.int64), np.zeros((2 * len(cells), 2))
    for old in range(len(cells)):
        if cells[old, _EVENTS]:
            slot = _slot_of(more_cells, cells[old, _LANE], cells[old, _START], cells[old, _KEY])
            for column in range(5):
                more_cells[slot, column] = cells[old, column]
            more_sums[slot, 0], more_sums[slot, 1] = sums[old, 0], sums[old, 1]
    return more_cells, more_sums


@kernel
def _add_rows(
    cells: Indexes,
    sums: NDArray[np.float64],
    used: int,
    interval_ms: int,
    rows: Indexes,
    wanted: Mask,
    counted: Mask,
    numbers: NDArray[np.float64],
) -> tuple[Indexes, NDArray[np.float64], int]:
    """`cells` and `sums` are one hash table, which is kept at most half full."""
    start_ms = 0
    for row in range(len(wanted)):
        if not wanted[row]:
            continue
        if 2 * used >= len(cells):
            cells, sums = _doubled(cells, sums)
        lane, time_ms, key = rows[_LANE, row], rows[_START, row], rows[_KEY, row]
        if not 0 <= time_ms - start_ms < interval_ms:  # Neighbours mostly share a window.
            start_ms = time_ms - time_ms % interval_ms
        slot = _claimed_slot(cells, lane, start_ms, key)
        used += not cells[slot, _EVENTS]
        cells[slot, _EVENTS] += 1
        cells[slot, _COUNTED] += counted[row]
        if len(numbers) and not np.isnan(numbers[row]):
            _add_to_sum(sums, slot, min(max(numbers[row], -LARGEST_NUMBER), LARGEST_NUMBER))
            cells[slot, _COUNTED] += 1
    return cells, sums, used
