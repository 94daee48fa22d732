"""Growing and refining one short rule, within what the other rules leave of the budget."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex
from rulecast_trainer.students.grid import Rule, Split, make_rule, without
from rulecast_trainer.students.kernels import Bits, Pairs
from rulecast_trainer.students.rule_optimizer import RuleOptimizer
from rulecast_trainer.students.short_grid import MAX_CONDITIONS, ShortGrid

# What a plain condition must gain, in events: this share of the budget, and of its square root,
# which is the size of chance.
_PENALTY_RATE, _PENALTY_ROOT_RATE = 0.001, 0.06
# Rules may flag this much of the budget. At exactly all of it, they would get conditions whose only
# use is to shed a few events.
_LIMIT = 1.15
_KEPT_ADVANTAGE = 2  # A new rule must gain this many times as much to displace a kept one.


@dataclass(frozen=True)
class RealRows:
    """Binned training rows, with the teacher's verdicts and soft labels."""

    grid: ShortGrid
    index: BitmapIndex
    flagged: Bits
    events: Floats  # How many each row stands for.
    probabilities: Floats
    budget: float  # In events.

    @property
    def limit(self) -> float:
        return _LIMIT * self.budget

    def count(self, matched: Bits) -> float:
        return kernels.sum_over(matched, self.events)

    def worth(self, matched: Bits) -> float:
        """The sum of the matched events' soft labels."""
        return kernels.sum_over(matched, self.events * self.probabilities)


class ShortRuleOptimizer(RuleOptimizer):
    """A category's conditions are lists, and each condition costs what the grid says.

    The `kept` rules come from the previous document, and are never changed.
    """

    max_length = MAX_CONDITIONS

    def __init__(self, rows: RealRows, min_precision: float, kept: Collection[Rule] = ()) -> None:
        penalty = _PENALTY_RATE * rows.budget + _PENALTY_ROOT_RATE * rows.budget**0.5
        super().__init__(
            rows.index, rows.flagged, rows.events, rows.probabilities, min_precision, penalty
        )
        self._rows = rows
        self._grid = rows.grid
        self._kept = kept

    def net_gain(self, rule: Rule, matched: Bits) -> float:
        if rule in self._kept:
            return _KEPT_ADVANTAGE * self._rows.worth(matched)
        return kernels.sum_over(matched, self._gains) - self._penalty * (self._grid.cost(rule) + 1)

    def refine(self, rule: Rule, available: Bits) -> tuple[Rule, float]:
        if rule in self._kept:
            return rule, self.net_gain(rule, self._index.matches(rule, available))
        rule, gain = super().refine(rule, available)
        is_too_wide = self._rows.count(self._index.matches(rule, available)) > self._room(available)
        return rule, 0 if is_too_wide else gain

    def _room(self, available: Bits) -> float:
        return self._rows.limit - self._rows.count(self._index.all_rows & ~available)

    def _conditions_for(
        self, seed: list[int], rule: Rule, sums: Pairs
    ) -> tuple[Pairs, Callable[[int, int], Split]]:
        bins, cuts = np.array(seed)[:, np.newaxis], np.arange(self._index.n_bins - 1)
        kept, orders = self._kept_sums(sums, slice(None), bins)
        holds = np.stack([cuts >= bins, cuts < bins])
        categories = self._grid.is_category
        holds[0, categories] = ~np.logical_or.accumulate(orders[0] == bins, axis=1)[categories]
        holds[1, categories] = bins[categories] > 0
        kept[~holds | np.isinf(self._costs_beside(rule))] = 0
        # Both sides of a feature are laid end to end.
        return np.hstack([*kept]), lambda feature, at: self._condition(
            feature, *divmod(at, len(cuts)), orders[:, feature]
        )

    def _move_or_drop(self, rule: Rule, condition: Split, available: Bits) -> Rule:
        return self._best_addition(without(rule, condition), available, condition.feature) or rule

    def _add_condition(self, rule: Rule, available: Bits) -> Rule:
        return self._best_addition(rule, available) or rule

    def _best_addition(self, rule: Rule, available: Bits, feature: int | None = None) -> Rule:
        """The rule with its best further condition, or none; empty if nothing fits the budget."""
        matched = self._index.matches(rule, available)
        sums = self._index.cumulative_sums(matched, self._pairs, feature)
        features = slice(None) if feature is None else slice(feature, feature + 1)
        kept, orders = self._kept_sums(sums, features)
        gains = kept.real - self._penalty * self._costs_beside(rule)[:, features]
        room = self._room(available)
        gains[kept.imag > room] = -np.inf
        above, nth, cut = map(int, np.unravel_index(gains.argmax(), gains.shape))
        best, total = gains[above, nth, cut], sums[0, -1]
        if rule and total.imag <= room and total.real >= best:
            return rule
        if best == -np.inf:
            return ()
        return make_rule((*rule, self._condition((feature or 0) + nth, above, cut, orders[:, nth])))

    def _kept_sums(
        self, sums: Pairs, features: slice, seed: Indexes | None = None
    ) -> tuple[Pairs, Indexes]:
        """By side, feature and cut, the sums that each condition keeps, and each list's next bin.

        `in` lists a category's values from the best down, and `not in` from the worst up. The
        `seed` row's value counts as the best.
        """
        total = sums[0, -1]
        kept = np.stack([sums[:, :-1], total - sums[:, :-1]])
        orders = np.zeros(kept.shape, np.int64)
        categories = self._grid.is_category[features]
        if categories.any():
            by_value = np.diff(sums[categories])
            # A value that no row has here goes last in both lists.
            keys = np.where(by_value.imag > 1e-9, [by_value.real, -by_value.real], np.inf)
            if seed is not None:
                keys[1, np.arange(1, sums.shape[1]) == seed[categories]] = -np.inf
            order = keys.argsort(kind="stable")
            listed = np.take_along_axis(by_value[np.newaxis], order, 2).cumsum(axis=2)
            kept[:, categories], orders[:, categories] = [total - listed[0], listed[1]], order + 1
        return kept, orders

    def _costs_beside(self, rule: Rule) -> Floats:
        costs = self._grid.costs.copy()
        costs[:, [each.feature for each in rule if each.listed]] = np.inf
        return costs

    def _condition(self, feature: int, above: int, cut: int, orders: Indexes) -> Split:
        if not self._grid.is_category[feature]:
            return Split(feature, cut, bool(above))
        return Split(feature, 0, bool(above), tuple(sorted(orders[above, : cut + 1].tolist())))
