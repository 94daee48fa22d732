"""What each rule did, with a few of its alerts as examples."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.rules.document import ScoredRule
from rulecast_stream.rules.explain import Anomaly
from rulecast_trainer.evaluation.backtest.formatting import rule_words
from rulecast_trainer.evaluation.backtest.labels import ANOMALOUS, NORMAL, Accuracy, share
from rulecast_trainer.evaluation.file_scoring import BatchScorer, ScoredBatch

_EXAMPLES = 12
_EXAMPLES_PER_RULE = 3


@dataclass(frozen=True)
class RuleHits:
    id: str
    part: Literal["or", "scorecard", "unless"]
    words: str
    points: int | None
    hits: int  # The alerts that it matched. For an `unless` rule, the events.
    alone: int | None  # The alerts that would be lost without it; None for an `unless` rule.
    precision: float | None


class RuleHitCounter:
    def __init__(self, judge: BatchScorer) -> None:
        document = judge.document
        self._judge = judge
        self._first_scored = len(document.any_of)
        self._first_unless = self._first_scored + len(document.scored)
        self._points = np.array([rule.points for rule in document.scored], np.int64)
        self._threshold = document.scorecard.threshold if document.scorecard else 1
        self.counts, self._alone, self._caught, self._false = np.zeros(
            (4, len(document.rules)), np.int64
        )
        # How far one hit goes towards an alert, in points.
        self.worth = np.zeros(len(document.rules), np.int64)
        self.worth[: self._first_scored] = self._threshold
        self.worth[self._first_scored : self._first_unless] = self._points.clip(0, self._threshold)
        self._examples: dict[int, list[Anomaly]] = {}

    def add(self, judged: ScoredBatch, classes: NDArray[np.uint8] | None) -> None:
        verdicts, deciding = judged.verdicts, slice(self._first_unless)
        for index in range(self._first_unless, len(self.counts)):
            self.counts[index] += np.count_nonzero(verdicts.matching(index) & verdicts.in_scope)
        if not len(judged.flagged_rows):
            return
        matches = verdicts.matches_at(judged.flagged_rows)[deciding]
        outright, scored = matches[: self._first_scored], matches[self._first_scored :]
        totals = self._points @ scored
        # A scorecard rule takes part only in the alerts that its scorecard raised.
        scored &= (reached := totals >= self._threshold)
        causes = outright.sum(axis=0) + reached
        self.counts[deciding] += matches.sum(axis=1)
        self._alone[: self._first_scored] += (outright & (causes == 1)).sum(axis=1)
        is_needed = self._points[:, None] > (totals - self._threshold)
        self._alone[self._first_scored : self._first_unless] += (
            scored & is_needed & (causes == 1)
        ).sum(axis=1)
        if classes is not None:
            self._caught[deciding] += (matches & (classes == ANOMALOUS)).sum(axis=1)
            self._false[deciding] += (matches & (classes == NORMAL)).sum(axis=1)
        self._keep_examples(judged, matches)

    def merge(self, later: "RuleHitCounter") -> None:
        self.counts += later.counts
        self._alone += later._alone
        self._caught += later._caught
        self._false += later._false
        for index, examples in later._examples.items():
            self._examples[index] = (self._examples.get(index, []) + examples)[:_EXAMPLES_PER_RULE]

    def by_rule(self, accuracy: Accuracy | None) -> list[RuleHits]:
        """The busiest first, and `unless` rules last."""
        labelled = self._caught + self._false
        if accuracy and accuracy.unlabelled_are_normal:
            labelled = self.counts
        found = []
        for index, rule in enumerate(self._judge.document.rules):
            decides, is_scored = index < self._first_unless, isinstance(rule, ScoredRule)
            caught = int(self._caught[index])
            found.append(
                RuleHits(
                    rule.id,
                    "scorecard" if is_scored else "or" if decides else "unless",
                    rule_words(rule, self._judge.secrets),
                    rule.points if isinstance(rule, ScoredRule) else None,
                    int(self.counts[index]),
                    int(self._alone[index]) if decides else None,
                    share(caught, int(labelled[index])) if decides else None,
                )
            )
        return sorted(found, key=lambda each: (each.part == "unless", -each.hits))

    def examples(self) -> list[Anomaly]:
        """Some of each of the rules that add most, no two with the same reason."""
        rounds = zip_longest(*(self._examples.get(index, ()) for index in self._busiest()))
        distinct: dict[str, Anomaly] = {}
        for anomaly in (each for turn in rounds for each in turn if each):
            distinct.setdefault(anomaly["reason"], anomaly)
        return list(distinct.values())[:_EXAMPLES]

    def _busiest(self) -> list[int]:
        counts = self.counts * self.worth
        order: list[int] = np.argsort(-counts, kind="stable")[:_EXAMPLES].tolist()
        return [index for index in order if counts[index]]

    def _keep_examples(self, judged: ScoredBatch, matches: NDArray[np.bool_]) -> None:
        owners: dict[int, int] = {}
        free = np.ones(matches.shape[1], np.bool_)
        for index in self._busiest():
            room = _EXAMPLES_PER_RULE - len(self._examples.get(index, ()))
            if room and len(places := np.flatnonzero(matches[index] & free)):
                chosen = places[np.linspace(0, len(places) - 1, room).astype(np.int64)]
                free[chosen] = False
                owners |= dict.fromkeys(judged.flagged_rows[chosen].tolist(), index)
        anomalies = self._judge.anomalies(judged, np.fromiter(owners, np.int64))
        for index, anomaly in zip(owners.values(), anomalies, strict=True):
            self._examples.setdefault(index, []).append(anomaly)
