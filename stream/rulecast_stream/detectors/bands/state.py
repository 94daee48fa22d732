"""`BandDetector`'s input, output and state. `DetectorState` and `Incident` are stored."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

from rulecast_stream.config.series import Measure
from rulecast_stream.windows.totals import Totals

Side = Literal["above", "below", "silent"]
WindowStatus = Literal["unjudged", "inside", Side]


class Window(NamedTuple):
    """A closed window. Only a series that was read from a file has no counts of events."""

    start_ms: int
    value: float | None
    events: int | None = None
    sample_size: int = 0

    @classmethod
    def from_totals(cls, start_ms: int, totals: Totals, measure: Measure) -> Self:
        return cls(start_ms, totals.value(measure), totals.events, totals.sample_size(measure))


class Band(NamedTuple):
    """The bounds for one window, and the span that set each."""

    expected: float
    lower: float
    upper: float
    lower_windows: int = 1
    upper_windows: int = 1


class WindowVerdict(NamedTuple):
    status: WindowStatus
    band: Band | None = None
    # The end of one incident, the start of one, or both.
    anomalies: tuple[dict[str, Any], ...] = ()

    @property
    def opens_incident(self) -> bool:
        return any(anomaly["status"] == "open" for anomaly in self.anomalies)


@dataclass
class Incident:
    id: str
    side: Side
    started_ms: int
    ended_ms: int  # The end of the latest window that was outside.
    calm: int = 0  # Windows inside the band since then.


@dataclass
class DetectorState:
    format: Literal[1] = 1
    last_ms: int = -1  # The start of the latest window that was checked.
    errors: list[float] = field(default_factory=list)  # The latest ones, in deviations.
    missed: float = 0.0  # Events that were expected since the last one came.
    streak_side: Side | None = None
    streak: int = 0  # Windows in a row that were outside on that side.
    streak_ms: int = 0  # The start of the first of them.
    incident: Incident | None = None
    outside_ms: dict[Side, int] = field(default_factory=dict)  # Latest breach, by side.
