"""`Profiler`: all that is remembered of the entities of one kind, live and in training."""

from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.detectors.entities.kernels.profiles import FLAGS, TIME_S
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.known_values import KnownValues
from rulecast_stream.detectors.entities.measures import Measure
from rulecast_stream.detectors.entities.snapshot import Arrays, nested, part_of
from rulecast_stream.detectors.entities.store import ProfileStore
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity


class FirstRows(NamedTuple):
    measure: Measure
    known: int  # Events with a value, of entities that were known.
    rows: Indexes  # Those whose value is new to their entity.


class Profiler:
    def __init__(self, kind: EntityKind, plan: Indexes, shards: int = 1) -> None:
        self.kind = kind
        max_tracked = -(-kind.max_tracked // shards)
        self.store = ProfileStore(plan, max_tracked)
        self._known = {each.name: KnownValues(max_tracked) for each in kind.firsts}

    def mark_firsts(self, activity: Activity, wanted: Mask, table: Indexes) -> list[FirstRows]:
        """Flag the new values in `table`. A failed attempt makes no value known."""
        found = []
        for measure in self.kind.firsts:
            if (values := activity.codes.get(measure.source)) is None:
                continue
            rows = (wanted & (values >= 0) & (activity[dim.FAILED] != 1)).nonzero()[0]
            if len(rows):
                entities, times_s = activity[self.kind.dimension][rows], table[:, TIME_S][rows]
                known, new = self._known[measure.name].add(entities, values[rows], times_s)
                if len(firsts := rows[new]):
                    table[firsts, FLAGS] |= measure.flag
                found.append(FirstRows(measure, int(activity.events[rows].dot(known)), firsts))
        return found

    def tidy(self, now_s: int) -> int:
        for known in self._known.values():
            known.tidy(now_s)
        return self.store.tidy(now_s)

    def to_arrays(self) -> Arrays:
        parts = {name: known.to_arrays() for name, known in self._known.items()}
        return nested(parts | {"store": self.store.to_arrays()}) | {"measures": self._names}

    def restore(self, arrays: Arrays) -> bool:
        """False if the settings have changed its measures. Its profiles then start anew."""
        for name, known in self._known.items():
            if part := part_of(arrays, name):
                known.restore(part)
        if fits := np.array_equal(arrays.get("measures", []), self._names):
            self.store.restore(part_of(arrays, "store"))
        return fits

    @property
    def _names(self) -> Indexes:
        return np.array([each.name for each in self.kind.measures])
