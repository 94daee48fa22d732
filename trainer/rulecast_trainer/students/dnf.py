"""The DNF student: rules that may overlap, found by local search for the best F1."""

import numpy as np

from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.examples import Examples, sigmoid
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.kernels import Bits
from rulecast_trainer.students.rule_optimizer import RuleOptimizer

MOST_RULES = 64
# A condition must put right this share of the flagged rows, and so many rows at least.
_PRICE = 2.5e-5
_LEAST_PRICE = 0.6
_SHARPNESS = 10
# F1 is best when a row is covered if its chance of being flagged is half that F1. The search
# starts stricter, because it can loosen two tight rules but not split one loose rule.
_BARS = (0.95, 0.75, 0.6, 0.5, 0.42, 0.36)
_LOWEST_BAR, _HIGHEST_BAR = 0.25, 0.65
_FROM_SCRATCH = 0.2
_REWORK = 0.8


def fit_dnf(examples: Examples, depth: int, tries: int, random: np.random.Generator) -> list[Rule]:
    """At most `MOST_RULES` rules that flag about as many rows as the teacher."""
    search = _DnfSearch(examples[random.permutation(len(examples))], depth, random)
    for bar in _BARS:
        search.set_bar(bar)
        for _ in range(tries // len(_BARS)):
            search.try_a_change()
    for _ in range(3):
        bar = float(np.clip(bar + search.excess_alerts(), _LOWEST_BAR, _HIGHEST_BAR))
        search.set_bar(bar)
    return list(search.members)


class _DnfSearch:
    """A set of rules, improved one rule at a time on the rows that no other rule covers."""

    def __init__(self, examples: Examples, depth: int, random: np.random.Generator) -> None:
        self._sheet = BitmapIndex(examples.cells, depth)
        self._random = random
        self._flagged = pack(examples.flagged)
        self._weights = examples.lifelike_weights()
        self._beliefs = sigmoid(_SHARPNESS * examples.odds)
        self._wanted = float(self._weights[examples.flagged].sum())
        self.members: dict[Rule, Bits] = {}
        self._count_cover()

    def set_bar(self, bar: float) -> None:
        price = max(_LEAST_PRICE, _PRICE * self._wanted)
        self._carver = RuleOptimizer(
            self._sheet, self._flagged, self._weights, self._beliefs, bar, price
        )
        for rule in list(self.members):
            self._swap(rule, *self._carver.polish(rule, self._left_to(rule)))

    def excess_alerts(self) -> float:
        covered = kernels.sum_over(self._sheet.everyone & ~self._uncovered, self._weights)
        return covered / self._wanted - 1 if self._wanted else 0

    def try_a_change(self) -> None:
        rules = list(self.members)
        if self._random.random() < _REWORK * len(rules) / MOST_RULES:
            self._rework(rules[self._random.integers(len(rules))])
        elif seed := self._seed(self._uncovered):
            self._cover(seed)

    def _cover(self, seed: list[int]) -> None:
        """Grow a rule around a missed row, from nothing or from a rule that nearly holds for it."""
        start: Rule = ()
        if self.members and self._random.random() > _FROM_SCRATCH:
            parts = [
                tuple(c for c in rule if (seed[c.feature] > c.cut) == c.above)
                for rule in self.members
            ]
            misses = [len(rule) - len(part) for rule, part in zip(self.members, parts, strict=True)]
            start = parts[np.argmin(misses + 1.5 * self._random.random(len(parts)))]
        rule, worth = self._carve(start, seed, self._uncovered)
        if worth <= 0:
            return
        if len(self.members) < MOST_RULES:
            self._swap(None, rule, worth)
            return
        least, weakest = min(
            (self._carver.worth(other, members & ~self._shared), other)
            for other, members in self.members.items()
        )
        if worth > least:
            self._swap(weakest, rule, worth)

    def _rework(self, old: Rule) -> None:
        """Polish a rule, or if it cannot be polished, regrow it without a condition or two."""
        free = self._left_to(old)
        best = self._carver.polish(old, free)
        if best[0] == old:
            kept = self._random.permutation(len(old))[self._random.integers(1, 3) :]
            start = tuple(old[n] for n in sorted(kept))
            if seed := self._seed(self._sheet.members(start, free)):
                best = max(best, self._carve(start, seed, free), key=lambda found: found[1])
        self._swap(old, *best)

    def _carve(self, start: Rule, seed: list[int], free: Bits) -> tuple[Rule, float]:
        grown = self._carver.grow(start, seed, free, patience=self._random.uniform(0.4, 1.1))
        return self._carver.polish(grown, free)

    def _seed(self, among: Bits) -> list[int] | None:
        """The cells of one of the flagged rows."""
        wanted = among & self._flagged
        words = np.flatnonzero(wanted)
        if not len(words):
            return None
        word = int(words[self._random.integers(len(words))])
        seed: list[int] = self._sheet.cells[word * 64 + int(wanted[word]).bit_length() - 1].tolist()
        return seed

    def _left_to(self, rule: Rule) -> Bits:
        return self._uncovered | (self.members[rule] & ~self._shared)

    def _swap(self, old: Rule | None, new: Rule, worth: float) -> None:
        if old == new and worth > 0:
            return
        if old is not None:
            del self.members[old]
        if worth > 0:
            self.members[new] = self._sheet.members(new)
        self._count_cover()

    def _count_cover(self) -> None:
        covered, self._shared = np.zeros((2, len(self._flagged)), dtype=np.uint64)
        for members in self.members.values():
            self._shared |= covered & members
            covered |= members
        self._uncovered = self._sheet.everyone & ~covered
