"""What differs between two documents: their rules, and their verdicts on the same events."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import orjson

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import Event
from rulecast_stream.rules.document import PRESENCES, Condition, Document, Rule, ScoredRule
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.explain import Explainer, Origin


def rule_changes(old: Document, new: Document) -> Iterator[str]:
    """Lines that start with "-" for what is only in `old`, and "+" for what is only in `new`."""
    before, after = _parts(old), _parts(new)
    yield from (f"- {line}" for key, line in before.items() if key not in after)
    yield from (f"+ {line}" for key, line in after.items() if key not in before)


def _parts(document: Document) -> dict[object, str]:
    """Keyed by meaning, so that a rule that was only renamed or reordered is unchanged."""
    settings = [f"topics {', '.join(document.topics)}"] if document.topics else []
    settings += [f"where {_condition(condition)}" for condition in document.where]
    if document.scorecard:
        settings.append(f"scorecard threshold {document.scorecard.threshold}")
    parts: dict[object, str] = {line: line for line in settings}
    groups = {"or": document.any_of, "scorecard": document.scored, "unless": document.unless}
    for group, rules in groups.items():
        for rule in rules:
            meaning = frozenset(condition.identity() for condition in rule.conditions)
            parts[group, meaning, _terms(rule)] = (
                f"{group} {rule.id}{_terms(rule)}: {' and '.join(map(_condition, rule.conditions))}"
            )
    return parts


def _terms(rule: Rule) -> str:
    points = f" ({rule.points:+} points)" if isinstance(rule, ScoredRule) else ""
    return points + (f" (until {rule.expires.isoformat()})" if rule.expires else "")


def _condition(condition: Condition) -> str:
    subject = f"length of {condition.field}" if condition.of else condition.field
    if condition.operator in PRESENCES:
        return f"{subject} is {condition.operator}"
    test = f"{subject} {condition.operator} {orjson.dumps(condition.value).decode()}"
    return f"({test} or missing)" if condition.or_missing else test


@dataclass
class ChangedVerdicts:
    """The events that only one of the two documents flags."""

    count: int = 0
    examples: list[tuple[Origin, str]] = field(default_factory=list)


class VerdictDiff:
    def __init__(self, old: Document, new: Document, secrets: Secrets, examples: int) -> None:
        self.fields = tuple(dict.fromkeys([*old.fields, *new.fields]))
        self.events = self.both = 0
        self.only_old, self.only_new = ChangedVerdicts(), ChangedVerdicts()
        self._evaluators = [Evaluator(old), Evaluator(new)]
        self._explainers = [Explainer(old, secrets=secrets), Explainer(new, secrets=secrets)]
        self._examples = examples

    def add(
        self,
        columns: Columns,
        times_ms: Indexes | None,
        in_topics: Callable[[tuple[str, ...] | None], Mask],
        event_at: Callable[[int], tuple[Event, Origin]],
    ) -> None:
        verdicts = [evaluator.evaluate(columns, times_ms) for evaluator in self._evaluators]
        old, new = (
            each.flagged & in_topics(evaluator.document.topics)
            for each, evaluator in zip(verdicts, self._evaluators, strict=True)
        )
        self.events += int(in_topics(None).sum())
        self.both += int((old & new).sum())
        sides = (self.only_old, old & ~new), (self.only_new, new & ~old)
        for (side, rows), explainer, judged in zip(sides, self._explainers, verdicts, strict=True):
            side.count += int(rows.sum())
            for row in np.flatnonzero(rows)[: self._examples - len(side.examples)].tolist():
                event, origin = event_at(row)
                anomaly = explainer.explain(event, judged.matched_rules(row), origin)
                side.examples.append((origin, anomaly["reason"]))
