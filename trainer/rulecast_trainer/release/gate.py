"""The release gate: whether a candidate may replace the live rules."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy.stats import binom

from rulecast_stream.config.training import GateSettings
from rulecast_stream.core.time import to_iso

Check = Literal["rows", "stale", "fidelity", "flood", "silence", "pinned", "owner"]

# The level of the binomial tests of an alert count against the budget.
_SIGNIFICANCE = 0.01
# Zero alerts are infinitely far below the budget, so a shortfall is capped at this factor.
_MAX_SILENCE_FACTOR = 30


class Hold(NamedTuple):
    check: Check
    reason: str


@dataclass(frozen=True)
class ReplayCounts:
    """How many of the recent events in its scope one document flagged."""

    flagged: int
    events: int

    def __str__(self) -> str:
        share = self.flagged / max(self.events, 1)
        return f"{self.flagged:,} of {self.events:,} recent events ({share:.2%})"

    def rate_problem(self, budget: float, factor: float) -> Literal["flood", "silence"] | None:
        if binom.sf(self.flagged - 1, self.events, min(budget * factor, 1)) < _SIGNIFICANCE:
            return "flood"
        if binom.cdf(self.flagged, self.events, budget / factor) < _SIGNIFICANCE:
            return "silence"
        return None

    def distance_from(self, budget: float) -> tuple[float, float]:
        """The absolute log ratio to the budget, then a tie-breaker for capped shortfalls."""
        ratio = self.flagged / (self.events * budget) if self.events else 0
        return abs(math.log(max(ratio, 1 / _MAX_SILENCE_FACTOR))), abs(ratio - 1)


@dataclass(frozen=True)
class Evidence:
    budget: float
    fidelity_f1: float | None  # None: too few held-out anomalies to measure it.
    newest_event_ms: int | None
    candidate: ReplayCounts
    live: ReplayCounts | None


def check_candidate(evidence: Evidence, settings: GateSettings, now_ms: int) -> Hold | None:
    """Return the reason to hold the candidate back, if there is one."""
    budget, candidate, live = evidence.budget, evidence.candidate, evidence.live
    newest_ms = evidence.newest_event_ms
    if newest_ms is not None and now_ms - newest_ms > settings.max_data_age.total_seconds() * 1000:
        return Hold("stale", f"its data is stale: the newest event is from {to_iso(newest_ms)}")

    is_nearer = live is not None and candidate.distance_from(budget) < live.distance_from(budget)
    is_further = live is None or candidate.distance_from(budget) > live.distance_from(budget)
    problem = candidate.rate_problem(budget, settings.rate_factor)
    # With no live rules, quiet ones are still better than none.
    if problem and is_further and (live is not None or problem == "flood"):
        against = f", and the live rules {live}" if live else ""
        rates = f"it flags {candidate} on a budget of {budget * 100:.3g}%{against}"
        return Hold(problem, f"{problem}: {rates}")

    f1 = evidence.fidelity_f1
    fixes_rate = is_nearer and live is not None and live.rate_problem(budget, settings.rate_factor)
    if f1 is not None and f1 < settings.min_fidelity and not fixes_rate:
        return Hold("fidelity", f"its fidelity is F1 {f1:.2f}, under {settings.min_fidelity:g}")
    return None
