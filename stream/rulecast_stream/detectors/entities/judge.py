"""Deciding which profiles of one kind are findings."""

from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.baseline import EntityBaseline, Figures, KindBaseline
from rulecast_stream.detectors.entities.crowd import SiteVolume
from rulecast_stream.detectors.entities.excuses import goes_on, is_large_share
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.limits import LIMIT_PREFIX, OWN_FACTOR, limits_document
from rulecast_stream.detectors.entities.measures import WINDOWS
from rulecast_stream.detectors.entities.peers import CAUTION, PeerGroup
from rulecast_stream.detectors.entities.rules import ProfileRules
from rulecast_stream.detectors.entities.wording import EntityReport
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.rules.document import Document, Rule
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import TextTable
from rulecast_stream.windows.dimensions import Layout

MAX_FINDINGS = 1000  # For one kind in one step.


class StepContext(NamedTuple):
    start_ms: int
    texts: TextTable
    rare_marks: int
    traffic: SiteVolume
    # By column: the most that one address of a network has, at a time in seconds.
    largest_address: Callable[[int, int], Floats]


class EntityJudge:
    """Limits make room for an entity's own past. Rules that were written by hand do not."""

    def __init__(
        self,
        kind: EntityKind,
        layout: Layout,
        baseline: EntityBaseline | None,
        peers: PeerGroup | None,
        document: Document | None,
    ) -> None:
        """`peers` stand in where the baseline lacks the kind."""
        self._kind, self._layout, self._peers = kind, layout, peers
        self._busiest_hour = baseline.busiest_hour if baseline else 0
        learned = (baseline.kinds.get(kind.name) if baseline else None) or KindBaseline()
        usual, self._regulars = learned.usual, frozenset(learned.regulars)
        document = document or Document(model=kind.model)
        if peers:
            usual = dict(zip(kind.fields, peers.usual, strict=True))
            written = [rule for rule in document.any_of if not rule.id.startswith(LIMIT_PREFIX)]
            limits = limits_document(kind, usual, CAUTION).any_of
            document = document.model_copy(update={"any_of": (*written, *limits)})
        self.rules = ProfileRules(kind, document)
        self._usual = self._vector(usual)
        owns = [*map(self._vector, learned.own.values()), self._vector({})]
        self._own = np.maximum(owns, self._vector(learned.unlisted))
        self._own_rows = {code: row for row, code in enumerate(learned.own)}
        self._daily = kind.column(m.EVENTS, m.DAY)
        self._events = [kind.column(m.EVENTS, window) for window in (m.FIVE_MINUTES, m.HOUR)]

    def judge(self, batches: Iterable[tuple[Indexes, Floats]], step: StepContext) -> list[Finding]:
        """`batches` hold the codes and profiles that passed a gate. The busiest come first."""
        found: list[tuple[float, int, Finding]] = []
        for codes, profiles in batches:
            if len(found) == MAX_FINDINGS:
                (least, last, _), events = found[-1], profiles[:, self._daily]
                rows = (events > least) | (events == least) & (codes > last)
                codes, profiles = codes[rows], profiles[rows]
            found += (
                (profiles[row, self._daily], codes[row], finding)
                for row, finding in self._judge(codes, profiles, step)
            )
            found = sorted(found, key=itemgetter(0, 1), reverse=True)[:MAX_FINDINGS]
        if self._peers:
            self._peers.suspect([code for _, code, _ in found], step.start_ms // 1000)
        return [finding for _, _, finding in found]

    def _judge(
        self, codes: Indexes, profiles: Floats, step: StepContext
    ) -> Iterator[tuple[int, Finding]]:
        own = self._own[[self._own_rows.get(code, -1) for code in codes.tolist()]]
        limits = np.maximum(self.rules.limits, OWN_FACTOR * own)
        is_past = profiles > limits
        if is_past.any():
            limits, is_past = self._in_context(codes, profiles, own, limits, step)
        elif not self.rules.has_written:
            return
        rows = np.flatnonzero((is_past | (profiles > self.rules.written_gates)).any(axis=1))
        if not len(rows):
            return
        names = [step.texts.get(code) or "" for code in codes[rows].tolist()]
        for at, rules in self.rules.match(names, profiles[rows], step.start_ms):
            row, code = rows[at], int(codes[rows[at]])
            report = EntityReport(
                self._kind, self._layout, code, names[at], profiles[row], step.rare_marks
            )
            yield from ((row, each) for each in self._written(report, rules))
            matched = [self.rules.limit_columns.get(rule.id, -1) for rule in rules]
            if past := [column for column in matched if column >= 0 and is_past[row, column]]:
                yield row, self._past_limit(report, past, limits[row], own[row])

    def _in_context(
        self, codes: Indexes, profiles: Floats, own: Floats, limits: Floats, step: StepContext
    ) -> tuple[Floats, Mask]:
        """The limits as they hold in this step, and where an entity is to blame for passing one."""
        kind, now_s, events = self._kind, step.start_ms // 1000, profiles[:, self._events]
        # A crowd brings more to whatever many people share, but it excuses no failing client.
        crowd = step.traffic.crowd(events, self._busiest_hour)[:, None]
        crowd[kind.mostly_fails(profiles)[:, m.FIVE_MINUTES]] = 1
        limits = np.maximum(limits, OWN_FACTOR * own * crowd)
        is_past = (profiles > limits) & goes_on(profiles, own * crowd)
        is_past &= is_large_share(kind, profiles, own)
        if self._peers:
            is_past &= self._peers.stands_out(now_s, codes, profiles)
        if kind.dimension == dim.NETWORK:
            # One that has always held most of the traffic is the site's own, or its proxy's.
            is_past[2 * own[:, self._events[1]] > self._busiest_hour] = False
            for row in np.flatnonzero(is_past.any(axis=1)):
                rest = profiles[row] - step.largest_address(codes[row], now_s)
                is_past[row] &= rest > limits[row] / 2
        return limits, is_past

    def _written(self, report: EntityReport, rules: list[Rule]) -> Iterator[Finding]:
        for rule in rules:
            if rule.id not in self.rules.limit_columns:
                columns = [column for column, _ in self.rules.lower_bounds(rule)]
                latest = [column - column % len(WINDOWS) for column in columns]
                # Failures may be a condition of a rule about cards, so any of them may be active.
                causes = [c for c in latest if c != self._kind.column(m.EVENTS)] or latest
                if not causes or report.profile[causes].any():
                    yield report.matching(rule, columns)

    def _past_limit(
        self, report: EntityReport, past: list[int], limits: Floats, own: Floats
    ) -> Finding:
        """One finding: for the most telling measure, in the window that is furthest out."""
        column = min(past, key=lambda c: (c // len(WINDOWS), limits[c] / report.profile[c]))
        if self._peers:
            whose = "with no history yet it is compared with its peers, which reach"
            return report.past_limit(column, self._usual[column], whose)
        is_own = own[column] > self._usual[column]
        usual = max(own[column], self._usual[column])
        finding = report.past_limit(
            column, usual, f"{'its own' if is_own else 'the'} usual most is"
        )
        # A regular client that is steadily busier, and does nothing else wrong, has changed.
        is_slow = all(
            measure == m.EVENTS and window >= m.HOUR for measure, window in map(self._kind.at, past)
        )
        if is_slow and report.code in self._regulars:
            return finding.model_copy(update={"severity": "info"})
        return finding

    def _vector(self, figures: Figures) -> Floats:
        return np.array([figures.get(field, 0.0) for field in self._kind.fields])
