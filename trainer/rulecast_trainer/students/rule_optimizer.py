"""Growing and refining one DNF rule on the rows that no other rule covers."""

from collections.abc import Callable

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, count
from rulecast_trainer.students.grid import Rule, Split, make_rule, without
from rulecast_trainer.students.kernels import Bits, Pairs

_ESTIMATE_ROWS = 2500
_REFINE_PASSES = 4


class RuleOptimizer:
    """Maximizes a rule's gain: the sum of `weight * (probability - min_precision)` over its rows.

    Each condition costs `penalty`, and so does the rule itself. The rows must be in random order.
    """

    max_length = 6

    def __init__(
        self,
        index: BitmapIndex,
        flagged: Bits,
        weights: Floats,
        probabilities: Floats,
        min_precision: float,
        penalty: float,
    ) -> None:
        self._min_precision = min_precision
        self._index = index
        self._flagged = flagged
        self._penalty = penalty
        self._gains = weights * (probabilities - min_precision)
        self._pairs = self._gains + 1j * weights  # One pass sums both.

    def net_gain(self, rule: Rule, matched: Bits) -> float:
        return kernels.sum_over(matched, self._gains) - self._penalty * (len(rule) + 1)

    def grow(self, rule: Rule, seed: list[int], available: Bits, recall_power: float) -> Rule:
        """Greedily add conditions that hold for the `seed` row, until the rule is precise enough.

        Each maximizes FOIL's information gain, with the positives that it keeps raised to
        `recall_power`. A higher power favours recall over precision.
        """
        floor, penalty = self._min_precision, self._penalty
        while len(rule) < self.max_length:
            sums = self._estimate_sums(self._index.matches(rule, available))
            total = sums[0, -1]
            if total.real > 0.2 * (1 - floor) * total.imag:
                break
            kept, condition_at = self._conditions_for(seed, rule, sums)
            precision = max(1e-9, (total.real + floor * total.imag) / (total.imag + penalty))
            positives = np.maximum(1e-9, kept.real + floor * kept.imag)
            foil = positives**recall_power * np.log(positives / (kept.imag + penalty) / precision)
            feature, cut = divmod(int(foil.argmax()), foil.shape[1])
            if foil[feature, cut] <= 1e-6:
                break
            tighter = make_rule((*rule, condition_at(feature, cut)))
            if tighter == rule:
                break
            rule = tighter
        return rule

    def refine(self, rule: Rule, available: Bits) -> tuple[Rule, float]:
        """Move, drop and add conditions while the gain rises. Return the rule and its net gain."""
        for _ in range(_REFINE_PASSES):
            before = rule
            for condition in before:
                rule = self._move_or_drop(rule, condition, available)
            if len(rule) < self.max_length:
                rule = self._add_condition(rule, available)
            if rule == before:
                break
        if np.array_equal(self._index.matches(rule), self._index.all_rows):
            return (), 0.0
        return rule, self.net_gain(rule, self._index.matches(rule, available))

    def _conditions_for(
        self, seed: list[int], rule: Rule, sums: Pairs
    ) -> tuple[Pairs, Callable[[int, int], Split]]:
        """By feature and cut, the conditions that hold for `seed` and the sums that each keeps."""
        above = np.arange(self._index.n_bins - 1) < np.array(seed)[:, np.newaxis]
        kept = np.where(above, sums[0, -1] - sums[:, :-1], sums[:, :-1])
        return kept, lambda feature, cut: Split(feature, cut, bool(above[feature, cut]))

    def _move_or_drop(self, rule: Rule, condition: Split, available: Bits) -> Rule:
        others = without(rule, condition)
        matched = self._index.matches(others, available)
        sums = self._index.cumulative_sums(matched, self._pairs, condition.feature)[0].real
        gains = sums[-1] - sums[:-1] if condition.above else sums[:-1]
        cut = int(gains.argmax())
        if others and gains[cut] - sums[-1] <= self._penalty:
            return others
        if gains[cut] > gains[condition.cut] + 1e-6:
            return make_rule((*others, condition._replace(cut=cut)))
        return rule

    def _add_condition(self, rule: Rule, available: Bits) -> Rule:
        sums = self._index.cumulative_sums(self._index.matches(rule, available), self._pairs).real
        gains = np.stack([sums - sums[0, -1], -sums])[:, :, :-1]
        above, feature, cut = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if gains[above, feature, cut] <= self._penalty:
            return rule
        return make_rule((*rule, Split(feature, cut, bool(above))))

    def _estimate_sums(self, matched: Bits) -> Pairs:
        """Cumulative sums by bin, estimated from the first rows of each class if it has many."""
        sums = []
        for part in (matched & self._flagged, matched & ~self._flagged):
            words = min(len(part), len(part) * _ESTIMATE_ROWS // (count(part) + 1) + 1)
            scale = len(part) / words
            sums.append(self._index.cumulative_sums(part[:words], self._pairs) * scale)
        return sums[0] + sums[1]
