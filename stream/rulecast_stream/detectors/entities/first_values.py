"""`FirstValueDetector`: many entities that gain a new value together, as in account takeovers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel

from rulecast_stream.core.time import HOUR_MS
from rulecast_stream.detectors.entities.baseline import EntityBaseline, FirstValueRates
from rulecast_stream.detectors.entities.result import (
    MAX_SIGHTINGS,
    EntityResult,
    FirstValues,
    Sighting,
)
from rulecast_stream.detectors.entities.wording import shown
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.slices import SliceTest, equal_to

_WINDOW_MS = HOUR_MS
_MAX_CHANCE = 1e-5  # That ordinary traffic gives so many in one group.
_MIN_RATIO = 4
# For the groups by source and by value: the fewest entities, and the share of all new values that
# is expected of a group with no history.
_BY_SOURCE, _BY_VALUE = (3, 0.02), (6, 0.1)
_MAX_KEPT = 20_000  # Sightings of one measure.
_MAX_LISTED = 200


class RecentFirsts(BaseModel):
    known: list[tuple[int, int]] = []  # The start of each step, and its events of known entities.
    sightings: list[tuple[int, Sighting]] = []


class FirstValueState(BaseModel):
    measures: dict[str, RecentFirsts] = {}


class FirstValueDetector:
    """One traveller is nothing. Many with one new country, or from one network, are a finding."""

    def __init__(self) -> None:
        self._state = FirstValueState()
        self._baseline: EntityBaseline | None = None
        self._fields: dict[str, str] = {}

    def use(self, layout: Layout, baseline: EntityBaseline | None) -> None:
        self._fields, self._baseline = layout.field_of, baseline

    def check(self, start_ms: int, results: Iterable[EntityResult]) -> list[Finding]:
        """`results` are those of every shard for this step."""
        by_measure: dict[str, list[FirstValues]] = defaultdict(list)
        for result in results:
            for each in result.firsts:
                by_measure[f"{each.kind}/{each.measure}"].append(each)
        for recent in self._state.measures.values():
            _expire(recent, start_ms - _WINDOW_MS)
        findings: list[Finding] = []
        for name, parts in sorted(by_measure.items()):
            if name not in self._state.measures:
                self._state.measures[name] = RecentFirsts()
            recent = self._state.measures[name]
            recent.known.append((start_ms, sum(each.known for each in parts)))
            if new := sorted(one for each in parts for one in each.sightings)[:MAX_SIGHTINGS]:
                recent.sightings += ((start_ms, one) for one in new)
                del recent.sightings[:-_MAX_KEPT]
                findings += self._judge(parts[0], recent, new)
        return findings

    def to_bytes(self) -> bytes:
        return self._state.model_dump_json().encode()

    def restore(self, data: bytes) -> None:
        self._state = FirstValueState.model_validate_json(data)

    def _judge(
        self, about: FirstValues, recent: RecentFirsts, new: Sequence[Sighting]
    ) -> Iterator[Finding]:
        rest = [one for _, one in recent.sightings]
        total, known = len(rest), sum(events for _, events in recent.known)
        learned = self._baseline.kinds.get(about.kind) if self._baseline else None
        rates = learned.firsts.get(about.measure) if learned else None
        # A source that explains a value leaves nothing of it to report.
        for by_source in (True, False):
            fewest, share = _BY_SOURCE if by_source else _BY_VALUE
            groups = defaultdict(list)
            for one in rest:
                groups[one.source if by_source else one.value].append(one)
            for code in sorted({one.source if by_source else one.value for one in new} - {-1}):
                group = groups[code]
                count = len({one.entity for one in group})
                expected = _expected(rates, code, share, known, total - len(group))
                if count >= fewest and _is_unlikely(count, expected):
                    yield self._finding(about, group, expected, by_source, rates is None)
                    del groups[code]
            rest = [one for group in groups.values() for one in group]

    def _finding(
        self,
        about: FirstValues,
        group: Sequence[Sighting],
        expected: float,
        by_source: bool,
        by_peers: bool,
    ) -> Finding:
        latest, entities = group[-1], list(dict.fromkeys(one.entity for one in group))
        is_shared = 2 * sum(one.value == latest.value for one in group) > len(group)
        is_account = about.dimension == dim.ACCOUNT
        who = "accounts" if is_account else f"values of {about.kind}"
        what = shown(self._fields.get(about.value_dimension, about.value_dimension))
        value = f" ({shown(latest.value_text)})" if is_shared else ""
        source = f" from {shown(latest.source_text)}" if by_source else ""
        tests = [equal_to(latest.source_dimension, latest.source)] * by_source
        tests += [equal_to(about.value_dimension, latest.value)] * is_shared
        if not (by_source and is_shared):
            tests.append(SliceTest(about.dimension, "in", tuple(sorted(entities[-_MAX_LISTED:]))))
        usual = "fewer than 1" if expected < 1 else f"{expected:,.0f}"
        basis = ", going by its peers as there is no history yet" if by_peers else ""
        title = "Possible account takeovers" if is_account else f"New values of {what}"
        return Finding(
            kind="entity",
            check=f"{about.kind}/{about.measure}/{'source' if by_source else 'value'}",
            severity="page" if is_account else "ticket",
            title=title + (source or value),
            reason=(
                f"{len(entities):,} {who} were used{source} with a {what} that is new to them"
                f"{value} in 1 h; {usual} expected{basis}"
            ),
            window_ms=_WINDOW_MS,
            actual=len(entities),
            usual=expected,
            tests=tuple(tests),
        )


def _expire(recent: RecentFirsts, until_ms: int) -> None:
    while recent.known and recent.known[0][0] <= until_ms:
        del recent.known[0]
    if recent.sightings and recent.sightings[0][0] <= until_ms:
        recent.sightings = [each for each in recent.sightings if each[0] > until_ms]


def _expected(
    rates: FirstValueRates | None, code: int, share: float, known: int, others: int
) -> float:
    """`others` are the new values outside the group. If all groups rise, none stands out."""
    if rates is None:
        return 5 * share * (others + 1)
    own = rates.by_code.get(code, 0.0)
    usual_share = max(own / rates.overall, share) if own and rates.overall else share
    return max(known * max(own, share * rates.overall), usual_share * others, share / 2)


def _is_unlikely(count: int, expected: float) -> bool:
    """This far out, the first term of a Poisson tail is most of it."""
    log_chance = count * math.log(expected) - expected - math.lgamma(count + 1)
    return count >= _MIN_RATIO * expected and log_chance < math.log(_MAX_CHANCE)
