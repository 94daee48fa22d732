"""`KnownValues`: the values that each entity has had, such as an account's countries."""

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.detectors.entities.snapshot import Arrays
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.group_by import KeyIndex, extended

MEMORY_S = 30 * 24 * 3600

_SWEEP_S = 6 * 3600
_KEYS_PER_ENTITY = 3
_KEPT = 0.75


class KnownValues:
    """It forgets a value a month after its last use, and past its cap the least recent first."""

    def __init__(self, max_tracked: int) -> None:
        self._max_keys = _KEYS_PER_ENTITY * max_tracked
        self._index = KeyIndex(2)  # An entity and a value, or `ABSENT` for the entity itself.
        self._first_s = self._last_s = np.zeros(0, np.int64)
        self._swept = 0

    def add(self, entities: Indexes, values: Indexes, times_s: Indexes) -> tuple[Mask, Mask]:
        """For rows in time order: whether the entity was known, and whether its value is new.

        An entity's very first values are not new.
        """
        count, before = len(entities), len(self._index)
        keys = np.full((2, 2 * count), ABSENT)
        keys[0, :count] = keys[0, count:] = entities
        keys[1, count:] = values
        slots, times_s = self._index.number(keys), np.concatenate([times_s, times_s])
        if (size := len(self._index)) > len(self._first_s):
            self._first_s = extended(self._first_s, size * 3 // 2)
            self._last_s = extended(self._last_s, size * 3 // 2)
        if size > before:
            self._first_s[before:size] = times_s[self._index.first_rows(slots, before)]
        self._last_s[slots] = times_s
        is_old = self._first_s[slots] < times_s
        return is_old[:count], is_old[:count] > is_old[count:]

    def tidy(self, now_s: int) -> None:
        size = len(self._index)
        if size <= self._max_keys and now_s // _SWEEP_S == self._swept:
            return
        self._swept, last_s = now_s // _SWEEP_S, self._last_s[:size]
        kept = np.flatnonzero(now_s - last_s < MEMORY_S)
        if len(kept) > self._max_keys:
            entities, values = self._index.keys
            kept = np.lexsort((-values, entities, -last_s))[: int(_KEPT * self._max_keys)]
        if len(kept) < size:
            arrays = self.to_arrays()
            self.restore(arrays | {name: arrays[name][:, kept] for name in ("keys", "times")})

    def to_arrays(self) -> Arrays:
        times = np.stack([self._first_s, self._last_s])[:, : len(self._index)]
        return {"keys": self._index.keys, "times": times, "swept": np.array(self._swept)}

    def restore(self, arrays: Arrays) -> None:
        self._index = KeyIndex(2)
        self._index.number(arrays["keys"])
        self._first_s, self._last_s = arrays["times"]
        self._swept = int(arrays["swept"])
