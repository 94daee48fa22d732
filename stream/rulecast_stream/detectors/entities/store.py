"""`ProfileStore`: the last day's totals of each entity of one kind."""

from collections.abc import Iterator

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.detectors.entities.kernels import profiles as kernels
from rulecast_stream.detectors.entities.kernels.profiles import (
    LAST_S,
    SIZE,
    START,
    WEIGHT,
    EntityCells,
    LinkedRows,
)
from rulecast_stream.detectors.entities.measures import WINDOWS
from rulecast_stream.detectors.entities.snapshot import Arrays
from rulecast_stream.windows.group_by import KeyIndex, extended

_WINDOWS_S = np.array(list(WINDOWS.values()))
_CELLS_PER_ENTITY = 12  # On average, at the cap.
_MIN_CELLS = 100_000
_KEPT = 0.75  # The share of the cap that is left after an eviction.
_HALF_WEIGHT_S = 600  # An entity that has been idle this long weighs half as much.
_PROFILES_AT_ONCE = 4096


class ProfileStore:
    """It forgets an entity after a day of silence, and past its cap it drops the lightest."""

    def __init__(self, plan: Indexes, max_tracked: int) -> None:
        self.plan, self._max_tracked = plan, max_tracked
        self._max_cells = max(_CELLS_PER_ENTITY * max_tracked, _MIN_CELLS)
        self._index = KeyIndex(1)
        self._cells = _new_cells(np.zeros((0, 4), np.int64), 0)
        self._used = self._swept_hour = 0

    def __len__(self) -> int:
        return len(self._index)

    def add(
        self, codes: Indexes, wanted: Mask, table: Indexes, gates: Floats
    ) -> Iterator[tuple[Indexes, Floats]]:
        """Add rows that are in time order. The caller must exhaust the iterator.

        It yields the codes and the highest profiles of the entities that have any field above its
        gate. For one step's rows, those are their profiles at its end.
        """
        slots = self._index.number(codes[None], wanted)
        if len(self) > len(self._cells.blocks):
            blocks = extended(self._cells.blocks, len(self) * 3 // 2)
            self._cells = self._cells._replace(blocks=blocks)
        nexts = np.empty(len(slots), np.int32)
        rows = LinkedRows(table, slots, nexts, np.empty_like(slots), np.empty_like(slots))
        count, done = kernels.link_rows(rows, self._cells.blocks), 0
        while done < count:
            peaks = np.empty((min(count, _PROFILES_AT_ONCE) + 1, len(gates)))
            found = np.empty(len(peaks), np.int64)
            self._used, done, listed, needed = kernels.add_rows(
                self._cells,
                self._used,
                rows,
                done,
                count,
                self.plan,
                _WINDOWS_S,
                gates,
                peaks,
                found,
            )
            if needed:
                self._compact(self._blocks, needed)
            if listed:
                yield self._index.keys[0][found[:listed]], peaks[:listed]

    def read(self, codes: Indexes, now_s: int) -> Floats:
        """The profiles of those of these entities that it knows."""
        slots = self._index.find(codes[None])
        slots = slots[slots >= 0]
        profiles = np.empty((len(slots), len(self.plan) * len(WINDOWS)))
        kernels.read_profiles(self._cells, slots, now_s, self.plan, _WINDOWS_S, profiles)
        return profiles

    def values(self, code: int, measure: int) -> Indexes:
        """The codes behind one of a known entity's distinct counts."""
        start, size = self._blocks[self._index.find(np.array([[code]]))[0], [START, SIZE]]
        heads, bodies = (each[start : start + size] for each in self._cells[1:])
        found: Indexes = bodies[heads >> kernels.AGE_BITS == measure]
        return found

    def tidy(self, now_s: int) -> int:
        """Call it after each step. It returns how many entities it dropped for want of room."""
        if (hour := now_s // 3600) != self._swept_hour:
            self._swept_hour = hour
            self._keep(np.flatnonzero(now_s - self._blocks[:, LAST_S] < _WINDOWS_S[-1]))
        is_large = self._used > self._max_cells and self._blocks[:, SIZE].sum() > self._max_cells
        return self._evict(now_s) if is_large or len(self) > self._max_tracked else 0

    def to_arrays(self) -> Arrays:
        cells = _new_cells(self._blocks.copy(), self._blocks[:, SIZE].sum())
        kernels.copy_cells(self._cells, cells)
        return {
            "codes": self._index.keys,
            "blocks": np.ascontiguousarray(cells.blocks[:, SIZE:].T),  # Columns compress better.
            "heads": cells.heads,
            "bodies": cells.bodies,
            "swept": np.array(self._swept_hour),
        }

    def restore(self, arrays: Arrays) -> None:
        sizes = arrays["blocks"][0]
        blocks = np.ascontiguousarray(np.vstack([sizes.cumsum() - sizes, arrays["blocks"]]).T)
        self._cells = EntityCells(blocks, arrays["heads"], arrays["bodies"])
        self._used = len(self._cells.heads)
        self._swept_hour = int(arrays["swept"])
        self._index = KeyIndex(1)
        self._index.number(arrays["codes"])

    @property
    def _blocks(self) -> Indexes:
        return self._cells.blocks[: len(self)]

    def _evict(self, now_s: int) -> int:
        blocks = self._blocks
        weights = blocks[:, WEIGHT] / (_HALF_WEIGHT_S + np.abs(now_s - blocks[:, LAST_S]))
        heaviest = np.lexsort((self._index.keys[0], -weights))[: int(_KEPT * self._max_tracked)]
        kept = heaviest[blocks[heaviest, SIZE].cumsum() <= _KEPT * self._max_cells]
        self._keep(np.sort(kept))
        return len(blocks) - len(kept)

    def _keep(self, slots: Indexes) -> None:
        if len(slots) < len(self):
            codes, blocks = self._index.keys[:, slots], self._blocks[slots]
            self._index = KeyIndex(1)
            self._index.number(codes)
            self._compact(blocks, 0)

    def _compact(self, blocks: Indexes, needed: int) -> None:
        self._used = int(blocks[:, SIZE].sum())
        cells = _new_cells(blocks, (self._used + needed) * 4 // 3 + 4096)
        kernels.copy_cells(self._cells, cells)
        self._cells = cells


def _new_cells(blocks: Indexes, size: int) -> EntityCells:
    return EntityCells(blocks, np.empty(size, np.int32), np.empty(size, np.int64))
