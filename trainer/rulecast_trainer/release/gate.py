"""The release gate: whether a candidate may replace the live rules."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy.stats import binom

from rulecast_stream.config.training import GateSettings
from rulecast_stream.core.time import to_iso

Check = Literal["rows", "stale", "fidelity", "flood", "silence", "pinned", "owner"]

# A count shows that a rate is off only if chance would give it less often than this.
_DOUBT = 0.01
# Silence has no size of its own; it counts as a miss by this factor at most.
_WORST_SILENCE = 30


class Hold(NamedTuple):
    check: Check
    reason: str


@dataclass(frozen=True)
class ReplayCounts:
    """What one document did with the recent events in its scope."""

    flagged: int
    events: int

    def __str__(self) -> str:
        share = self.flagged / max(self.events, 1)
        return f"{self.flagged:,} of {self.events:,} recent events ({share:.2%})"

    def miss(self, budget: float, factor: float) -> Literal["flood", "silence"] | None:
        if binom.sf(self.flagged - 1, self.events, min(budget * factor, 1)) < _DOUBT:
            return "flood"
        if binom.cdf(self.flagged, self.events, budget / factor) < _DOUBT:
            return "silence"
        return None

    def distance(self, budget: float) -> tuple[float, float]:
        """How many times off the budget, either way; the second figure tells silences apart."""
        ratio = self.flagged / (self.events * budget) if self.events else 0
        return abs(math.log(max(ratio, 1 / _WORST_SILENCE))), abs(ratio - 1)


@dataclass(frozen=True)
class Evidence:
    budget: float
    fidelity_f1: float | None  # None: too few held-out anomalies to tell.
    newest_event_ms: int | None
    candidate: ReplayCounts
    live: ReplayCounts | None


def check_candidate(evidence: Evidence, settings: GateSettings, now_ms: int) -> Hold | None:
    """Give the reason to hold the candidate back, if there is one."""
    budget, candidate, live = evidence.budget, evidence.candidate, evidence.live
    newest_ms = evidence.newest_event_ms
    if newest_ms is not None and now_ms - newest_ms > settings.max_data_age.total_seconds() * 1000:
        return Hold("stale", f"its data is stale: the newest event is from {to_iso(newest_ms)}")

    is_nearer = live is not None and candidate.distance(budget) < live.distance(budget)
    is_further = live is None or candidate.distance(budget) > live.distance(budget)
    miss = candidate.miss(budget, settings.rate_factor)
    # With no live rules, quiet ones are still better than none.
    if miss and is_further and (live is not None or miss == "flood"):
        against = f", and the live rules {live}" if live else ""
        rates = f"it flags {candidate} on a budget of {budget * 100:.3g}%{against}"
        return Hold(miss, f"{miss}: {rates}")

    f1 = evidence.fidelity_f1
    rescues = is_nearer and live is not None and live.miss(budget, settings.rate_factor)
    if f1 is not None and f1 < settings.min_fidelity and not rescues:
        return Hold("fidelity", f"its fidelity is F1 {f1:.2f}, under {settings.min_fidelity:g}")
    return None
