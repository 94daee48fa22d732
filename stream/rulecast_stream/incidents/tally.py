"""Counts of events for the heaviest values of one dimension, in bounded memory."""

from itertools import islice

import numpy as np
from pydantic import BaseModel

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.windows.dimensions import ABSENT

_KEPT = 2000


def totals_by_code(codes: Indexes, events: Indexes) -> tuple[Indexes, Indexes]:
    """Each code but `ABSENT` and its events, the heaviest first and then by code."""
    known = codes != ABSENT
    distinct, inverse = np.unique(codes[known], return_inverse=True)
    totals = np.bincount(inverse, events[known], len(distinct)).astype(np.int64)
    order = np.argsort(-totals, kind="stable")
    return distinct[order], totals[order]


class Tally(BaseModel):
    events: dict[int, int] = {}
    lowest: list[int] = []  # Codes are hashes, so the lowest ones tell how many there are.

    def add(self, codes: Indexes, events: Indexes) -> None:
        codes, totals = totals_by_code(codes, events)
        counts = self.events
        for code, total in zip(codes[:_KEPT].tolist(), totals[:_KEPT].tolist(), strict=True):
            counts[code] = counts.get(code, 0) + total
        if len(counts) > 2 * _KEPT:
            self.events = dict(self.heaviest(_KEPT))
        if len(self.lowest) == _KEPT:
            codes = codes[codes < self.lowest[-1]]
        if len(codes):
            self.lowest = list(
                islice(sorted({*self.lowest, *np.sort(codes)[:_KEPT].tolist()}), _KEPT)
            )

    def heaviest(self, count: int | None) -> list[tuple[int, int]]:
        return sorted(self.events.items(), key=lambda item: (-item[1], item[0]))[:count]

    @property
    def distinct(self) -> int:
        """Exact up to 2,000, and within about 2% above that."""
        if len(self.lowest) < _KEPT:
            return len(self.lowest)
        return round((_KEPT - 1) * 2**63 / self.lowest[-1])
