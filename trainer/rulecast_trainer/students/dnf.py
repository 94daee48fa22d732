"""The DNF student: rules that may overlap, found by local search for the best F1."""

import numpy as np

from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.examples import Examples, sigmoid
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.kernels import Bits
from rulecast_trainer.students.rule_optimizer import RuleOptimizer

MAX_RULES = 64
# What each condition must gain: this share of the flagged weight, and at least the minimum.
_PENALTY_RATE = 2.5e-5
_MIN_PENALTY = 0.6
_SIGMOID_SLOPE = 10
# F1 peaks when rows are covered down to a probability of half that F1. The schedule starts
# stricter, because the search can loosen two tight rules but cannot split one loose rule.
_PRECISION_SCHEDULE = (0.95, 0.75, 0.6, 0.5, 0.42, 0.36)
_CALIBRATION_RANGE = 0.25, 0.65
_FROM_SCRATCH_CHANCE = 0.2
_REWORK_CHANCE = 0.8  # With `MAX_RULES` rules; in proportion with fewer.


def fit_dnf(examples: Examples, n_bins: int, tries: int, random: np.random.Generator) -> list[Rule]:
    """At most `MAX_RULES` rules that flag about as many rows as the teacher."""
    search = _DnfSearch(examples[random.permutation(len(examples))], n_bins, random)
    for precision in _PRECISION_SCHEDULE:
        search.set_min_precision(precision)
        for _ in range(tries // len(_PRECISION_SCHEDULE)):
            search.step()
    # Calibrate: raise the precision if the rules flag more than the teacher, else lower it.
    for _ in range(3):
        precision = float(np.clip(precision + search.excess_alert_share(), *_CALIBRATION_RANGE))
        search.set_min_precision(precision)
    return list(search.rules)


class _DnfSearch:
    """Local search: each step adds or changes one rule, on the rows that no other rule covers."""

    def __init__(self, examples: Examples, n_bins: int, random: np.random.Generator) -> None:
        self._index = BitmapIndex(examples.bins, n_bins)
        self._random = random
        self._flagged = pack(examples.flagged)
        self._weights = examples.stratified_weights()
        self._probabilities = sigmoid(_SIGMOID_SLOPE * examples.log_odds)
        self._flagged_weight = float(self._weights[examples.flagged].sum())
        self.rules: dict[Rule, Bits] = {}
        self._update_coverage()

    def set_min_precision(self, min_precision: float) -> None:
        penalty = max(_MIN_PENALTY, _PENALTY_RATE * self._flagged_weight)
        self._optimizer = RuleOptimizer(
            self._index, self._flagged, self._weights, self._probabilities, min_precision, penalty
        )
        for rule in list(self.rules):
            self._replace(rule, *self._optimizer.refine(rule, self._rows_left_for(rule)))

    def excess_alert_share(self) -> float:
        covered = kernels.sum_over(self._index.all_rows & ~self._uncovered, self._weights)
        return covered / self._flagged_weight - 1 if self._flagged_weight else 0

    def step(self) -> None:
        rules = list(self.rules)
        if self._random.random() < _REWORK_CHANCE * len(rules) / MAX_RULES:
            self._rework(rules[self._random.integers(len(rules))])
        elif seed := self._pick_seed(self._uncovered):
            self._add_rule(seed)

    def _add_rule(self, seed: list[int]) -> None:
        """Grow a rule around a false negative, from scratch or from the closest rule."""
        start: Rule = ()
        if self.rules and self._random.random() > _FROM_SCRATCH_CHANCE:
            parts = [tuple(c for c in rule if c.holds(seed)) for rule in self.rules]
            misses = [len(rule) - len(part) for rule, part in zip(self.rules, parts, strict=True)]
            start = parts[np.argmin(misses + 1.5 * self._random.random(len(parts)))]
        rule, gain = self._grow(start, seed, self._uncovered)
        if gain <= 0:
            return
        if len(self.rules) < MAX_RULES:
            self._replace(None, rule, gain)
            return
        lowest_gain, weakest = min(
            (self._optimizer.net_gain(other, matched & ~self._shared), other)
            for other, matched in self.rules.items()
        )
        if gain > lowest_gain:
            self._replace(weakest, rule, gain)

    def _rework(self, old: Rule) -> None:
        """Refine a rule; if that changes nothing, drop a condition or two and grow it again."""
        available = self._rows_left_for(old)
        best = self._optimizer.refine(old, available)
        if best[0] == old:
            kept = self._random.permutation(len(old))[self._random.integers(1, 3) :]
            start = tuple(old[n] for n in sorted(kept))
            if seed := self._pick_seed(self._index.matches(start, available)):
                best = max(best, self._grow(start, seed, available), key=lambda found: found[1])
        self._replace(old, *best)

    def _grow(self, start: Rule, seed: list[int], available: Bits) -> tuple[Rule, float]:
        grown = self._optimizer.grow(start, seed, available, self._random.uniform(0.4, 1.1))
        return self._optimizer.refine(grown, available)

    def _pick_seed(self, among: Bits) -> list[int] | None:
        """The bins of a random flagged row in `among`, or None if there is none."""
        bitset = among & self._flagged
        words = np.flatnonzero(bitset)
        if not len(words):
            return None
        word = int(words[self._random.integers(len(words))])
        seed: list[int] = self._index.bins[word * 64 + int(bitset[word]).bit_length() - 1].tolist()
        return seed

    def _rows_left_for(self, rule: Rule) -> Bits:
        return self._uncovered | (self.rules[rule] & ~self._shared)

    def _replace(self, old: Rule | None, new: Rule, gain: float) -> None:
        if old == new and gain > 0:
            return
        if old is not None:
            del self.rules[old]
        if gain > 0:
            self.rules[new] = self._index.matches(new)
        self._update_coverage()

    def _update_coverage(self) -> None:
        covered, self._shared = np.zeros((2, len(self._flagged)), dtype=np.uint64)
        for matched in self.rules.values():
            self._shared |= covered & matched
            covered |= matched
        self._uncovered = self._index.all_rows & ~covered
