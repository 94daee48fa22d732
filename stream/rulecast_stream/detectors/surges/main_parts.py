"""`MainParts`: the busiest routes, sections, countries and agents, and which of them has gone."""

from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.judge import HALF_LIFE_MINUTES
from rulecast_stream.detectors.surges.kernels.parts import RECENT_MINUTES, follow_parts
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.traits import SliceKey

GONE_LIMIT = 25.0
_MIN_SHARE = 0.02  # Of the site's clients.
_CHOICE_MS = 10 * MINUTE_MS
_MIN_GONE_MINUTES = 3
_DISPLACED = 0.5
_IS_PART = np.zeros(3 << r.TRAIT_BITS, np.bool_)
_IS_PART[[r.ROUTE << r.TRAIT_BITS, r.SECTION << r.TRAIT_BITS, r.COUNTRY, r.AGENT]] = True


class MissingPart(NamedTuple):
    expected: float  # Clients since `start`, each counted once in a step.
    clients: float
    start: float
    key: SliceKey
    is_gone: bool  # Whether that is certain by itself.
    left: float  # The share of its clients a minute that still come.
    share: float  # Of the site's clients, before.


class MainParts:
    """All its state is in the tracker's records."""

    def __init__(self, tracker: SliceTracker) -> None:
        self._tracker, self._index = tracker, tracker.index
        self.slots: Indexes = np.flatnonzero(tracker.known["is_part"])
        self._largest = 1.0

    def add(self, start_ms: int, step_ms: int) -> bool:
        """Call after the tracker's own `add`. True if the parts were chosen anew."""
        tracker = self._tracker
        if is_due := start_ms % _CHOICE_MS == 0:
            self._choose()
        if is_due or tracker.index is not self._index:
            self.slots, self._index = np.flatnonzero(tracker.known["is_part"]), tracker.index
        self._largest = follow_parts(
            self.slots, tracker.slices, tracker.runs, tracker.now, step_ms / MINUTE_MS, GONE_LIMIT
        )
        return is_due

    def _choose(self) -> None:
        tracker, known = self._tracker, self._tracker.known
        slots = np.flatnonzero(_IS_PART[tracker.index.keys[0]])
        ages = (tracker.now - known["time"][slots]) / HALF_LIFE_MINUTES
        is_busy = known["usual"][slots] * 2**-ages >= _MIN_SHARE * known["total"][0]
        known["is_part"][slots] = is_part = is_busy | (known["is_gone"][slots] > 0)
        for name in ("recent", "recent_others", "shortfall"):
            known[name][slots[~is_part]] = 0

    def missing(self) -> list[MissingPart]:
        """Those that show signs of having gone, the largest first."""
        if self._largest < 0.1:
            return []
        tracker, found = self._tracker, []
        for slot in self.slots[tracker.slices["shortfall"][self.slots] >= GONE_LIMIT / 10].tolist():
            part = tracker.slices[slot]
            expected, clients, start = (
                float(part[f"gone_{name}"]) for name in ("expected", "clients", "start")
            )
            is_gone = bool(part["is_gone"]) and tracker.now + 1 - start >= _MIN_GONE_MINUTES
            usual = part["recent"] * np.log(2) / RECENT_MINUTES * (tracker.now + 1 - start)
            shares = clients / usual, part["recent"] / (part["recent"] + part["recent_others"])
            found.append(
                MissingPart(expected, clients, start, tracker.key_of(slot), is_gone, *shares)
            )
        return sorted(found, reverse=True)

    def is_displaced(self, part: MissingPart) -> bool:
        """Whether a new one of its kind has taken over, as when a deploy renames a route."""
        tracker, known = self._tracker, self._tracker.known
        is_new = (tracker.index.keys[0] == part.key.kind) & (known["first_time"] >= part.start - 5)
        is_new &= known["learned_usual"] == 0
        return bool(known["count"][is_new].max(initial=0) >= _DISPLACED * part.expected)
