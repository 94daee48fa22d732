"""A finding together with the recent events that it is about."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.selection import Tests
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.slices import select_slice

# What is wrong. With "errors", "slow" and "size" it is the service, and its clients are victims.
Symptom = Literal["abuse", "errors", "slow", "size", "drop", "rise"]
SERVICE_SYMPTOMS = frozenset(("errors", "slow", "size"))

_MIN_SHARE = 0.3  # Of an entity's events. From here on, all that it sends is suspect.
_MIN_BUNDLE = 10
_ESTABLISHED_MS = 10 * MINUTE_MS


def key_of(finding: Finding) -> str:
    """The same for each repeat of a finding, whichever marks or accounts it lists by then."""
    named = (test for test in finding.tests if test.operator != "has" and len(test.codes) <= 2)
    return " ".join([finding.check, *(f"{test.dimension}={test.codes}" for test in named)])


def subject_of(finding: Finding) -> str:
    """The entity, whichever of its limits it passes, or else the finding's key."""
    if finding.kind != "entity":
        return key_of(finding)
    return f"{finding.tests[0].dimension}={finding.tests[0].codes[0]}"


def bundle(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Many entities that pass one limit in one step have one cause, and become one finding."""
    groups: dict[object, list[Finding]] = {}
    for index, finding in enumerate(findings):
        is_entity = finding.kind == "entity" and len(finding.tests[0].codes) == 1
        likeness = finding.check, finding.severity, finding.tests[1:]
        groups.setdefault(likeness if is_entity else index, []).append(finding)
    for group in groups.values():
        if len(group) < _MIN_BUNDLE:
            yield from group
        else:
            first, *rest = group[0].tests
            codes = tuple(each.tests[0].codes[0] for each in group)
            yield group[0].model_copy(update={"tests": (first._replace(codes=codes), *rest)})


def count_failures(rows: Activity) -> int:
    return int(rows.events[(rows[dim.FAILED] == 1) | (rows[dim.STATUS] >= 500)].sum())


def _is_failing(rows: Activity) -> bool:
    return 2 * count_failures(rows) > int(rows.events.sum())


class LocatedFinding:
    def __init__(self, finding: Finding, recent: RecentActivity) -> None:
        self.finding, self.key, self._recent = finding, key_of(finding), recent
        self.has_events = bool(finding.tests) and not finding.is_drop

    @cached_property
    def started_ms(self) -> int:
        if not self.has_events:
            return self._recent.window_start(self.finding.window_ms)
        onset_ms = self._recent.onset(self._ever, self.finding.window_ms)
        # Older events cannot be seen. Those of a client that fails can be taken to be alike.
        is_failing = _is_failing(self._recent.whole.take(self._ever))
        return onset_ms if is_failing else max(onset_ms, self._recent.start_ms)

    @cached_property
    def rows(self) -> Mask:
        """Its rows of the recent activity, since it started."""
        rows: Mask = self._ever & (self._recent.whole.starts_ms >= self.started_ms)
        return rows

    @cached_property
    def activity(self) -> Activity:
        return self._recent.whole.take(self.rows)

    @cached_property
    def symptom(self) -> Symptom:
        finding, rows = self.finding, self.activity
        if not self.has_events:
            return "drop" if finding.is_drop else "rise"
        tested = {test.dimension for test in finding.tests}
        if finding.kind != "entity" and dim.LATENCY in tested:
            return "slow"
        if finding.kind != "entity" and dim.SIZE in tested:
            return "size"
        errors = rows.events[rows[dim.STATUS] >= 500].sum()
        return "errors" if finding.kind != "entity" and 2 * errors > rows.events.sum() else "abuse"

    @cached_property
    def is_failing(self) -> bool:
        return _is_failing(self.activity)

    @cached_property
    def is_established(self) -> bool:
        """Whether its entity was active well before it started."""
        earlier = self._recent.whole.starts_ms < self.started_ms - _ESTABLISHED_MS
        return bool((self._of_entity & earlier).any())

    @cached_property
    def tests(self) -> Tests:
        """The finding's own, or only its client where that does little else."""
        tests, whole = self.finding.tests, self._recent.whole
        if self.finding.kind != "entity" or tests[0].dimension not in (dim.ADDRESS, dim.NETWORK):
            return tests
        sent = whole.events[self._of_entity & (whole.starts_ms >= self.started_ms)].sum()
        is_new = tests[0].dimension == dim.ADDRESS and not self.is_established
        return tests[:1] if is_new or self.activity.events.sum() >= _MIN_SHARE * sent else tests

    @cached_property
    def _ever(self) -> Mask:
        whole = self._recent.whole
        if not self.has_events:
            return np.zeros(len(whole), np.bool_)
        return select_slice(self.finding.tests, whole)

    @cached_property
    def _of_entity(self) -> Mask:
        return self.finding.tests[0].select(self._recent.whole)
