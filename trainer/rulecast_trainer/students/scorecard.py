"""The scorecard student: a sum of short rules that follows the teacher's log-odds.

Each round is one Newton step on the logistic loss in which the rules may change too: thresholds
shift, new rules come from splitting old ones, and all points are then fitted together.
"""

import numpy as np

from rulecast_trainer.students import kernels, term_selection
from rulecast_trainer.students.bitmap_index import BitmapIndex, count
from rulecast_trainer.students.examples import Examples, sigmoid
from rulecast_trainer.students.grid import Rule, Split, rule_of, without
from rulecast_trainer.students.kernels import Cells
from rulecast_trainer.students.newton import NewtonStep

# The points of each rule. The empty rule comes first, and holds the log-odds of matching no other.
Card = dict[Rule, float]

_LONGEST_RULE = 3
_RIDGE = 0.3
# The loss that a condition must save: so much for each flagged row, and so much at least.
_PRICE = 2e-5
_LEAST_PRICE = 0.15
# A round takes on more rules than it may keep, so that new rules can oust old ones.
_OVERSHOOT = 1.3
_MOST_VALUES_IN_A_SPLIT = 600_000


def size(card: Card) -> int:
    return sum(map(len, card))


class ScorecardFitter:
    """Improves scorecards on one set of examples. No rule ever holds for the `ordinary` row."""

    def __init__(
        self, examples: Examples, depth: int, ordinary: Cells, random: np.random.Generator
    ) -> None:
        self._sheet = BitmapIndex(examples.cells, depth)
        self._targets = sigmoid(examples.odds)
        self._weights = examples.weights
        self._ordinary = ordinary.tolist()
        self._random = random
        self._price = max(_LEAST_PRICE, _PRICE * float(self._weights[examples.flagged].sum()))

    def improve(self, card: Card, budget: int, stems: int) -> Card:
        """A better scorecard of at most `budget` conditions, by splitting up to `stems` rules."""
        totals = self._sheet.totals(card.items())
        step = NewtonStep(self._sheet, totals, self._targets, self._weights, self._random)
        card = self._shift_thresholds(card, step)
        rules = list(card) + (self._candidates(card, step, stems) if stems else [])
        overlaps, pulls = step.normal_equations(rules)
        pulls += overlaps[:, : len(card)] @ np.array(list(card.values()))
        overlaps[np.diag_indices(len(rules))] += _RIDGE
        costs = np.array([len(rule) or 1 for rule in rules], dtype=np.float64)
        room = budget * _OVERSHOOT - size(card)
        chosen = term_selection.extend(overlaps, pulls, costs, len(card), room, self._price)
        kept, points = term_selection.prune(
            overlaps[np.ix_(chosen, chosen)], pulls[chosen], costs[chosen], budget, self._price
        )
        return dict(zip((rules[term] for term in chosen[kept]), points.tolist(), strict=True))

    def _is_unusual(self, rule: Rule) -> bool:
        return any((self._ordinary[feature] > cut) != above for feature, cut, above in rule)

    def _shift_thresholds(self, card: Card, step: NewtonStep) -> Card:
        """Move one threshold of each rule to where the rule's points fit best."""
        shifted = dict(card)
        for rule, points in card.items():
            if not rule:
                continue
            condition = rule[self._random.integers(len(rule))]
            others = without(rule, condition)
            sums = step.sheet.sums(step.sheet.members(others), step.pairs, condition.feature)[0]
            moved = sums[:-1] - sums[condition.cut]
            gains = 2 * points * (-moved.real if condition.above else moved.real)
            gains -= points**2 * np.abs(moved.imag)
            cut = int(gains.argmax())
            better = rule_of((*others, condition._replace(cut=cut)))
            if gains[cut] > self._price / 4 and better not in shifted and self._is_unusual(better):
                step.replace(rule, better, points)
                shifted[better] = shifted.pop(rule)
        return shifted

    def _candidates(self, card: Card, step: NewtonStep, most: int) -> list[Rule]:
        """New rules: a rule, or most of one, with the further condition that explains most."""
        stems = dict.fromkeys(rule for rule in card if 0 < len(rule) < _LONGEST_RULE)
        stems |= {without(rule, c): None for rule in card if len(rule) > 1 for c in rule}
        pool = list(stems)
        parents = [(), *(pool[n] for n in self._random.permutation(len(pool))[:most])]
        features = step.sheet.cells.shape[1]
        gains = np.empty((len(parents), features))
        cuts = np.empty(gains.shape, dtype=np.int64)
        lots = self._random.random(len(step.sheet.everyone))
        for n, parent in enumerate(parents):
            members = step.sheet.members(parent)
            # A sample of a large rule's rows shows well enough where to split it.
            sample = members * (lots * count(members) * features < _MOST_VALUES_IN_A_SPLIT)
            sums = step.sheet.sums(sample if parent else members, step.pairs)
            kernels.best_splits(sums, _RIDGE, gains[n], cuts[n])
        # Every parent's best split comes before any parent's second best, for variety.
        standing = np.argsort(np.argsort(-gains, kind="stable"), kind="stable")
        standing[0] = 0
        found: dict[Rule, None] = {}
        for place in np.lexsort((-gains.ravel(), standing.ravel())).tolist():
            n, feature = divmod(place, features)
            if len(found) >= 2 * most:
                break
            if gains[n, feature] <= self._price / 10:
                continue
            for above in (True, False):
                rule = rule_of((*parents[n], Split(feature, int(cuts[n, feature]), above)))
                if rule not in card and self._is_unusual(rule):
                    found[rule] = None
        return list(found)
