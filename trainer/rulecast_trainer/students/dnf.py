"""The DNF student: rules that may overlap, found by local search for the best F1."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.examples import Examples, sigmoid
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.kernels import Bits
from rulecast_trainer.students.rule_optimizer import RuleOptimizer

# What each condition must gain: this share of the flagged weight, and at least the minimum.
_PENALTY_RATE = 2.5e-5
_MIN_PENALTY = 0.6
_SIGMOID_SLOPE = 10
# F1 peaks when rows are covered down to a probability of half that F1. The schedule starts
# stricter, because the search can loosen two tight rules but cannot split one loose rule.
_PRECISION_SCHEDULE = (0.95, 0.75, 0.6, 0.5, 0.42, 0.36)
_CALIBRATION_RANGE = 0.25, 0.65
_FROM_SCRATCH_CHANCE = 0.2
_REWORK_CHANCE = 0.8  # With the most rules allowed; in proportion with fewer.


def fit_dnf(
    examples: Examples, n_bins: int, tries: int, max_rules: int, random: np.random.Generator
) -> list[Rule]:
    """At most `max_rules` rules that flag about as many rows as the teacher."""
    examples = examples[random.permutation(len(examples))]
    index, flagged = BitmapIndex(examples.bins, n_bins), pack(examples.flagged)
    weights = examples.stratified_weights()
    probabilities = sigmoid(_SIGMOID_SLOPE * examples.log_odds)
    flagged_weight = float(weights[examples.flagged].sum())
    penalty = max(_MIN_PENALTY, _PENALTY_RATE * flagged_weight)
    optimizer = partial(RuleOptimizer, index, flagged, weights, probabilities, penalty=penalty)
    search = DnfSearch(index, flagged, max_rules, random)
    for precision in _PRECISION_SCHEDULE:
        search.run(optimizer(precision), tries // len(_PRECISION_SCHEDULE))
    # Calibrate: raise the precision if the rules flag more than the teacher, else lower it.
    for _ in range(3):
        covered = kernels.sum_over(search.covered, weights)
        excess = covered / flagged_weight - 1 if flagged_weight else 0
        precision = float(np.clip(precision + excess, *_CALIBRATION_RANGE))
        search.run(optimizer(precision), 0)
    return list(search.rules)


class DnfSearch:
    """Local search: each step adds or changes one rule, on the rows that no other rule covers."""

    def __init__(
        self,
        index: BitmapIndex,
        flagged: Bits,
        max_rules: int,
        random: np.random.Generator,
        start: Iterable[Rule] = (),
    ) -> None:
        self._index = index
        self._flagged = flagged
        self._max_rules = max_rules
        self._random = random
        self.rules = {rule: index.matches(rule) for rule in start}
        self._update_coverage()

    @property
    def covered(self) -> Bits:
        return self._index.all_rows & ~self._uncovered

    def run(self, optimizer: RuleOptimizer, steps: int) -> None:
        """Refine every rule for this optimizer, then search on."""
        self._optimizer = optimizer
        for rule in list(self.rules):
            self._replace(rule, *optimizer.refine(rule, self._rows_left_for(rule)))
        for _ in range(steps):
            self._step()

    def _step(self) -> None:
        rules = list(self.rules)
        if self._random.random() < _REWORK_CHANCE * len(rules) / self._max_rules:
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
        if len(self.rules) < self._max_rules:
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
