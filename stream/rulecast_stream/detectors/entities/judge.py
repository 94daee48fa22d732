"""Deciding which profiles of one kind are findings."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.baseline import Figures, KindBaseline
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

_MIN_IN_AN_HOUR = 3  # For a cause to count as active in a window that is longer.


class StepContext(NamedTuple):
    start_ms: int
    texts: TextTable
    rare_marks: int
    # How many times busier than in training the site is, without so many events of an entity.
    crowd: Callable[[Floats], Floats]
    # By column: the most that one address of a network has, at a time in seconds.
    largest_address: Callable[[int, int], Floats]


class EntityJudge:
    """Limits make room for an entity's own past. Rules that were written by hand do not."""

    def __init__(
        self,
        kind: EntityKind,
        layout: Layout,
        baseline: KindBaseline | PeerGroup,
        document: Document | None,
    ) -> None:
        self._kind, self._layout = kind, layout
        document = document or Document(model=kind.model)
        self._peers = baseline if isinstance(baseline, PeerGroup) else None
        if isinstance(baseline, PeerGroup):
            baseline = KindBaseline(usual=dict(zip(kind.fields, baseline.usual, strict=True)))
            written = [rule for rule in document.any_of if not rule.id.startswith(LIMIT_PREFIX)]
            limits = limits_document(kind, baseline.usual, CAUTION).any_of
            document = document.model_copy(update={"any_of": (*written, *limits)})
        self.rules = ProfileRules(kind, document)
        self._usual = self._vector(baseline.usual)
        self._own = np.array([*map(self._vector, baseline.own.values()), self._vector({})])
        self._own_rows = {code: row for row, code in enumerate(baseline.own)}
        self._events = [kind.column(m.EVENTS, window) for window in (m.FIVE_MINUTES, m.HOUR)]

    def judge(self, codes: Indexes, profiles: Floats, step: StepContext) -> Iterator[Finding]:
        own = self._own[[self._own_rows.get(code, -1) for code in codes.tolist()]]
        limits = np.maximum(self.rules.limits, OWN_FACTOR * own)
        is_past = profiles > limits
        if is_past.any():
            crowd = step.crowd(profiles[:, self._events])[:, None]
            # A crowd brings more to all that many people share.
            is_shared = (own > 0) | (self._kind.dimension == dim.NETWORK)
            limits = np.where(is_shared, limits * crowd, limits)
            is_past = (profiles > limits) & _is_active(profiles, own * crowd)
            if self._peers:
                is_past &= self._peers.stands_out(step.start_ms // 1000, codes, profiles)
            if self._kind.name == self._kind.dimension == dim.NETWORK:
                for row in np.flatnonzero(is_past.any(axis=1)):
                    rest = profiles[row] - step.largest_address(codes[row], step.start_ms // 1000)
                    is_past[row] &= rest > limits[row] / 2
        elif not self.rules.has_written:
            return
        rows = np.flatnonzero((is_past | (profiles > self.rules.written_gates)).any(axis=1))
        if not len(rows):
            return
        names = [step.texts.get(code) or "" for code in codes[rows].tolist()]
        for at, rules in self.rules.match(names, profiles[rows], step.start_ms):
            row = rows[at]
            report = EntityReport(
                self._kind, self._layout, int(codes[row]), names[at], profiles[row], step.rare_marks
            )
            yield from self._written(report, rules)
            matched = [self.rules.limit_columns.get(rule.id, -1) for rule in rules]
            if past := [column for column in matched if column >= 0 and is_past[row, column]]:
                yield self._past_limit(report, past, limits[row], own[row], step.start_ms)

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
        self, report: EntityReport, past: list[int], limits: Floats, own: Floats, start_ms: int
    ) -> Finding:
        """One finding: for the most telling measure, in the window that is furthest out."""
        column = min(past, key=lambda c: (c // len(WINDOWS), limits[c] / report.profile[c]))
        if self._peers:
            self._peers.suspect(report.code, start_ms // 1000)
            whose = "with no history yet it is compared with its peers, which reach"
            return report.past_limit(column, self._usual[column], whose)
        if own[column] > self._usual[column]:
            return report.past_limit(column, own[column], "its own usual most is")
        return report.past_limit(column, self._usual[column], "the usual most is")

    def _vector(self, figures: Figures) -> Floats:
        return np.array([figures.get(field, 0.0) for field in self._kind.fields])


def _is_active(profiles: Floats, own: Floats) -> Mask:
    """By entity and field: whether the cause goes on, and does not just linger in a long window."""
    values, own = (each.reshape(len(profiles), -1, len(WINDOWS)) for each in (profiles, own))
    is_active = np.repeat(values[:, :, m.MINUTE, None] > 0, len(WINDOWS), axis=2)
    is_active[:, :, m.FIVE_MINUTES :] &= (values > own)[:, :, m.FIVE_MINUTES, None]
    is_active[:, :, m.SIX_HOURS :] &= values[:, :, m.HOUR, None] >= _MIN_IN_AN_HOUR
    return is_active.reshape(profiles.shape)
