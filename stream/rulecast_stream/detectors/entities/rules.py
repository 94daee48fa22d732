"""Running a rule document over profiles."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.kernels.cells import NUMBER
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.detectors.entities.limits import LIMIT_PREFIX
from rulecast_stream.detectors.entities.measures import EVENTS
from rulecast_stream.rules.document import Document, Rule
from rulecast_stream.rules.evaluator import Evaluator


class ProfileRules:
    """Only a profile that is above one of `gates` can match, so the others are never built."""

    def __init__(self, kind: EntityKind, document: Document) -> None:
        self._kind, self._document, self._evaluator = kind, document, Evaluator(document)
        self._columns = {field: column for column, field in enumerate(kind.fields)}
        self.limits = np.full(len(kind.fields), np.inf)
        self.written_gates = self.limits.copy()  # Those of the rules that were written by hand.
        self.limit_columns: dict[str, int] = {}  # By the id of a limit's rule.
        for index, rule in enumerate((*document.any_of, *document.scorecard_rules)):
            bounds = self.lower_bounds(rule)
            column, bound = bounds[0] if bounds else (kind.column(EVENTS), -np.inf)
            is_limit = rule.id == LIMIT_PREFIX + kind.fields[column] and index < len(
                document.any_of
            )
            gates = self.limits if is_limit else self.written_gates
            gates[column] = min(gates[column], bound)
            if is_limit:
                self.limit_columns[rule.id] = column
        self.gates = np.minimum(self.limits, self.written_gates)
        self.has_written = bool((self.written_gates < np.inf).any())

    def lower_bounds(self, rule: Rule) -> list[tuple[int, float]]:
        """The columns that must be above some number for the rule to match, with that number."""
        return [
            (column, each.value if each.operator == ">" else np.nextafter(each.value, -np.inf))
            for each in rule.conditions
            if each.operator in (">", ">=") and not each.of
            if (column := self._columns.get(each.field)) is not None
        ]

    def match(
        self, names: Sequence[str], profiles: Floats, time_ms: int
    ) -> Iterator[tuple[int, list[Rule]]]:
        """The row of each profile that is flagged, with the rules that decide it."""
        document, fields = self._document, self._evaluator.fields
        columns = Columns(fields, len(names))
        if self._kind.name in fields:
            columns.put_events(range(len(names)), ({self._kind.name: name} for name in names))
        slots = [slot for slot, field in enumerate(fields) if field in self._columns]
        columns.kinds[slots] = NUMBER
        columns.numbers[slots] = profiles.T[[self._columns[fields[slot]] for slot in slots]]
        verdicts = self._evaluator.evaluate(columns, np.full(len(names), time_ms))
        rows, first = np.flatnonzero(verdicts.flagged), len(document.any_of)
        for row, matched in zip(rows.tolist(), verdicts.matched_by_row(rows), strict=True):
            rules: list[Rule] = [document.any_of[at] for at in matched if at < first]
            if card := document.scorecard:
                scored = [r for at, r in enumerate(card.rules, first) if at in matched]
                if sum(rule.points for rule in scored) >= card.threshold:
                    rules.append(max(scored, key=lambda rule: rule.points))
            yield row, rules
