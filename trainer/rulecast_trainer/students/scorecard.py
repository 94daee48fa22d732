"""The scorecard student: logistic regression on short rules, fitted to the teacher's log-odds.

Each round is one Newton step in which the rules change too: thresholds shift, splits of old rules
give candidates, and stepwise selection refits all the points together.
"""

import numpy as np

from rulecast_trainer.students import kernels, term_selection
from rulecast_trainer.students.bitmap_index import BitmapIndex, count
from rulecast_trainer.students.examples import Examples, sigmoid
from rulecast_trainer.students.grid import Rule, Split, make_rule, without
from rulecast_trainer.students.kernels import Bins
from rulecast_trainer.students.newton import NewtonStep

# Each rule's points, in log-odds. The empty rule comes first and is the intercept.
Coefficients = dict[Rule, float]

_MAX_RULE_LENGTH = 3
_L2_PENALTY = 0.3
# The loss that each condition must save: this much per flagged row, and at least the minimum.
_PENALTY_RATE = 2e-5
_MIN_PENALTY = 0.15
# Forward selection may exceed the budget by this factor, so that new rules can displace old ones.
_OVERSHOOT = 1.3
_SPLIT_SAMPLE_VALUES = 600_000


def count_conditions(model: Coefficients) -> int:
    return sum(map(len, model))


class ScorecardFitter:
    """Improves scorecards on one set of examples. No rule ever holds for the `typical` row."""

    def __init__(
        self, examples: Examples, n_bins: int, typical: Bins, random: np.random.Generator
    ) -> None:
        self._index = BitmapIndex(examples.bins, n_bins)
        self._targets = sigmoid(examples.log_odds)
        self._weights = examples.weights
        self._typical = typical.tolist()
        self._random = random
        flagged_weight = float(self._weights[examples.flagged].sum())
        self._penalty = max(_MIN_PENALTY, _PENALTY_RATE * flagged_weight)

    def improve(self, model: Coefficients, budget: int, max_parents: int = 0) -> Coefficients:
        """One round, which splits up to `max_parents` rules and keeps up to `budget` conditions."""
        totals = self._index.totals(model.items())
        step = NewtonStep(self._index, totals, self._targets, self._weights, self._random)
        model = self._shift_thresholds(model, step)
        rules = list(model) + (self._candidates(model, step, max_parents) if max_parents else [])
        gram, rhs = step.normal_equations(rules)
        rhs += gram[:, : len(model)] @ np.array(list(model.values()))
        gram[np.diag_indices(len(rules))] += _L2_PENALTY
        costs = np.array([len(rule) or 1 for rule in rules], dtype=np.float64)
        room = budget * _OVERSHOOT - count_conditions(model)
        chosen = term_selection.select_forward(gram, rhs, costs, len(model), room, self._penalty)
        kept, points = term_selection.eliminate_backward(
            gram[np.ix_(chosen, chosen)], rhs[chosen], costs[chosen], budget, self._penalty
        )
        return dict(zip((rules[term] for term in chosen[kept]), points.tolist(), strict=True))

    def _is_atypical(self, rule: Rule) -> bool:
        return not all(condition.holds(self._typical) for condition in rule)

    def _shift_thresholds(self, model: Coefficients, step: NewtonStep) -> Coefficients:
        """Move one threshold of each rule to where the rule's points fit best."""
        shifted = dict(model)
        for rule, points in model.items():
            if not rule:
                continue
            condition = rule[self._random.integers(len(rule))]
            others = without(rule, condition)
            matched = step.index.matches(others)
            sums = step.index.cumulative_sums(matched, step.derivatives, condition.feature)[0]
            moved = sums[:-1] - sums[condition.cut]
            gains = 2 * points * (-moved.real if condition.above else moved.real)
            gains -= points**2 * np.abs(moved.imag)
            cut = int(gains.argmax())
            new = make_rule((*others, condition._replace(cut=cut)))
            if gains[cut] > self._penalty / 4 and new not in shifted and self._is_atypical(new):
                step.move_points(rule, new, points)
                shifted[new] = shifted.pop(rule)
        return shifted

    def _candidates(self, model: Coefficients, step: NewtonStep, max_parents: int) -> list[Rule]:
        """New rules, each a good split of a parent: a rule, or a rule less one condition."""
        splittable = dict.fromkeys(rule for rule in model if 0 < len(rule) < _MAX_RULE_LENGTH)
        splittable |= {without(rule, c): None for rule in model if len(rule) > 1 for c in rule}
        pool = list(splittable)
        parents = [(), *(pool[n] for n in self._random.permutation(len(pool))[:max_parents])]
        features = step.index.bins.shape[1]
        gains = np.empty((len(parents), features))
        cuts = np.empty(gains.shape, dtype=np.int64)
        draws = self._random.random(len(step.index.all_rows))
        for n, parent in enumerate(parents):
            matched = step.index.matches(parent)
            # A large parent is split on a sample of its rows, drawn a word at a time.
            sample = matched * (draws * count(matched) * features < _SPLIT_SAMPLE_VALUES)
            sums = step.index.cumulative_sums(sample if parent else matched, step.derivatives)
            kernels.best_splits(sums, _L2_PENALTY, gains[n], cuts[n])
        # Every parent's best split comes before any parent's second best, for variety.
        ranks = np.argsort(np.argsort(-gains, kind="stable"), kind="stable")
        ranks[0] = 0
        found: dict[Rule, None] = {}
        for position in np.lexsort((-gains.ravel(), ranks.ravel())).tolist():
            n, feature = divmod(position, features)
            if len(found) >= 2 * max_parents:
                break
            if gains[n, feature] <= self._penalty / 10:
                continue
            for above in (True, False):
                rule = make_rule((*parents[n], Split(feature, int(cuts[n, feature]), above)))
                if rule not in model and self._is_atypical(rule):
                    found[rule] = None
        return list(found)
