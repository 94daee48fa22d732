"""How many training events each rule matches, and a few of the flagged ones to show."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.cell_values import CellValues
from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets, may_be_paired
from rulecast_stream.columns.values import Event
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.explain import Explainer, Origin
from rulecast_stream.rules.requester import requester_fields

_MIN_EXAMPLES, _MAX_EXAMPLES = 3, 5  # A rule gives several only where the rules are few.
_CANDIDATE_ROWS = 2000  # Examples are chosen among this many of the latest flagged events.


class _Example(NamedTuple):
    event: Event
    matched: list[int]


@dataclass(frozen=True)
class RuleMatches:
    """Both mappings are by rule id. The examples are raw events, which must never be stored."""

    rows: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[_Example]] = field(default_factory=dict, repr=False)

    def __add__(self, later: "RuleMatches") -> "RuleMatches":
        examples = self.examples | later.examples
        return RuleMatches(self.rows + later.rows, self.counts + later.counts, examples)

    def shares(self, document: Document) -> dict[str, float]:
        rows = max(self.rows, 1)
        return {rule.id: float(f"{self.counts[rule.id] / rows:.2g}") for rule in document.rules}

    def reasons(self, document: Document, secrets: Secrets) -> list[str]:
        """Those of the rules that match most, each rule in turn, masked as in a report."""
        explainer = Explainer(document, secrets=secrets.for_reports)
        by_leading_rule: dict[str, list[str]] = {}
        for rule_id in sorted(self.examples, key=lambda each: -self.counts[each]):
            for example in self.examples[rule_id]:
                anomaly = explainer.explain(*example, Origin({}, b""))
                if not any(map(_may_quote_a_secret, anomaly["rules"])):
                    leading = anomaly["rules"][0]["id"]
                    by_leading_rule.setdefault(leading, []).append(anomaly["reason"])
        turns = zip_longest(*by_leading_rule.values())
        reasons = dict.fromkeys(reason for turn in turns for reason in turn if reason)
        return list(reasons)[: min(max(len(by_leading_rule), _MIN_EXAMPLES), _MAX_EXAMPLES)]


class RuleMatcher:
    """It takes every row for one that meets `where`, whose fields a sample may lack."""

    def __init__(self, document: Document) -> None:
        self._document = document = document.model_copy(update={"where": ()})
        self._evaluator = Evaluator(document)
        self.fields = [*document.fields, *requester_fields(document, DEFAULT_SECRETS).values()]

    def matches(self, columns: Columns) -> RuleMatches:
        verdicts = self._evaluator.evaluate(columns)
        rows = np.flatnonzero(verdicts.flagged)[::-1][:_CANDIDATE_ROWS]
        matched = verdicts.matches_at(rows)
        rules_matched = matched.sum(axis=0)
        counts: Counter[str] = Counter()
        examples = {}
        for index, rule in enumerate(self._document.rules):
            counts[rule.id] = int(np.count_nonzero(verdicts.rows_matching(index)))
            if len(candidates := np.flatnonzero(matched[index])):
                # An event that few other rules match shows best what this one is for.
                best = rules_matched[candidates].argsort(kind="stable")[:_MIN_EXAMPLES]
                examples[rule.id] = [
                    _Example(self._event(columns, row), verdicts.matched_rules(row))
                    for row in rows[candidates[best]].tolist()
                ]
        return RuleMatches(columns.rows, counts, examples)

    def _event(self, columns: Columns, row: int) -> Event:
        """Columns keep only the length of an array, and nothing of an object."""
        fields = [name for name in self.fields if name in columns.slots]

        def containers(_: int) -> Event:
            cell = columns.take(np.array([row]), fields)
            lengths = {name: cell.as_lengths(name)[0] for name in fields}
            return {name: b"" if np.isnan(n) else [None] * int(n) for name, n in lengths.items()}

        values = CellValues(columns, containers)
        return {name: values.read(row, name) for name in fields}


def _may_quote_a_secret(rule: Event) -> bool:
    """Only the name beside such a text, which the example lacks, shows whether it is secret."""
    return any(
        may_be_paired(each["field"]) and isinstance(each["actual"], str)
        for each in rule["conditions"]
    )
