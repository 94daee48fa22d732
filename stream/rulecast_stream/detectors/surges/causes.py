"""Choosing the few slices that explain all that surge. One cause makes dozens of them surge."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.judge import MAX_PAUSE_MINUTES
from rulecast_stream.detectors.surges.surge import Surge, count_clients, select_rows
from rulecast_stream.detectors.surges.traits import TRAITS, SliceKey

_MAX_CANDIDATES = 60
_MAX_CHOSEN = 20
_CONCURRENT_MINUTES = 10
_HELD_SHARE = 0.85  # A narrower slice that holds this much of a surge describes it better.
_ENOUGH_TO_NARROW = 8  # Fewer clients may share a route by chance.
_SITE_WAIT = 2  # What is left over is better told by its route, if it has one.
_FAMILIES = {r.ERROR_STATUS: r.ERROR, r.FAILED_STATUS: r.FAILED, r.NOT_FOUND: r.FAILED}


class SurgingSlice(BaseModel):
    key: SliceKey
    active: float  # The last step in which it surged.
    is_harmful: bool
    is_chosen: bool = False
    hits: float = 0  # Its clients that the chosen slices do not explain, and its parent's.
    trials: float = 0
    sampled: float = 0

    def add_unexplained(self, hits: float, sampled: float, trials: float, share: float) -> bool:
        """True once they would be a surge by themselves."""
        trait, share = TRAITS[self.key.trait], min(max(share, 1e-4), 0.99)
        self.hits, self.trials = self.hits + hits, self.trials + trials
        self.sampled += sampled
        found = self.hits / self.trials if self.hits else 0
        if found <= share + trait.excess or found * (1 - share) < trait.ratio * share * (1 - found):
            self.hits = self.trials = self.sampled = 0
            return False
        score = self.hits * math.log(found / share)
        if (others := self.trials - self.hits) > 0:
            score += others * math.log((1 - found) / (1 - share))
        limit = trait.limit * (_SITE_WAIT if self.key.place == r.SITE else 1)
        return self.sampled >= trait.clients and score * self.sampled / self.hits >= limit


class CauseChooser:
    """A chosen slice stays chosen. A related one joins it only on evidence that it leaves over."""

    def __init__(self, surging: Sequence[SurgingSlice] = ()) -> None:
        self.surging = {each.key: each for each in surging}

    def choose(self, surges: Sequence[Surge], rows: Indexes, now: float) -> list[Surge]:
        known = self.surging = {
            key: each
            for key, each in self.surging.items()
            if now - each.active <= MAX_PAUSE_MINUTES
        }
        ordered = sorted(surges, key=self._priority)[:_MAX_CANDIDATES]
        masks = {surge.key: select_rows(surge.key, rows) for surge in ordered}
        covered = np.zeros(rows.shape[1], np.bool_)
        chosen: dict[SliceKey, Surge] = {}
        queue = ordered[::-1]
        while queue and len(chosen) < _MAX_CHOSEN:
            surge = queue.pop()
            if surge.key not in known and not self._is_related(
                surge, masks[surge.key] & covered, now
            ):
                if (narrowest := _narrowest(surge, queue, masks)) is not surge:
                    queue[queue.index(narrowest)], surge = surge, narrowest
                known[surge.key] = _track(surge, now, is_chosen=True)
            state = known.setdefault(surge.key, _track(surge, now, is_chosen=False))
            state.active, state.is_harmful = now, surge.is_harmful
            if not state.is_chosen:
                burst = TRAITS[surge.key.trait].burst
                hits = count_clients(rows, masks[surge.key] & ~covered, burst)
                trials, _ = count_clients(rows, select_rows(surge.key.parent, rows) & ~covered)
                state.is_chosen = state.add_unexplained(*hits, trials, surge.share)
            if state.is_chosen:
                chosen[surge.key] = surge
                covered |= masks[surge.key]
        return list(chosen.values())

    def has_chosen(self, since: float) -> bool:
        return any(each.is_chosen and each.active >= since for each in self.surging.values())

    def _priority(self, surge: Surge) -> tuple[bool, bool, float, int, SliceKey]:
        is_chosen = surge.key in self.surging and self.surging[surge.key].is_chosen
        return (
            not surge.is_harmful,
            not is_chosen,
            -round(surge.score, 6),
            -surge.key.place,
            surge.key,
        )

    def _is_related(self, surge: Surge, shared: Mask, now: float) -> bool:
        return bool(shared.any()) or any(
            _family(each.key) == _family(surge.key)
            and each.is_chosen
            and each.is_harmful >= surge.is_harmful
            and now - each.active <= _CONCURRENT_MINUTES
            for each in self.surging.values()
        )


def _track(surge: Surge, now: float, *, is_chosen: bool) -> SurgingSlice:
    return SurgingSlice(key=surge.key, active=now, is_harmful=surge.is_harmful, is_chosen=is_chosen)


def _family(key: SliceKey) -> int:
    return _FAMILIES.get(key.trait, key.trait)


def _narrowest(surge: Surge, others: Sequence[Surge], masks: dict[SliceKey, Mask]) -> Surge:
    """The most specific slice that holds nearly all of the surge."""
    if surge.clients < _ENOUGH_TO_NARROW:
        return surge
    holding = [
        other
        for other in reversed(others)
        if other.is_harmful == surge.is_harmful
        and (surge.key.trait == r.ANY or _family(other.key) == _family(surge.key))
        and other.counted - other.usual >= _HELD_SHARE * (surge.counted - surge.usual)
        and not (masks[other.key] & ~masks[surge.key]).any()
    ]
    return max([surge, *holding], key=lambda each: (each.key.place, _detail(each.key)))


def _detail(key: SliceKey) -> int:
    """A failure says more than any other trait, and an exact status more than its class."""
    return (key.trait != r.ANY) + (_family(key) in (r.ERROR, r.FAILED)) + (key.trait in _FAMILIES)
