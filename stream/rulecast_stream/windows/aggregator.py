"""A series' totals by partition, window and key, for both archive and stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats, Indexes, Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.rules.document import parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.windows.group_by import GroupBy
from rulecast_stream.windows.keys import LEFT_OUT, SPARE_KEYS, KeyEncoder
from rulecast_stream.windows.totals import LARGEST_NUMBER, Totals


@dataclass(frozen=True)
class WindowTotals:
    """One row for each partition, window and key that had an event, in no particular order."""

    keys: list[str | None]  # [None] for a series with no key.
    partitions: Indexes
    starts_ms: Indexes
    key_numbers: Indexes  # Indexes into `keys`.
    events: Indexes
    counted: Indexes
    sums: Floats  # By row: the total and its remainder.

    def __iter__(self) -> Iterator[tuple[int, int, str | None, Totals]]:
        """Each row's partition, window start, key and totals."""
        keys = [self.keys[number] for number in self.key_numbers.tolist()]
        totals = map(Totals, self.events.tolist(), self.counted.tolist(), *self.sums.T.tolist())
        return zip(self.partitions.tolist(), self.starts_ms.tolist(), keys, totals, strict=True)


class WindowAggregator:
    """Running totals of one series. A batch costs no Python work per event, window or known key.

    It always tracks `keys`, and up to `spare_keys` others between two drains. `left_out` counts the
    events whose key was beyond that limit, too long, or not text.
    """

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
        self._encoder = KeyEncoder(spare_keys, secrets)
        self._evaluator = _evaluator(settings)
        self._clear()

    def add(
        self,
        columns: Columns,
        times_ms: Indexes,
        keep: Mask | None = None,
        partitions: Indexes | None = None,
    ) -> None:
        """Count the rows that `keep` selects and whose time is not negative.

        `columns` must include `fields`. `partitions` numbers each row's partition, by default 0.
        """
        wanted, counted = self.select(columns)
        wanted = wanted & (times_ms >= 0) if keep is None else wanted & (times_ms >= 0) & keep
        keys = np.zeros((3, columns.rows), np.int64)
        keys[0] = 0 if partitions is None else partitions
        keys[1] = times_ms // self._settings.interval_ms * self._settings.interval_ms
        if self._settings.key:
            keys[2] = self._encoder.encode(columns, self._settings.key, wanted)
            self.left_out += int(np.count_nonzero(wanted & (keys[2] == LEFT_OUT)))
            wanted &= keys[2] != LEFT_OUT
        sums = []
        if self._settings.field:
            numbers = columns.as_numbers(self._settings.field)
            counted, sums = ~np.isnan(numbers), [numbers.clip(-LARGEST_NUMBER, LARGEST_NUMBER)]
        self._groups.add(keys, [wanted, counted], sums, wanted=wanted)

    def merge(self, other: WindowTotals) -> None:
        """Add the totals of an aggregator that has the same `keys`, and no spare ones."""
        keys = other.partitions, other.starts_ms, other.key_numbers
        sums = [other.sums] if self._settings.field else []
        self._groups.add(keys, [other.events, other.counted], sums)

    def select(self, columns: Columns) -> tuple[Mask, Mask]:
        """The rows that meet `where`, and those that also meet `matching`."""
        if self._evaluator is None:
            return np.ones(columns.rows, np.bool_), np.zeros(columns.rows, np.bool_)
        verdicts = self._evaluator.evaluate(columns)
        return verdicts.in_scope, verdicts.flagged

    def drain(self) -> WindowTotals:
        """Return the totals since the last drain, and reset them."""
        (partitions, starts_ms, key_numbers), groups = self._groups.keys, self._groups
        events, counted = groups.counts
        keys: list[str | None] = [*self._encoder.keys] if self._settings.key else [None]
        sums = groups.sums[0] if self._settings.field else np.zeros((len(groups), 2))
        self._clear()
        return WindowTotals(keys, partitions, starts_ms, key_numbers, events, counted, sums)

    def _clear(self) -> None:
        self._groups = GroupBy(3, counts=2, sums=1 if self._settings.field else 0)
        self._encoder.reset(self.keys)


def _evaluator(settings: SeriesSettings) -> Evaluator | None:
    where, matching = (
        [condition.model_dump(exclude_unset=True) for condition in group]
        for group in (settings.where, settings.matching)
    )
    if not where and not matching:
        return None
    rules = [{"and": matching}] if matching else []
    return Evaluator(parse_document({"where": where, "or": rules}))
