"""`Peaks`: the highest figures that entities reached in some period."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes

LISTED = 100  # The most entities for each field.


class Peaks(NamedTuple):
    """Peaks merge in any order."""

    codes: Indexes
    values: Floats  # By entity, then by field. It is 0 unless it is above the field's floor.
    floors: Floats  # By field: the highest peak that is not listed.

    @classmethod
    def empty(cls, fields: int) -> "Peaks":
        return cls(np.empty(0, np.int64), np.empty((0, fields)), np.zeros(fields))

    @classmethod
    def merge(cls, parts: Sequence["Peaks"]) -> "Peaks":
        floors = np.max([part.floors for part in parts], axis=0)
        codes, rows = np.unique(np.concatenate([p.codes for p in parts]), return_inverse=True)
        values, first = np.zeros((len(codes), len(floors))), 0
        for part in parts:  # A code is in each part at most once.
            own = rows[first : first + len(part.codes)]
            values[own], first = np.maximum(values[own], part.values), first + len(own)
        crowded = np.flatnonzero((values > floors).sum(axis=0) > LISTED)
        if len(crowded):
            floors[crowded] = np.sort(values.T[crowded], axis=1)[:, -LISTED - 1]
        values *= values > floors
        kept = values.any(axis=1)
        return cls(codes[kept], values[kept], floors)

    def with_profiles(self, codes: Indexes, profiles: Floats) -> "Peaks":
        return self.merge([self, Peaks(codes, profiles, self.floors)])

    def at_rank(self, rank: int) -> Floats:
        """By field: the peak that is highest for a rank of 1."""
        if rank > len(self.codes):
            return self.floors
        found: Floats = np.maximum(np.sort(self.values, axis=0)[-rank], self.floors)
        return found
