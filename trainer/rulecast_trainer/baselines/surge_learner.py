"""`SurgeLearner`: learns what is usual for slices of traffic, a stretch of steps at a time."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, HOUR_MS, LATEST_MS, MINUTE_MS
from rulecast_stream.detectors.surges.baseline import (
    CALIBRATED_MS,
    SurgeBaseline,
    UsualPlace,
    UsualSlice,
)
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.kernels.judge import LASTING_MINUTES
from rulecast_stream.detectors.surges.main_parts import MainParts
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.step_rows import StepReader
from rulecast_stream.detectors.surges.traits import PLACES, TRAITS, SliceKey
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout
from rulecast_trainer.baselines.surge_limits import Peak, slice_limits, trait_limits
from rulecast_trainer.baselines.traffic_learner import HISTORY_MS, TrafficLearner

MAX_SLICES = 1500
_MIN_HISTORY_MS = HOUR_MS  # Until then the detector has seen as much by itself.
_HALF_LIFE_MS = 3 * DAY_MS
_MIN_PEAK = 8  # A lower score raises no limit.
_KEPT_PEAKS = 40  # Of each hour.


class SurgeLearner:
    """It replays the detector's own counting, and takes the counts and peak scores each hour.

    A surge in the history is left out of the counts unless it lasts for hours.
    """

    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._reader, self._tracker = StepReader(layout), SliceTracker(layout)
        self._traffic, self._parts = TrafficLearner(layout.step_ms), MainParts(self._tracker)
        self._step_ms = layout.step_ms
        self._first_ms: int | None = None
        self._hour = 0
        self._peaks: dict[str, list[Peak]] = {"peak": [], "gone_peak": []}  # By their field.

    def add(self, activity: Activity, gaps: Sequence[tuple[int, int]] = ()) -> None:
        """Take the next whole steps. The volume of `gaps` is not learned."""
        self._traffic.add_gaps(gaps, int(activity.starts_ms.min(initial=LATEST_MS)))
        for start_ms, step in activity.by_step():
            if self._first_ms is None:
                self._first_ms, self._hour = start_ms, start_ms // HOUR_MS
            if start_ms // HOUR_MS > self._hour:
                self._end_hour(start_ms // HOUR_MS)
                if start_ms - self._first_ms >= CALIBRATED_MS:
                    self._tracker.set_limits({})
            volume, _ = self._tracker.add(start_ms, self._reader.read(step))
            self._traffic.add(start_ms, volume)
            self._parts.add(start_ms, self._step_ms)

    def _end_hour(self, next_hour: int) -> None:
        known, time_ms = self._tracker.known, self._hour * HOUR_MS
        kept = 2 ** ((self._hour - next_hour) * HOUR_MS / _HALF_LIFE_MS)
        for name in ("total", "usual"):
            known[f"learned_{name}"] = kept * (known[f"learned_{name}"] + known[f"new_{name}"])
            known[f"new_{name}"] = 0
        for name, peaks in self._peaks.items():
            peaks[:] = [each for each in self._peaks_so_far(name) if each[0] > time_ms - HISTORY_MS]
            known[name] = 0
        self._hour = next_hour

    def _peaks_so_far(self, name: str) -> list[Peak]:
        scores, time_ms = self._tracker.known[name], self._hour * HOUR_MS
        slots = np.flatnonzero(scores > _MIN_PEAK).tolist()
        found = sorted((-float(scores[slot]), self._tracker.key_of(slot)) for slot in slots)
        return self._peaks[name] + [(time_ms, key, -score) for score, key in found[:_KEPT_PEAKS]]

    def learn(self, until_ms: int) -> SurgeBaseline | None:
        """None while the history is shorter than an hour."""
        if self._first_ms is None or until_ms - self._first_ms < _MIN_HISTORY_MS:
            return None
        peaks, gone_peaks = map(self._peaks_so_far, self._peaks)
        places, floor = self._places(slice_limits(peaks), slice_limits(gone_peaks), until_ms)
        return SurgeBaseline(
            history_ms=min(until_ms - self._first_ms, HISTORY_MS),
            places=places,
            floor=floor,
            limits=trait_limits(peaks),
            traffic=self._traffic.learn(until_ms),
        )

    def _places(
        self, limits: dict[SliceKey, float], gone_limits: dict[SliceKey, float], until_ms: int
    ) -> tuple[tuple[UsualPlace, ...], float]:
        """The busiest slices, and the most clients of any other."""
        tracker, known = self._tracker, self._tracker.known
        totals, usual = (
            known[f"learned_{name}"] + known[f"new_{name}"] for name in ("total", "usual")
        )
        parents, surges = tracker.parents(), tracker.runs[: len(known), r.SURGE]
        # What has lasted, and still does, is the usual from now on.
        is_current = (known["is_surging"] > 0) & (known["time"] > until_ms / MINUTE_MS - 60)
        for slot in np.flatnonzero(
            is_current & (known["time"] - surges["start"] > LASTING_MINUTES)
        ):
            trials = known["parent_count"][slot] - surges["parent_before"][slot]
            usual[slot] = surges["clients"][slot] / trials * totals[parents[slot]]
        floor = float(np.sort(usual)[-MAX_SLICES - 1]) if len(usual) > MAX_SLICES else 0.0
        kept = usual > floor
        limited = [tracker.slot_of(key) for key in limits | gone_limits]
        kept[[slot for slot in limited if slot >= 0]] = kept[0] = True
        kept[parents[kept]] = True
        slices: dict[SliceKey, list[UsualSlice]] = defaultdict(list)
        for key, slot in sorted((tracker.key_of(int(slot)), slot) for slot in np.flatnonzero(kept)):
            slices[key.parent if key.trait else key].append(
                UsualSlice(
                    trait=TRAITS[key.trait].name,
                    value=key.value,
                    clients=_rounded(usual[slot]),
                    limit=limits.get(key, 0),
                    gone_limit=gone_limits.get(key, 0),
                )
            )
        places = (
            UsualPlace(
                kind=PLACES[key.place],
                code=key.code,
                clients=_rounded(totals[tracker.slot_of(key)]),
                slices=tuple(each),
            )
            for key, each in slices.items()
        )
        return tuple(places), _rounded(floor)


def _rounded(count: float) -> float:
    return float(f"{count:.3g}")
