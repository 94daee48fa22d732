"""The release gate: whether a candidate may replace the live rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy.stats import binom

from rulecast_stream.config.training import GateSettings
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import to_iso

Check = Literal["rows", "stale", "fidelity", "flood", "silence", "incident", "pinned", "owner"]

# The level of the binomial tests of an alert count against the budget.
_SIGNIFICANCE = 0.01
# Zero alerts are infinitely far below the budget, so a shortfall is capped at this factor.
_MAX_SILENCE_FACTOR = 30
# F1 is measured on as few as 30 anomalies, so a smaller gain may be chance.
_CLEAR_F1_GAIN = 0.1
# Rules catch an incident if they flag this share of its events. Many are ordinary one by one.
_CAUGHT_SHARE = 0.1
_KEPT_SHARE = 0.5  # Of what the live rules flag of it.


class Hold(NamedTuple):
    check: Check
    reason: str


@dataclass(frozen=True)
class ReplayCounts:
    """How many of the recent events in its scope one document flagged."""

    flagged: int
    events: int

    def __str__(self) -> str:
        return f"{self.flagged:,} of {self.events:,} recent events ({self.rate:.2%})"

    @property
    def rate(self) -> float:
        return self.flagged / max(self.events, 1)

    def is_above(self, rate: float) -> bool:
        """By more than chance explains."""
        return bool(binom.sf(self.flagged - 1, self.events, min(rate, 1)) < _SIGNIFICANCE)

    def is_below(self, rate: float) -> bool:
        return bool(binom.cdf(self.flagged, self.events, rate) < _SIGNIFICANCE)

    def rate_problem(self, budget: float, factor: float) -> Literal["flood", "silence"] | None:
        if self.is_above(budget * factor):
            return "flood"
        return "silence" if self.is_below(budget / factor) else None

    def distance_from(self, budget: float) -> tuple[float, float]:
        """The absolute log ratio to the budget, then a tie-breaker for capped shortfalls."""
        ratio = self.rate / budget
        return abs(math.log(max(ratio, 1 / _MAX_SILENCE_FACTOR))), abs(ratio - 1)


class IncidentReplay(NamedTuple):
    """What two documents flag of one incident's events."""

    id: str
    candidate: ReplayCounts
    live: ReplayCounts
    hold_ends_ms: int | None  # None: it is confirmed.

    def is_lost(self, chance_rate: float) -> bool:
        """Whether the live rules catch it, by more than chance, and the candidate does not."""
        is_caught = self.live.rate >= _CAUGHT_SHARE and self.live.is_above(chance_rate)
        return is_caught and self.candidate.flagged < _KEPT_SHARE * self.live.flagged


@dataclass(frozen=True)
class Evidence:
    budget: float
    fidelity_f1: float | None  # None: too few held-out anomalies to measure it.
    newest_event_ms: int | None
    candidate: ReplayCounts
    live: ReplayCounts | None
    unspent: float = 0  # The share of the budget for which training found nothing unusual.
    live_f1: float | None = None  # Of learned live rules, against the candidate's teacher.
    live_since_ms: int | None = None
    live_has_secrets: bool = False
    incidents: Sequence[IncidentReplay] = ()  # Those that the gate guards, oldest first.


def check_candidate(evidence: Evidence, settings: GateSettings, now_ms: int) -> Hold | None:
    """Return the reason to hold the candidate back, if there is one."""
    rate_hold = _check_rate(evidence, settings.rate_factor)
    if evidence.live_has_secrets:  # Only a worse flood does more harm than they do.
        return rate_hold if rate_hold and rate_hold.check == "flood" else None
    return (
        _check_age(evidence, settings, now_ms)
        or rate_hold
        or _check_incidents(evidence, settings.rate_factor)
        or _check_f1(evidence, settings)
    )


def _check_age(evidence: Evidence, settings: GateSettings, now_ms: int) -> Hold | None:
    newest_ms, live_since_ms = evidence.newest_event_ms, evidence.live_since_ms
    if newest_ms is None or now_ms - newest_ms <= settings.max_data_age.total_seconds() * 1000:
        return None
    if live_since_ms is not None and live_since_ms < newest_ms:  # They are staler still.
        return None
    return Hold(
        "stale",
        f"its data is stale: the newest event is from {to_iso(newest_ms)}; "
        "check the archiver, or raise gate.max_data_age if events always come this late",
    )


def _check_rate(evidence: Evidence, factor: float) -> Hold | None:
    budget, candidate, live = evidence.budget, evidence.candidate, evidence.live
    problem = candidate.rate_problem(budget, factor)
    if not problem or (live and candidate.distance_from(budget) <= live.distance_from(budget)):
        return None
    if problem == "flood":
        # What the live rules flag too is no reason to keep them.
        is_excused = live is not None and not candidate.is_above(live.rate + budget)
    else:
        # Quiet rules are better than none, and than a heavy flood.
        is_excused = (
            _spends_enough(evidence, factor) or not live or live.is_above(budget * factor**2)
        )
    if is_excused:
        return None
    against = f", and the live rules {live}" if live else ""
    rates = f"it flags {candidate} on a budget of {budget * 100:.3g}%{against}"
    return Hold(problem, f"{problem}: {rates}")


def _spends_enough(evidence: Evidence, factor: float) -> bool:
    """Whether the candidate flags what it should, given how little training found unusual."""
    return not evidence.candidate.is_below(evidence.budget * (1 - evidence.unspent) / factor)


def _check_incidents(evidence: Evidence, factor: float) -> Hold | None:
    budget, live = evidence.budget, evidence.live
    if not live or live.is_above(budget * factor**2):  # A heavy flood hides what it catches.
        return None
    lost = [each for each in evidence.incidents if each.is_lost(factor * max(live.rate, budget))]
    if not lost:
        return None
    # The reason is stored for good, so it does not give a title, which may name an address.
    longest = max(reversed(lost), key=lambda each: each.hold_ends_ms or math.inf)
    others = f" (and {pluralize(len(lost) - 1, 'other')})" if len(lost) > 1 else ""
    ends = "The incident is confirmed, so this hold does not expire"
    if longest.hold_ends_ms is not None:
        ends = f"Unless it is confirmed, this hold ends at {to_iso(longest.hold_ends_ms)[:-5]}Z"
    return Hold(
        "incident",
        f"it would stop catching incident {longest.id}{others}: it flags "
        f"{longest.candidate.flagged:,} of its {pluralize(longest.live.events, 'event')}, and the "
        f"live rules {longest.live.flagged:,}. {ends}; to lift it, dismiss the incident or "
        "publish an operator rule that catches it",
    )


def _check_f1(evidence: Evidence, settings: GateSettings) -> Hold | None:
    f1, budget, live = evidence.fidelity_f1, evidence.budget, evidence.live
    candidate, factor = evidence.candidate, settings.rate_factor
    if f1 is None or f1 >= settings.min_fidelity:
        return None
    if evidence.live_f1 is not None and f1 >= evidence.live_f1 + _CLEAR_F1_GAIN:
        return None
    if live and (problem := live.rate_problem(budget, factor)):
        is_nearer = candidate.distance_from(budget) < live.distance_from(budget)
        ends_flood = problem == "flood" and not candidate.is_above(budget * factor)
        if is_nearer or (ends_flood and _spends_enough(evidence, factor)):
            return None
    return Hold(
        "fidelity",
        f"it copies its teacher poorly: fidelity {f1:.2f}, under {settings.min_fidelity:g}",
    )
