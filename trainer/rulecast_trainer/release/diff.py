"""What differs between two documents: their rules, and their verdicts on the same events."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import orjson

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.rules.document import PRESENCES, Condition, Document, Rule, ScoredRule
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.scoring import ScoringInput, ScoringModel, ScoringPipeline


def rule_changes(old: Document, new: Document) -> Iterator[str]:
    """Lines that start with "-" for what is only in `old`, and "+" for what is only in `new`."""
    before, after = _lines_by_meaning(old), _lines_by_meaning(new)
    yield from (f"- {line}" for key, line in before.items() if key not in after)
    yield from (f"+ {line}" for key, line in after.items() if key not in before)


def _lines_by_meaning(document: Document) -> dict[object, str]:
    """Keyed by meaning, so that a rule that was only renamed or reordered is unchanged."""
    settings = [f"topics {', '.join(document.topics)}"] if document.topics else []
    settings += [f"where {_format_condition(condition)}" for condition in document.where]
    if document.scorecard:
        settings.append(f"scorecard threshold {document.scorecard.threshold}")
    parts: dict[object, str] = {line: line for line in settings}
    groups = {
        "or": document.any_of,
        "scorecard": document.scorecard_rules,
        "unless": document.unless,
    }
    for group, rules in groups.items():
        for rule in rules:
            meaning = frozenset(condition.identity() for condition in rule.conditions)
            terms = _points_and_expiry(rule)
            conditions = " and ".join(map(_format_condition, rule.conditions))
            parts[group, meaning, terms] = f"{group} {rule.id}{terms}: {conditions}"
    return parts


def _points_and_expiry(rule: Rule) -> str:
    points = f" ({rule.points:+} points)" if isinstance(rule, ScoredRule) else ""
    return points + (f" (until {rule.expires.isoformat()})" if rule.expires else "")


def _format_condition(condition: Condition) -> str:
    subject = f"length of {condition.field}" if condition.of else condition.field
    if condition.operator in PRESENCES:
        return f"{subject} is {condition.operator}"
    test = f"{subject} {condition.operator} {orjson.dumps(condition.value).decode()}"
    return f"({test} or missing)" if condition.or_missing else test


@dataclass
class ChangedVerdicts:
    """The events that only one of the two documents flags."""

    count: int = 0
    examples: list[Anomaly] = field(default_factory=list)


class VerdictDiff:
    """Counts the events on which two documents agree and differ, and keeps some examples."""

    def __init__(self, old: Document, new: Document, secrets: Secrets, max_examples: int) -> None:
        self._pipeline = ScoringPipeline(
            [ScoringModel(each, secrets=secrets) for each in (old, new)]
        )
        self._max_examples = max_examples
        self.fields = self._pipeline.fields
        self.events = self.both = 0
        self.only_old, self.only_new = ChangedVerdicts(), ChangedVerdicts()

    def add(self, batch: ScoringInput) -> None:
        verdicts = self._pipeline.evaluate(batch).by_document()
        old, new = (each.flagged for each in verdicts)
        self.events += int(batch.in_topics(None).sum())
        self.both += int((old & new).sum())
        for changed, mask in (self.only_old, old & ~new), (self.only_new, new & ~old):
            changed.count += int(mask.sum())
            rows = np.flatnonzero(mask)[: self._max_examples - len(changed.examples)]
            changed.examples += self._pipeline.explain(batch, verdicts, rows)
