"""`TrafficDetector`: drops and floods of all traffic, and main parts of it that have gone."""

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.baseline import TrafficBand
from rulecast_stream.detectors.surges.main_parts import MainParts, MissingPart
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.traffic_findings import TrafficWriter, rise_finding
from rulecast_stream.detectors.surges.traffic_tracker import TrafficTracker
from rulecast_stream.windows.activity import Activity

_MIN_PART = 0.6  # Of a fall, for it to lie in one part.
_GONE_SHARE = 0.25
_NEARLY_ALL = 0.85


class TrafficDetector:
    def __init__(self, slices: SliceTracker) -> None:
        self.volume, self.writer = TrafficTracker(), TrafficWriter("", {})
        self._slices, self._parts, self._step_ms = slices, MainParts(slices), MINUTE_MS

    def use(self, band: TrafficBand, place: str, step_ms: int) -> None:
        self.volume.band, self._step_ms = band, step_ms
        self.writer = TrafficWriter(place, self.writer.names)

    def check(
        self, start_ms: int, activity: Activity, rows: Indexes, volume: float
    ) -> Finding | None:
        """Take a complete step, after the slices' tracker has."""
        end_ms, parts, missing = start_ms + self._step_ms, self._parts, []
        if len(activity):
            if parts.add(start_ms, self._step_ms):
                keys = [self._slices.key_of(slot) for slot in parts.slots.tolist()]
                self.writer.name_parts(keys, rows, activity.texts)
            missing = parts.missing()
        self.volume.add(end_ms, volume, int(activity.events.sum()), is_complete=True)
        change, minute_ms = self.volume.state.change, end_ms - end_ms % MINUTE_MS
        if missing:  # When all traffic thins out, each part does.
            left = self.volume.share_left
            missing = [each for each in missing if each.left <= _GONE_SHARE * left]
        if change and change.is_drop:
            large = [each for each in missing if each.share >= _MIN_PART * (1 - left)]
            return self.writer.drop(change, minute_ms, _most_specific(large))
        # A slice that holds the rise says more, and has its first minute to show.
        if change and len(activity) and minute_ms - change.start_ms > MINUTE_MS:
            return rise_finding(change, minute_ms, rows)
        # Without a day of history, a part that comes and goes is not known to do so.
        gone = [each for each in missing if each.is_gone] if self.volume.band.expected else []
        part = _most_specific([each for each in gone if not parts.is_displaced(each)])
        return part and self.writer.gone(part, end_ms)

    def skip(self, start_ms: int) -> None:
        """Take a step that may lack events."""
        self.volume.add(start_ms + self._step_ms, 0, 0, is_complete=False)


def _most_specific(missing: list[MissingPart]) -> MissingPart | None:
    """The largest part, or the one route that makes up nearly all of it."""
    large = (each for each in missing if each.expected >= _NEARLY_ALL * missing[0].expected)
    return max(large, key=lambda each: each.key.place, default=None)
