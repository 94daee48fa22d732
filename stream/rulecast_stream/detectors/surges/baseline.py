"""`SurgeBaseline`: what is usual for each slice of traffic, and for traffic as a whole."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from rulecast_stream.core.time import DAY_MS
from rulecast_stream.detectors.bands.document import Amount

CALIBRATED_MS = DAY_MS // 2  # A shorter history says little of how bursty the traffic is.


class _BaselinePart(BaseModel):
    model_config = ConfigDict(frozen=True)


class UsualSlice(_BaselinePart):
    trait: str
    value: int = Field(0, ge=0, lt=2**63)  # A status, a bucket or a text's code.
    clients: Amount  # Counted once in each step, with older steps counting less.
    limit: Amount = 0  # Of its score, where it has surged often.
    gone_limit: Amount = 0  # The same for its absence.


class UsualPlace(_BaselinePart):
    kind: Literal["site", "section", "route"]
    code: int = Field(0, ge=0, lt=2**63)
    clients: Amount  # With surges, which the slices leave out.
    slices: tuple[UsualSlice, ...] = ()


class TrafficBand(_BaselinePart):
    """The volume of a minute, for each `step_ms` from 1970 on. The list repeats each week."""

    step_ms: int = Field(1, ge=1)
    expected: tuple[Amount, ...] = ()  # Empty until a day has been seen.
    knows_week: bool = False
    limit: Amount = 0  # Of a drop's score, where lulls are deep.

    def expected_at(self, time_ms: int) -> float | None:
        if not self.expected:
            return None
        return self.expected[time_ms // self.step_ms % len(self.expected)]


class SurgeBaseline(_BaselinePart):
    history_ms: int = 0  # How long a time it was learned from.
    places: tuple[UsualPlace, ...] = ()
    floor: Amount = 0.0  # The most clients of any slice that is not listed.
    limits: dict[str, Amount] = {}  # Of scores, by trait, where the traffic is bursty.
    traffic: TrafficBand = TrafficBand()

    def warming_up(self) -> list[str]:
        """What cannot be judged in full yet."""
        stages = {
            "surges need more evidence until there are 12 hours of history": CALIBRATED_MS,
            "traffic is compared only with the last hours until there is a day of history": DAY_MS,
            "only sharp drops in traffic are caught until there is a week of history": 7 * DAY_MS,
        }
        return [text for text, needed_ms in stages.items() if self.history_ms < needed_ms][:2]
