"""All that is remembered of one incident, and how evidence adds to it."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.time import DAY_MS, MINUTE_MS
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.incidents.conditions import Conditions
from rulecast_stream.incidents.evidence import LocatedFinding, Symptom, count_failures
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.sampling import StoredActivity, sample, timeless
from rulecast_stream.incidents.selection import SliceUnion, Tests
from rulecast_stream.incidents.takeovers import GuessedAccounts, successes
from rulecast_stream.incidents.tally import Tally
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import NO_ACTIVITY, Activity
from rulecast_stream.windows.slices import select_slice

ENTITY_DIMENSIONS = dim.ADDRESS, dim.NETWORK, dim.ACCOUNT

_NOT_ENTITIES = (dim.COUNTRY,)  # A finding of first values may begin with the value.
_SAMPLE_ROWS = 2000
_MAX_CAUSES, _MAX_CAUSES_EACH = 200, 10
_MAX_NAMED = 50_000
_MIN_BACKGROUND_MS = 5 * MINUTE_MS
_EXPLAINED = 0.8  # A finding with this share of its events in the incident adds none to it.


class Cause(BaseModel):
    finding: Finding  # At its worst.
    symptom: Symptom
    is_explained: bool = False  # By the causes before it.


class TrackedIncident(BaseModel):
    id: str
    started_ms: int
    opened_ms: int
    active_ms: int  # The end of the last step with evidence.
    calm_ms: int  # It resolves after this long with none.
    causes: dict[str, Cause] = {}
    entities: dict[str, set[int]] = {}  # By dimension, those that passed a limit of their own.
    most_at_once: int = 0  # Of those addresses or accounts, in one step.
    selection: SliceUnion = SliceUnion()
    counted_ms: int  # Its events are counted up to here.
    events: int = 0
    failures: int = 0
    tallies: dict[str, Tally] = {}
    guessed: GuessedAccounts = GuessedAccounts()
    evidence: StoredActivity = NO_ACTIVITY  # A sample of its events.
    background: StoredActivity = NO_ACTIVITY  # What the selection gave before it, in a day.
    rules: dict[int, Conditions] = {}  # Of the rules whose hits it holds.
    is_established: bool = False  # Whether it is about a client that was known before.
    is_regular: bool = False  # Whether it had incidents lately, as a nightly job would.
    record: IncidentRecord | None = None  # The last one that was sent.
    is_changed: bool = True

    @property
    def symptoms(self) -> set[Symptom]:
        return {cause.symptom for cause in self.causes.values() if not cause.is_explained}

    @property
    def is_info(self) -> bool:
        return next(iter(self.causes.values())).finding.severity == "info"

    @property
    def is_failing(self) -> bool:
        return 2 * self.failures > self.events

    def repeat(self, key: str, finding: Finding) -> None:
        cause = self.causes[key]
        if _strength(finding) >= _strength(cause.finding):
            self.is_changed |= finding.severity != cause.finding.severity
            cause.finding = finding

    def holds(self, finding: Finding) -> bool:
        """Whether the finding is about one of a botnet's clients, which need no cause each."""
        if finding.kind != "entity":
            return False
        named = self.entities.get(finding.tests[0].dimension, ())
        return len(named) >= _MAX_CAUSES_EACH and finding.tests[0].codes[0] in named

    def add_cause(self, found: LocatedFinding, recent: RecentActivity, share: float) -> None:
        """`share` is how much of the finding's events the incident holds already."""
        finding = found.finding
        is_aside = bool(self.causes) and finding.severity == "info" and not self.is_info
        entity = finding.tests[0] if finding.kind == "entity" else None
        # What else an attack's victims do is no part of it.
        is_victim = entity is not None and entity.dimension not in (dim.ADDRESS, dim.NETWORK)
        is_explained = is_aside or share >= (0.5 if is_victim else _EXPLAINED)
        if len(self.causes) < _MAX_CAUSES:
            cause = Cause(finding=finding, symptom=found.symptom, is_explained=is_explained)
            self.causes[found.key] = cause
            self.is_changed |= finding.severity == "page"
        if entity and len(named := self.entities.setdefault(entity.dimension, set())) < _MAX_NAMED:
            named.update(entity.codes)
        if found.has_events and not is_aside and not (is_explained and entity):
            self.widen(found.tests, recent)

    def widen(self, tests: Tests, recent: RecentActivity) -> None:
        whole = recent.whole
        new = select_slice(tests, whole) & ~self.selection.select(whole)
        self.selection.add(tests)
        self.is_changed = True
        is_earlier = whole.starts_ms < self.started_ms
        self._count(recent, new & ~is_earlier & (whole.starts_ms < self.counted_ms))
        if (span_ms := self.started_ms - recent.start_ms) >= _MIN_BACKGROUND_MS:
            earlier = whole.take(new & is_earlier)
            daily = timeless(replace(earlier, events=earlier.events * (DAY_MS // span_ms)))
            self.background = sample(Activity.concatenate([self.background, daily]), _SAMPLE_ROWS)

    def count_events(self, recent: RecentActivity) -> None:
        """Count those up to the end of the latest step."""
        if self.counted_ms == recent.end_ms - recent.step_ms:
            self._add(recent.latest.take(self.selection.select(recent.latest)), recent.end_ms)
        elif self.selection.slices:
            whole = recent.whole
            self._count(recent, self.selection.select(whole) & (whole.starts_ms >= self.counted_ms))
        self.counted_ms = recent.end_ms

    def notice_entries(self, latest: Activity) -> bool:
        """Whether an offender has just got into an account. Its findings stop when it does."""
        if not (at_risk := self.guessed.at_risk):
            return False
        rows = successes(latest.take(np.isin(latest[dim.ACCOUNT], at_risk)))
        rows = rows.take(np.isin(rows[dim.ADDRESS], list(self.entities.get(dim.ADDRESS, ()))))
        self.guessed.add(rows)
        self.is_changed |= len(rows) > 0
        return len(rows) > 0

    def _count(self, recent: RecentActivity, rows: Mask) -> None:
        if rows.any():
            self._add(recent.with_texts(recent.whole.take(rows)), recent.end_ms)

    def _add(self, rows: Activity, seed: int) -> None:
        if not len(rows):
            return
        self.events += int(rows.events.sum())
        self.failures += count_failures(rows)
        if dim.ACCOUNT in rows.codes:
            broken = self.guessed.broken
            self.guessed.add(rows)
            self.is_changed |= self.guessed.broken > broken
        for dimension in {*ENTITY_DIMENSIONS, *self.entities} - set(_NOT_ENTITIES):
            self.tallies.setdefault(dimension, Tally()).add(rows[dimension], rows.events)
        both = Activity.concatenate([self.evidence, sample(timeless(rows), _SAMPLE_ROWS, seed)])
        self.evidence = sample(both.merged(), _SAMPLE_ROWS, seed + 1)


def _strength(finding: Finding) -> tuple[bool, bool, float]:
    return (
        finding.severity == "page",
        finding.severity != "info",
        abs(finding.actual - finding.usual),
    )
