"""Shaping one DNF rule, so that it gains most from the rows that are left to it."""

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, count
from rulecast_trainer.students.grid import Rule, Split, rule_of, without
from rulecast_trainer.students.kernels import Bits, Pairs

_LONGEST_RULE = 6
_GLIMPSE_ROWS = 2500
_POLISH_PASSES = 4


class RuleOptimizer:
    """Covering a row gains its weight times how far the belief that it is flagged passes `bar`.

    Each condition costs `price`, and so does the rule itself. The sheet's rows are in random order.
    """

    def __init__(
        self,
        sheet: BitmapIndex,
        flagged: Bits,
        weights: Floats,
        beliefs: Floats,
        bar: float,
        price: float,
    ) -> None:
        self.bar = bar
        self._sheet = sheet
        self._flagged = flagged
        self._price = price
        self._gains = weights * (beliefs - bar)
        self._pairs = self._gains + 1j * weights

    def worth(self, rule: Rule, members: Bits) -> float:
        return kernels.sum_over(members, self._gains) - self._price * (len(rule) + 1)

    def grow(self, rule: Rule, seed: list[int], free: Bits, patience: float) -> Rule:
        """Add conditions that hold for the `seed` row until the rule is mostly right.

        The more `patience`, the more rows each condition keeps, and the less purity it adds.
        """
        above = np.arange(self._sheet.depth - 1) < np.array(seed)[:, np.newaxis]
        while len(rule) < _LONGEST_RULE:
            sums = self._glimpse(self._sheet.members(rule, free))
            whole, sums = sums[0, -1], sums[:, :-1]
            if whole.real > 0.2 * (1 - self.bar) * whole.imag:
                break
            kept = np.where(above, whole - sums, sums)
            before = max(1e-9, (whole.real + self.bar * whole.imag) / (whole.imag + self._price))
            right = np.maximum(1e-9, kept.real + self.bar * kept.imag)
            merits = right**patience * np.log(right / (kept.imag + self._price) / before)
            feature, cut = divmod(int(merits.argmax()), merits.shape[1])
            tighter = rule_of((*rule, Split(feature, cut, bool(above[feature, cut]))))
            if merits[feature, cut] <= 1e-6 or tighter == rule:
                break
            rule = tighter
        return rule

    def polish(self, rule: Rule, free: Bits) -> tuple[Rule, float]:
        """Move, drop and add conditions while that pays. Return the rule and its worth."""
        for _ in range(_POLISH_PASSES):
            before = rule
            for condition in before:
                rule = self._move(rule, condition, free)
            if len(rule) < _LONGEST_RULE:
                rule = self._tighten(rule, free)
            if rule == before:
                break
        if np.array_equal(self._sheet.members(rule), self._sheet.everyone):
            return (), 0.0
        return rule, self.worth(rule, self._sheet.members(rule, free))

    def _move(self, rule: Rule, condition: Split, free: Bits) -> Rule:
        others = without(rule, condition)
        members = self._sheet.members(others, free)
        sums = self._sheet.sums(members, self._pairs, condition.feature)[0].real
        gains = sums[-1] - sums[:-1] if condition.above else sums[:-1]
        cut = int(gains.argmax())
        if others and gains[cut] - sums[-1] <= self._price:
            return others
        if gains[cut] > gains[condition.cut] + 1e-6:
            return rule_of((*others, condition._replace(cut=cut)))
        return rule

    def _tighten(self, rule: Rule, free: Bits) -> Rule:
        sums = self._sheet.sums(self._sheet.members(rule, free), self._pairs).real
        gains = np.stack([sums - sums[0, -1], -sums])[:, :, :-1]
        above, feature, cut = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if gains[above, feature, cut] <= self._price:
            return rule
        return rule_of((*rule, Split(feature, cut, bool(above))))

    def _glimpse(self, members: Bits) -> Pairs:
        """The sums by cell, estimated from the first rows of each verdict where there are many."""
        sums = []
        for part in (members & self._flagged, members & ~self._flagged):
            words = min(len(part), len(part) * _GLIMPSE_ROWS // (count(part) + 1) + 1)
            sums.append(self._sheet.sums(part[:words], self._pairs) * (len(part) / words))
        return sums[0] + sums[1]
