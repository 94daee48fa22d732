"""`SurgeLearner`: learns what is usual for slices of traffic, a stretch of steps at a time."""

from collections.abc import Sequence

from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.surges.baseline import SurgeBaseline
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout


class SurgeLearner:
    def __init__(self, settings: Settings, layout: Layout) -> None:
        self._settings, self._layout = settings, layout

    def add(self, activity: Activity, gaps: Sequence[tuple[int, int]] = ()) -> None:
        pass

    def learn(self, until_ms: int) -> SurgeBaseline | None:
        return None
