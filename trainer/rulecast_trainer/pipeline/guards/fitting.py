"""Choosing each field's guards, and fitting them all to the budget."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.rules.document import Document, parse_document
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import ConditionJson, Feature, NumericFeature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.secret_values import holds_hashes
from rulecast_trainer.features.selection import FeatureSelection
from rulecast_trainer.features.support import FEW_EVENTS, MIN_SUPPORT, burst_support, real_support
from rulecast_trainer.pipeline.guards.profile import FieldGuard, Profile
from rulecast_trainer.pipeline.guards.punctuation import punctuation_profiles
from rulecast_trainer.pipeline.guards.ranges import RangeProfile
from rulecast_trainer.pipeline.guards.route_limits import NUMBER_SHARE, RouteLimit, route_limits
from rulecast_trainer.pipeline.guards.routes import RouteProfile
from rulecast_trainer.pipeline.guards.sets import SetProfile
from rulecast_trainer.pipeline.window import HELD_OUT_SHARE

_BUDGET_SHARE = 0.5
# A few odd events can exceed a small window's whole budget. There the guards of common fields may
# flag this many events, or this multiple of the budget if that is less.
_SMALL_WINDOW_EVENTS, _SMALL_WINDOW_FACTOR = 20, 2
_COMMON_SHARE = 0.2


class Guards(NamedTuple):
    document: Document
    steady: Floats  # The training events that they flag and that count against the budget.
    bursts: Floats  # The others that they flag.
    profiled: int  # All training events.

    @property
    def alert_rate(self) -> float:
        return (len(self.steady) + len(self.bursts)) / self.profiled


def profile_fields(
    selection: FeatureSelection, samples: Mapping[str, FieldSample], rate: float
) -> list[Profile]:
    """Profiles of the sample, whose events are known by their row numbers."""
    profiles = []
    routed = {number.feature.field: number for number in selection.routed}
    url = samples.get(selection.roles.url or "")
    for feature in selection.guarded:
        sample = samples[feature.field]
        support = burst_support(sample.columns.rows, rate)
        events = np.arange(sample.columns.rows, dtype=np.float64)
        if number := routed.get(feature.field):
            support = max(support, round(NUMBER_SHARE * rate * sample.columns.rows))
            found: list[Profile | None] = [*route_limits(number, sample, support)]
        else:
            found = [*_profiles(feature, sample, support)]
        if feature.field == selection.roles.query and url and url.of:
            found += punctuation_profiles(sample, url)
        for profile in filter(None, found):
            profiles.append(profile.emptied(support).extended(sample.columns, events))
    return profiles


def fit_guards(
    profiles: Sequence[Profile],
    events: int,
    rate: float,
    *,
    burst_span: float = 0,
    for_given_teacher: bool = False,
) -> Guards:
    """The strictest guards that the budget allows. `events` were profiled.

    Every field starts with its most lenient guard. Stricter ones then take its place while there
    is room, first those that flag the smallest share of their field. A user's own teacher is there
    to be copied, so beside it guards flag only what a few events had.
    """
    common_count = _COMMON_SHARE * max((profile.count for profile in profiles), default=0)
    guards = [profile.guard(None) for profile in profiles]
    flagged = set[float]().union(*(guard.events for guard in guards))
    allowed = _BUDGET_SHARE * rate * events
    stretched = len(flagged) + min(_SMALL_WINDOW_EVENTS, _SMALL_WINDOW_FACTOR * rate * events)
    supports = [FEW_EVENTS + 1, MIN_SUPPORT, real_support(events, rate)]
    afforded = [supports[0]] * len(profiles)
    for support in supports[:1] if for_given_teacher else supports:
        stricter = [profile.guard(support) for profile in profiles]
        shares = [
            len(new.events) / each.count for new, each in zip(stricter, profiles, strict=True)
        ]
        for index in np.argsort(shares, kind="stable").tolist():
            added = stricter[index].events - flagged
            may_stretch = support <= MIN_SUPPORT and profiles[index].count >= common_count
            room = (max(allowed, stretched) if may_stretch else allowed) - len(flagged)
            if stricter[index].conditions and len(added) <= max(room, 0):
                guards[index], afforded[index] = stricter[index], support
                flagged |= added
    # One burst says nothing of the alerts to come, so bursts have an allowance of their own.
    bursts = set[float]()
    for index, profile in enumerate(profiles if burst_span and not for_given_teacher else ()):
        guard = profile.guard(afforded[index], burst_span)
        new = guard.events - guards[index].events
        is_burst = len(new) > FEW_EVENTS and max(new) - min(new) < burst_span
        if is_burst and len(bursts | new) <= burst_support(events, rate):
            guards[index] = guard
            bursts |= new - flagged
    limits = {at: each for at, each in enumerate(profiles) if isinstance(each, RouteLimit)}
    wanted = rate * events * sum(limit.budget_share for limit in limits.values())
    scale = min(max(allowed - len(flagged), 0) / wanted, 1) if wanted else 0
    for index, limit in limits.items():
        guards[index] = limit.lowered(
            guards[index], int(scale * limit.budget_share * rate * events)
        )
        flagged |= guards[index].events - bursts
    document = parse_document({"format": 2, "or": _rules(guards)})
    return Guards(document, np.array(sorted(flagged)), np.array(sorted(bursts)), events)


def _rules(guards: Sequence[FieldGuard]) -> list[ConditionJson]:
    """Less the length of a field whose values are listed, and a limit that another one implies."""
    conditions = [(each, guard.within) for guard in guards for each in guard.conditions]
    closed = {
        each["field"] for each, _ in conditions if each["operator"] == "not in" and not each["of"]
    }
    limits = {
        each["field"]: each["value"]
        for each, within in conditions
        if each["operator"] == ">" and not within
    }
    return [
        {"and": [*within, each]}
        for each, within in conditions
        if each["of"] != "length" or each["field"] not in closed
        if not (within and each["operator"] == ">")
        or each["value"] < limits.get(each["field"], np.inf)
    ]


def _profiles(feature: Feature, sample: FieldSample, support: int) -> Iterator[Profile | None]:
    if isinstance(feature, NumericFeature):
        if feature.reading == "length" or not recognition.is_replaced_number(sample):
            yield RangeProfile.from_sample(feature, sample, support)
        return
    is_boolean = {str(value).lower() for value in feature.values} == {"true", "false"}
    # A code has no size, so no value of it is far out.
    if not (is_boolean or recognition.is_numeric(sample) or holds_hashes(sample)):
        length = NumericFeature.from_sample(sample, "length")
        yield RangeProfile.from_sample(length, sample, support)
    if feature.of == "route":
        burst_span = HELD_OUT_SHARE * sample.columns.rows
        yield RouteProfile.from_sample(feature, sample, support, burst_span)
        yield from punctuation_profiles(sample, sample)
    else:
        yield SetProfile.from_sample(feature, sample, support)
