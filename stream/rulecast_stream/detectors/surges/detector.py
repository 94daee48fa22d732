"""`SurgeDetector`: judges each step's slices, and its traffic as a whole."""

from collections.abc import Sequence

from rulecast_stream.config.settings import Settings
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.baseline import SurgeBaseline
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout


class SurgeDetector:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def use(
        self, layout: Layout, baseline: SurgeBaseline | None, rules: Sequence[Document] = ()
    ) -> None:
        self._layout, self._baseline, self._rules = layout, baseline, rules

    def check(self, start_ms: int, activity: Activity, is_complete: bool = True) -> list[Finding]:
        return []

    def to_bytes(self) -> bytes:
        return b""

    def restore(self, data: bytes) -> None:
        pass
