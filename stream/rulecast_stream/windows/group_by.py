"""The one aggregation: a hash group-by over columns of 64-bit integers."""

from collections.abc import Sequence
from secrets import randbits
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.windows.kernels import groups as kernels

Keys = Indexes | Sequence[Indexes]  # By column, then by row.

_Array = TypeVar("_Array", bound=NDArray[Any])

_INITIAL_SLOTS = 256
# No result depends on it. It keeps a client from sending keys that all take one slot.
_SEED = randbits(63)
# Columns that lie a power of two apart would compete for the same lines of the CPU cache.
_SPARE_ITEMS = 8


class KeyIndex:
    """Numbers distinct keys of `width` integers from 0, in the order of their first rows.

    It has room for `expected` keys before it must grow.
    """

    def __init__(self, width: int, expected: int = 0) -> None:
        self._slots = np.zeros(max(2 << expected.bit_length(), _INITIAL_SLOTS), np.int64)
        self._known = np.empty((width, len(self._slots) // 2 + _SPARE_ITEMS), np.int64)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def keys(self) -> Indexes:
        """By column, then by group."""
        return self._known[:, : self._count]

    def number(self, keys: Keys, wanted: Mask | None = None) -> Indexes:
        """Each row's group, which is added if it is new; -1 for a row that is not wanted."""
        return self._probe(keys, wanted, adds=True)

    def find(self, keys: Keys) -> Indexes:
        """Each row's group; -1 where there is none."""
        return self._probe(keys, None, adds=False)

    def first_rows(self, groups: Indexes, first_group: int = 0) -> Indexes:
        """Given the last result of `number`: the row that added each group from `first_group`."""
        firsts = np.empty(self._count - first_group, np.int64)
        kernels.find_firsts(groups, first_group, firsts)
        return firsts

    def _probe(self, keys: Keys, wanted: Mask | None, *, adds: bool) -> Indexes:
        table = _plain(keys, np.int64)
        groups, row = np.empty(table.shape[1], np.int64), 0
        wanted = np.ones(len(groups), np.bool_) if wanted is None else _plain(wanted, np.bool_)
        if table.shape != (len(self._known), len(wanted)):
            raise ValueError(f"expected {len(self._known)} keys for each of {len(wanted)} rows")
        kernels.hash_rows(table, wanted, _SEED, groups)
        while True:
            row, self._count = kernels.number_rows(
                self._slots, self._known, self._count, table, groups, row, adds
            )
            if row == len(groups):
                return groups
            self._grow()

    def _grow(self) -> None:
        # Small tables grow faster, since for them the calls cost more than the memory.
        slots = np.zeros(len(self._slots) * (8 if len(self._slots) < 2**17 else 2), np.int64)
        kernels.copy_slots(self._slots, slots)
        known = np.empty((len(self._known), len(slots) // 2 + _SPARE_ITEMS), np.int64)
        known[:, : self._count] = self.keys
        self._slots, self._known = slots, known


class GroupBy:
    """Running totals by key. Each group has some counts, some sums, and its least example."""

    def __init__(
        self, width: int, counts: int = 1, sums: int = 0, example_items: int = 0, expected: int = 0
    ) -> None:
        self._index, self._expected = KeyIndex(width, expected), expected
        self._counts = [np.zeros(0, np.int64)] * counts
        self._sums = [np.zeros((0, 2))] * sums
        self._examples = np.zeros((0, example_items), np.int64)

    def __len__(self) -> int:
        return len(self._index)

    @property
    def keys(self) -> Indexes:
        """By column, then by group."""
        return self._index.keys

    @property
    def counts(self) -> list[Indexes]:
        return [counts[: len(self)] for counts in self._counts]

    @property
    def sums(self) -> list[Floats]:
        """Each is by group: the total, and the remainder that rounding left out of it."""
        return [sums[: len(self)] for sums in self._sums]

    @property
    def examples(self) -> Indexes:
        """By group, then by item."""
        return self._examples[: len(self)]

    def add(
        self,
        keys: Keys,
        counts: Sequence[Indexes | Mask],
        sums: Sequence[Floats] = (),
        examples: Indexes | None = None,
        wanted: Mask | None = None,
    ) -> None:
        """Add rows. Each of `sums` has a number, or a total and a remainder, for each row."""
        first_group = len(self)
        groups = self._index.number(keys, wanted)
        if any(len(each) != len(groups) for each in (*counts, *sums, examples) if each is not None):
            raise ValueError(f"expected a value for each of {len(groups)} rows")
        if len(self) > len(self._examples):
            self._grow(max(len(self), 2 * len(self._examples), self._expected))
        for column, totals in zip(counts, self._counts, strict=True):
            kernels.add_counts(groups, _plain(column, np.int64), totals)
        for numbers, pairs in zip(sums, self._sums, strict=True):
            for part in np.atleast_2d(numbers.T):
                kernels.add_numbers(groups, _plain(part, np.float64), pairs)
        if examples is not None:
            kernels.keep_least(groups, first_group, _plain(examples, np.int64), self._examples)

    def _grow(self, size: int) -> None:
        self._counts = [extended(counts, size) for counts in self._counts]
        self._sums = [extended(sums, size) for sums in self._sums]
        self._examples = extended(self._examples, size)


def distinct_rows(keys: Keys) -> tuple[Indexes, Indexes]:
    """The first row of each distinct key, and each row's index into those."""
    index = KeyIndex(len(keys))
    groups = index.number(keys)
    return index.first_rows(groups), groups


def dictionary_encode(values: Indexes) -> tuple[Indexes, Indexes]:
    """The distinct values in the order of their first rows, and each row's index into those."""
    index = KeyIndex(1)
    groups = index.number(values[None])
    return index.keys[0], groups


def is_among(values: Indexes, listed: Indexes | Sequence[int]) -> Mask:
    """`np.isin` in linear time."""
    index = KeyIndex(1)
    index.number([np.asarray(listed, np.int64)])
    found: Mask = index.find(values[None]) != kernels.NO_GROUP
    return found


def extended(array: _Array, size: int) -> _Array:
    """A copy with rows of zeros at its end."""
    longer: Any = np.zeros((size, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    result: _Array = longer
    return result


def _plain(values: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Numba would compile a kernel again for an array that is read-only or has gaps."""
    array = np.ascontiguousarray(values, dtype)
    return array if array.flags.writeable else array.copy()
