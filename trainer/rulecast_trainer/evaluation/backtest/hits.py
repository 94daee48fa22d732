"""Counting each rule's hits, and keeping a few of its alerts as examples."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.rules.document import ScoredRule
from rulecast_stream.rules.explain import Anomaly
from rulecast_stream.rules.sentences import describe_rule
from rulecast_trainer.evaluation.backtest.labels import ANOMALOUS, NORMAL, Accuracy, share
from rulecast_trainer.evaluation.file_scoring import BatchScorer, ScoredBatch

_MAX_EXAMPLES = 12
_EXAMPLES_PER_RULE = 3


@dataclass(frozen=True)
class RuleHits:
    """One rule's counts. The attributes are the keys of `--json`."""

    id: str
    part: Literal["or", "scorecard", "unless"]
    words: str  # Its conditions, as text.
    points: int | None
    hits: int  # The alerts that it matched. For an `unless` rule, the events.
    share: float | None  # Of the events in scope, those hits.
    alone: int | None  # The alerts that would be lost without it; None for an `unless` rule.
    precision: float | None


class RuleHitCounter:
    def __init__(self, scorer: BatchScorer) -> None:
        document = scorer.document
        self._scorer = scorer
        self._first_scored = len(document.any_of)
        self._first_unless = self._first_scored + len(document.scorecard_rules)
        self._points = np.array([rule.points for rule in document.scorecard_rules], np.int64)
        self._threshold = document.scorecard.threshold if document.scorecard else 1
        self._hits, self._alone, self._true_positives, self._false_positives = np.zeros(
            (4, len(document.rules)), np.int64
        )
        # The points that one hit adds towards an alert. An `or` rule adds the whole threshold.
        self._weights = weights = np.zeros(len(document.rules), np.int64)
        weights[: self._first_scored] = self._threshold
        weights[self._first_scored : self._first_unless] = self._points.clip(0, self._threshold)
        self._examples: dict[int, list[Anomaly]] = {}

    def add(self, scored: ScoredBatch, classes: NDArray[np.uint8] | None) -> None:
        verdicts, deciding = scored.verdicts, slice(self._first_unless)
        for index in range(self._first_unless, len(self._hits)):
            self._hits[index] += np.count_nonzero(verdicts.rows_matching(index) & verdicts.in_scope)
        if not len(scored.flagged_rows):
            return
        matches = verdicts.matches_at(scored.flagged_rows)[deciding]
        or_hits, scorecard_hits = matches[: self._first_scored], matches[self._first_scored :]
        totals = self._points @ scorecard_hits
        # A scorecard rule takes part only in the alerts that its scorecard raised.
        scorecard_hits &= (reached := totals >= self._threshold)
        causes = or_hits.sum(axis=0) + reached
        self._hits[deciding] += matches.sum(axis=1)
        self._alone[: self._first_scored] += (or_hits & (causes == 1)).sum(axis=1)
        is_needed = self._points[:, None] > (totals - self._threshold)
        self._alone[self._first_scored : self._first_unless] += (
            scorecard_hits & is_needed & (causes == 1)
        ).sum(axis=1)
        if classes is not None:
            self._true_positives[deciding] += (matches & (classes == ANOMALOUS)).sum(axis=1)
            self._false_positives[deciding] += (matches & (classes == NORMAL)).sum(axis=1)
        self._keep_examples(scored, matches)

    def merge(self, later: "RuleHitCounter") -> None:
        self._hits += later._hits
        self._alone += later._alone
        self._true_positives += later._true_positives
        self._false_positives += later._false_positives
        for index, examples in later._examples.items():
            self._examples[index] = (self._examples.get(index, []) + examples)[:_EXAMPLES_PER_RULE]

    def by_rule(self, accuracy: Accuracy | None, in_scope: int) -> list[RuleHits]:
        """Sorted by hits, descending, with `unless` rules last."""
        labelled = self._true_positives + self._false_positives
        if accuracy and accuracy.unlabelled_are_normal:
            labelled = self._hits
        results = []
        for index, rule in enumerate(self._scorer.document.rules):
            decides, is_scored = index < self._first_unless, isinstance(rule, ScoredRule)
            caught = int(self._true_positives[index])
            results.append(
                RuleHits(
                    rule.id,
                    "scorecard" if is_scored else "or" if decides else "unless",
                    describe_rule(rule, self._scorer.secrets),
                    rule.points if isinstance(rule, ScoredRule) else None,
                    int(self._hits[index]),
                    share(int(self._hits[index]), in_scope),
                    int(self._alone[index]) if decides else None,
                    share(caught, int(labelled[index])) if decides else None,
                )
            )
        return sorted(results, key=lambda each: (each.part == "unless", -each.hits))

    @property
    def contributions(self) -> NDArray[np.int64]:
        """By rule, the points that all its hits added towards alerts."""
        return self._hits * self._weights

    def examples(self) -> list[Anomaly]:
        """Alerts of the top rules, round-robin, deduplicated by reason."""
        rounds = zip_longest(*(self._examples.get(index, ()) for index in self._top_rules()))
        distinct: dict[str, Anomaly] = {}
        for anomaly in (each for turn in rounds for each in turn if each):
            distinct.setdefault(anomaly["reason"], anomaly)
        return list(distinct.values())[:_MAX_EXAMPLES]

    def _top_rules(self) -> list[int]:
        contributions = self.contributions
        order: list[int] = np.argsort(-contributions, kind="stable")[:_MAX_EXAMPLES].tolist()
        return [index for index in order if contributions[index]]

    def _keep_examples(self, scored: ScoredBatch, matches: NDArray[np.bool_]) -> None:
        rule_by_row: dict[int, int] = {}
        unused = np.ones(matches.shape[1], np.bool_)
        for index in self._top_rules():
            wanted = _EXAMPLES_PER_RULE - len(self._examples.get(index, ()))
            if wanted and len(candidates := np.flatnonzero(matches[index] & unused)):
                chosen = candidates[np.linspace(0, len(candidates) - 1, wanted).astype(np.int64)]
                unused[chosen] = False
                rule_by_row |= dict.fromkeys(scored.flagged_rows[chosen].tolist(), index)
        anomalies = self._scorer.anomalies(scored, np.fromiter(rule_by_row, np.int64))
        for index, anomaly in zip(rule_by_row.values(), anomalies, strict=True):
            self._examples.setdefault(index, []).append(anomaly)
