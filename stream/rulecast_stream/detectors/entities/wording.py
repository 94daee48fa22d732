"""An entity's excess as a finding: its title, its reason, and the tests that select its events."""

from dataclasses import dataclass

from rulecast_stream.columns.columns import Floats
from rulecast_stream.core.text import one_line
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.measures import WINDOWS, Measure
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.rules.document import Rule
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import Layout
from rulecast_stream.windows.slices import SliceTest, equal_to

_PERIODS = ("1 min", "5 min", "1 h", "6 h", "24 h")
_WINDOWS_MS = [1000 * seconds for seconds in WINDOWS.values()]
_MAX_NAME_CHARS = 80


@dataclass(frozen=True)
class EntityReport:
    kind: EntityKind
    layout: Layout
    code: int
    name: str
    profile: Floats
    rare_marks: int

    def past_limit(self, column: int, usual: float, whose: str) -> Finding:
        """`whose` introduces the usual figure, as in "the usual most is"."""
        measure, window = self.kind.at(column)
        reason = (
            f"{self._subject} {self._deed(column)} in {_PERIODS[window]}"
            f"{self._context(measure, window)}; {whose} {_figure(usual)}"
        )
        title = f"{self._worded(measure.title)} {self._preposition} {self._subject}"
        return self._finding(measure.name, title, reason, column, usual)

    def matching(self, rule: Rule, columns: list[int]) -> Finding:
        """`columns` are those that the rule wants high."""
        columns = columns or [self.kind.column(m.EVENTS)]
        deeds = (f"{self._deed(each)} in {_PERIODS[self.kind.at(each)[1]]}" for each in columns)
        rule_id = one_line(rule.id)
        reason = f"{self._subject} {' and '.join(deeds)}, which matches the rule {rule_id}"
        title = f"Rule {rule_id} matches {self._subject}"
        return self._finding(f"rule/{rule.id}", title, reason, columns[0], 0)

    def _finding(self, check: str, title: str, reason: str, column: int, usual: float) -> Finding:
        measure, window = self.kind.at(column)
        return Finding(
            kind="entity",
            check=f"{self.kind.name}/{check}",
            severity="ticket",
            title=title,
            reason=reason,
            window_ms=_WINDOWS_MS[window],
            actual=self.profile[column],
            usual=usual,
            tests=(equal_to(self.kind.dimension, self.code), *self._tests(measure, window)),
        )

    def _tests(self, measure: Measure, window: int) -> list[SliceTest]:
        by_flag = {
            m.FAILED: equal_to(dim.FAILED, 1),
            m.REFUSED: equal_to(dim.FAILED, 1),
            m.NOT_FOUND: equal_to(dim.STATUS, 404),
            m.ODD: SliceTest(dim.MARKS, "has", (self.rare_marks,)),
        }
        if measure.flag in by_flag:
            return [by_flag[measure.flag]]
        # Behind a shared address, the failures are what tells a card tester from the others.
        failures, values = (
            self.profile[self.kind.column(e, window)] for e in (m.FAILURES, measure)
        )
        return (
            [by_flag[m.FAILED]]
            if measure in (m.CARDS, m.ACCOUNTS) and 2 * failures > values
            else []
        )

    def _deed(self, column: int) -> str:
        return self._worded(self.kind.at(column)[0].phrase).format(_figure(self.profile[column]))

    def _context(self, measure: Measure, window: int) -> str:
        """The other figures that say what sort of client it is."""
        kind = self.kind
        events, failures, addresses = (
            self.profile[kind.column(each, window)] if each in kind.measures else 0
            for each in (m.EVENTS, m.FAILURES, m.ADDRESSES)
        )
        parts = []
        if addresses > 1 and measure.source != dim.ADDRESS:
            parts.append(f"from {_figure(addresses)} addresses")
        if measure.flag in (m.FAILED, m.REFUSED) and measure.total == "count":
            parts.append(f"{_figure(events)} requests in all")
        elif failures:
            parts.append(f"{_figure(failures)} of {_figure(events)} requests failed")
        return f" ({self._worded(', '.join(parts))})" if parts else ""

    def _worded(self, text: str) -> str:
        return text if self.layout.roles.url else text.replace("requests", "events")

    @property
    def _is_source(self) -> bool:
        return self.kind.dimension in (dim.ADDRESS, dim.NETWORK)

    @property
    def _preposition(self) -> str:
        return "from" if self._is_source else "for"

    @property
    def _subject(self) -> str:
        return shown(self.name) if self._is_source else f"{self.kind.name} {shown(self.name)}"


def shown(text: str) -> str:
    """A value from an event, which a client may have chosen."""
    return one_line(text if len(text) <= _MAX_NAME_CHARS else text[:_MAX_NAME_CHARS] + "…")


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 or float(number).is_integer() else f"{number:.4g}"
