"""`SliceTracker`: the counts and runs of every slice, for the detector and the learner alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.surges.baseline import CALIBRATED_MS, SurgeBaseline
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.count import (
    MAX_ROW_SLICES,
    count_slices,
    list_slices,
    profile_clients,
)
from rulecast_stream.detectors.surges.kernels.judge import HALF_LIFE_MINUTES, judge_slices
from rulecast_stream.detectors.surges.traits import PLACES, TRAITS, SliceKey, make_policies
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.group_by import KeyIndex, extended

MAX_SLICES = 20_000  # Past this, those with the fewest clients are forgotten.
_CHUNK_ROWS = 2048
_RECENT_CLIENTS = 4093
_MIN_SPAN_MINUTES = 10  # Nothing is judged against a shorter history.


class SliceTracker:
    """`slices` and `runs` hold a record for each slot, whose key is in `index`."""

    def __init__(self, layout: Layout) -> None:
        self.index = KeyIndex(3)
        self.slices: Any = np.zeros(0, r.SLICE)
        self.runs: Any = np.zeros((0, r.SURGE + 1), r.RUN)
        self.floor = 0.0
        self.now = self.span = 0.0  # In minutes: the last step, and the decayed history's length.
        self._clients = np.zeros(_RECENT_CLIENTS, r.RECENT_CLIENT)
        self._layout = layout
        self._touched = np.zeros((0, 2), np.int64)
        self._has_baseline = False
        self.set_limits(None)
        self._number(np.zeros((3, 1), np.int64))  # The whole site is always in slot 0.

    def set_limits(self, limits: dict[str, float] | None) -> None:
        self._policies = make_policies(limits)
        self._no_policies = self._policies.copy()
        self._no_policies["clients"] = np.inf

    def use(self, layout: Layout, baseline: SurgeBaseline | None) -> None:
        self._layout = layout
        self._has_baseline, baseline = baseline is not None, baseline or SurgeBaseline()
        self.set_limits(baseline.limits if baseline.history_ms >= CALIBRATED_MS else None)
        self.floor = baseline.floor
        traits = {trait.name: number for number, trait in TRAITS.items()}
        kinds = {name: place << r.TRAIT_BITS for place, name in PLACES.items()}
        pairs = [(p, each) for p in baseline.places for each in p.slices if each.trait in traits]
        keys = [(kinds[p.kind] | traits[each.trait], p.code, each.value) for p, each in pairs]
        slots = self._number(np.array(keys, np.int64).reshape(-1, 3).T)
        for name, values in {
            "learned_total": [place.clients for place, _ in pairs],
            "learned_usual": [each.clients for _, each in pairs],
            "limit": [each.limit for _, each in pairs],
            "gone_limit": [each.gone_limit for _, each in pairs],
        }.items():
            self.slices[name] = 0
            self.slices[name][slots] = values

    def use_rules(self, shares: Mapping[int, float]) -> None:
        """The share of clients that each rule, by its code, is expected to flag at least."""
        keys = np.array([(r.RULE, 0, code) for code in shares], np.int64).reshape(-1, 3)
        slots = self._number(keys.T)
        self.slices["least_share"] = 0
        self.slices["least_share"][slots] = list(shares.values())

    def add(self, start_ms: int, rows: Indexes) -> tuple[float, list[int]]:
        """Take a step's rows. Return its volume, and the slots of the slices that surge in it."""
        now, step_minutes = start_ms / MINUTE_MS, self._layout.step_ms / MINUTE_MS
        if len(self.index) > MAX_SLICES:
            self._forget()
        if self.now:
            # A silence adds to the span, but for no longer than its counts are remembered.
            kept = 2 ** (min(self.now - now, 0) / HALF_LIFE_MINUTES)
            self.span = self.span * kept + (1 - kept) * HALF_LIFE_MINUTES / np.log(2)
        self.now, count = now, 0
        volume = profile_clients(rows, self._clients, now)
        for first in range(0, rows.shape[1], _CHUNK_ROWS):
            end = min(first + _CHUNK_ROWS, rows.shape[1])
            table = np.empty((5, (end - first) * MAX_ROW_SLICES), np.int64)
            size = list_slices(rows, first, end, table[:3], table[3:])
            slots = self._number(table[:3, :size])
            count = count_slices(
                rows,
                slots,
                table[0],
                self._policies,
                table[3:],
                self.slices,
                self.runs,
                now,
                self._touched,
                count,
            )
        if not count:
            return volume, []
        is_ready = self._has_baseline or self.span >= _MIN_SPAN_MINUTES
        active = np.empty(count, np.int64)
        found = judge_slices(
            self._touched[:count],
            self.index.keys,
            self.slices,
            self.runs,
            self._policies if is_ready else self._no_policies,
            now,
            step_minutes,
            max(self.span, step_minutes),
            self.floor,
            active,
        )
        return volume, active[:found].tolist()

    @property
    def known(self) -> Any:
        """The records of `slices` that are in use."""
        return self.slices[: len(self.index)]

    def key_of(self, slot: int) -> SliceKey:
        return SliceKey(*self.index.keys[:, slot].tolist())

    def slot_of(self, key: SliceKey) -> int:
        """-1 if it has none."""
        return int(self.index.find(np.array(key).reshape(3, 1))[0])

    def parents(self) -> Indexes:
        """The slot of each slice's parent."""
        kinds, codes, _ = self.index.keys
        has_trait = kinds & r.TRAIT_MASK > 0
        places = (kinds & ~r.TRAIT_MASK) * has_trait
        return self.index.find([places, codes * has_trait, 0 * codes])

    def decayed(self, name: str) -> Floats:
        values: Floats = self.known[name] * 2 ** (
            (self.known["time"] - self.now) / HALF_LIFE_MINUTES
        )
        return values

    def _number(self, keys: Indexes) -> Indexes:
        slots = self.index.number(keys)
        if len(self.index) > len(self.slices):
            size = len(self.index) * 3 // 2
            self.slices, self.runs = extended(self.slices, size), extended(self.runs, size)
            self._touched = extended(self._touched, size)
        return slots

    def _forget(self) -> None:
        known = self.known
        weights = self.decayed("total") + known["learned_usual"] + known["new_total"]
        weights[(known["is_surging"] > 0) & (known["time"] > self.now - HALF_LIFE_MINUTES)] = np.inf
        kept: Mask = weights > np.sort(weights)[-MAX_SLICES * 2 // 3]
        kept |= (known["least_share"] > 0) | (known["is_part"] > 0)
        kept |= (known["learned_total"] > 0) & self._has_baseline
        kept[self.parents()[kept]] = True
        self._load(self.index.keys[:, kept], known[kept], self.runs[: len(known)][kept])

    def _load(self, keys: Indexes, slices: Any, runs: Any) -> None:
        self.index, self.slices, self.runs = KeyIndex(3), slices, runs
        self._touched = np.zeros((len(slices), 2), np.int64)
        self.index.number(keys)

    def to_arrays(self) -> list[Indexes]:
        runs = self.runs[: len(self.index)].copy()
        runs[:, r.STEP] = runs[runs["sampled"] == 0] = 0  # Never read again, and zeros compress.
        arrays = self.index.keys, self.known, runs, self._clients, np.array([self.now, self.span])
        return [each.ravel().view(np.int64) for each in arrays]

    def restore(self, arrays: Sequence[Indexes]) -> None:
        keys, slices, runs, clients, clock = arrays
        self._load(
            keys.reshape(3, -1), slices.view(r.SLICE), runs.view(r.RUN).reshape(-1, r.SURGE + 1)
        )
        self._clients = clients.view(r.RECENT_CLIENT)
        self.now, self.span = clock.view(np.float64).tolist()
