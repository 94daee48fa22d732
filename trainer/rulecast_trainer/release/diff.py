"""The events on which two documents' verdicts differ."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.rules.document import Document, ExceptionRule, Rule
from rulecast_stream.rules.evaluator import Verdicts
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.scoring import ScoringInput, ScoringModel, ScoringPipeline


@dataclass
class ChangedVerdicts:
    """The events that only one of the two documents flags."""

    count: int = 0
    by_rule: Counter[str] = field(default_factory=Counter)  # Those of the one that flags them.
    by_exception: Counter[str] = field(default_factory=Counter)  # Those of the other.
    examples_by_rule: dict[str, list[Anomaly]] = field(default_factory=dict)

    def examples(self, limit: int) -> list[Anomaly]:
        """One of each rule in turn, starting with the rule that changes most verdicts."""
        lists = (self.examples_by_rule.get(rule, ()) for rule, _ in self.by_rule.most_common())
        turns = zip_longest(*lists)
        return list({each["id"]: each for turn in turns for each in turn if each}.values())[:limit]


class VerdictDiff:
    """Counts the events on which two documents agree and differ, and keeps some examples."""

    def __init__(self, old: Document, new: Document, secrets: Secrets, max_examples: int) -> None:
        self.documents = old, new
        self._pipeline = ScoringPipeline(
            [ScoringModel(each, secrets=secrets.for_reports) for each in self.documents]
        )
        self.max_examples = max_examples
        self.fields, self.event_fields = self._pipeline.fields, self._pipeline.event_fields
        self.events = self.both = 0
        self.only_old, self.only_new = ChangedVerdicts(), ChangedVerdicts()

    def add(self, batch: ScoringInput) -> Verdicts:
        """Returns the new document's verdicts."""
        verdicts = self._pipeline.evaluate(batch).by_document()
        self.events += int(batch.in_topics(None).sum())
        self.both += int((verdicts[0].flagged & verdicts[1].flagged).sum())
        for changed, flags, spares in (self.only_old, 0, 1), (self.only_new, 1, 0):
            rows = np.flatnonzero(verdicts[flags].flagged & ~verdicts[spares].flagged)
            if not len(rows):
                continue
            changed.count += len(rows)
            for rule, matched in _matches(self.documents[flags], verdicts[flags], rows):
                if not isinstance(rule, ExceptionRule) and getattr(rule, "points", 1) > 0:
                    changed.by_rule[rule.id] += len(matched)
                    examples = changed.examples_by_rule.setdefault(rule.id, [])
                    wanted = matched[: self.max_examples - len(examples)]
                    examples += self._pipeline.explain(batch, verdicts, wanted)
            for rule, matched in _matches(self.documents[spares], verdicts[spares], rows):
                if isinstance(rule, ExceptionRule):
                    changed.by_exception[rule.id] += len(matched)
        return verdicts[1]


def _matches(
    document: Document, verdicts: Verdicts, rows: Indexes
) -> Iterator[tuple[Rule, Indexes]]:
    """Each rule that matches some of these rows, with those rows."""
    matches = verdicts.matches_at(rows)
    rules = document.rules
    return ((rules[index], rows[matches[index]]) for index in np.flatnonzero(matches.any(axis=1)))
