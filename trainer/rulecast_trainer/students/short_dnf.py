"""The default student: a few short rules that spend the budget on the teacher's highest scores.

It learns from real rows alone, so every rule flags real events and their count is known.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.dnf import DnfSearch
from rulecast_trainer.students.examples import importance_sample
from rulecast_trainer.students.grid import Rule, without
from rulecast_trainer.students.kernels import Bits
from rulecast_trainer.students.short_grid import FeatureLimits, ShortGrid, is_short
from rulecast_trainer.students.short_optimizer import RealRows, ShortRuleOptimizer
from rulecast_trainer.students.training_set import Box, Student, TrainingSet

_SAMPLE_ROWS = 30_000
_STEEPNESS = 4
# The rules loosen step by step, until they spend the budget.
_PRECISION_SCHEDULE = (0.8, 0.65, 0.55, 0.47, 0.4, 0.33, 0.26, 0.2, 0.14, 0.08, 0.04, 0.02)
_STEPS = 80  # At each precision.
_SPENT_SHARE = 0.9
_LEAST_SPENT_SHARE = 0.5  # Above it, no rule stays only to spend the budget.
_COMMON_SHARE = 0.2
_CHANCE_FACTOR = 3  # The search picks the values that chance favoured, so this is generous.
_MIN_EVENTS = 20  # Fewer can pass that factor by chance.
_KEPT_PRECISION = 0.2
# Previous rules stay while they cost at most this much F1 against a fresh start.
_F1_FOR_KEEPING = 0.15


def fit_short_dnf(
    data: TrainingSet,
    limits: Sequence[FeatureLimits],
    max_rules: int,
    previous: Sequence[Box],
    seed: int,
    *,
    drops_coincidences: bool = False,
) -> Student:
    """Rules that flag about as many events as the teacher, those that flag the most first.

    Each of the `previous` rules stays as it is, while it earns its place and fits the budget.
    With `drops_coincidences`, the budget is not spent on values that meet only by chance.
    """
    random = np.random.default_rng(seed)
    previous = list(filter(is_short, previous))
    if not (rows := _sample_rows(data, limits, previous, random)):
        return Student((), None)
    rules = _search(rows, [], max_rules, random)
    min_f1 = _f1(rows, rules) - _F1_FOR_KEEPING
    kept = _still_holding(rows, previous, max_rules)
    while kept:
        continued = _search(rows, kept, max_rules, random)
        if _f1(rows, continued) >= min_f1:
            rules = continued
            break
        kept = kept[: len(kept) * 3 // 4]
    if drops_coincidences:
        parts = (part for rule in rules for part in _beyond_chance(rows, rule))
        rules = list(dict.fromkeys(parts))
    rules.sort(key=lambda rule: -rows.count(rows.index.matches(rule)))
    return Student(tuple(map(rows.grid.box, rules[:max_rules])), None)


def _search(
    rows: RealRows, kept: Sequence[Rule], max_rules: int, random: np.random.Generator
) -> list[Rule]:
    search = DnfSearch(rows.index, rows.flagged, max_rules, random, kept)
    for precision in _PRECISION_SCHEDULE:
        optimizer = ShortRuleOptimizer(rows, precision, kept)
        search.run(optimizer, _STEPS)
        search.run(optimizer, 0)  # Drops the rules that later ones made needless.
        if rows.count(search.covered) >= _SPENT_SHARE * rows.budget:
            break
    rules = list(search.rules)
    for rule in sorted(rules, key=lambda rule: rows.count(search.rules[rule])):
        others = [each for each in rules if each != rule]
        is_spent = rows.count(_covered(rows, others)) >= _LEAST_SPENT_SHARE * rows.budget
        # Such as "502, but not from Chrome", which names a common value only to fit the budget.
        if is_spent and rule not in kept and _is_coincidence(rows, rule, _COMMON_SHARE):
            rules = others
    return rules


def _beyond_chance(rows: RealRows, rule: Rule) -> list[Rule]:
    """The rule or, if it is a coincidence, those of its combinations of values that are none."""
    if not _is_coincidence(rows, rule, 0):
        return [rule]
    choices = (
        [each._replace(listed=(value,)) for value in each.listed] if each.above else [each]
        for each in rule
    )
    return [
        part
        for part in product(*choices)
        if rows.count(rows.index.matches(part)) >= _MIN_EVENTS
        and not _is_coincidence(rows, part, 0)
    ]


def _is_coincidence(rows: RealRows, rule: Rule, min_share: float) -> bool:
    """Whether a rule of lists has one, at least this common, that is independent of the rest."""
    if len(rule) < 2 or not all(condition.listed for condition in rule):
        return False
    total, matched = rows.count(rows.index.all_rows), rows.count(rows.index.matches(rule))
    for condition in rule:
        share = rows.count(rows.index.matches((condition,))) / total
        by_chance = share * rows.count(rows.index.matches(without(rule, condition)))
        if share >= min_share and 1 / _CHANCE_FACTOR < matched / by_chance < _CHANCE_FACTOR:
            return True
    return False


def _covered(rows: RealRows, rules: Sequence[Rule]) -> Bits:
    return pack(rows.index.totals((rule, 1) for rule in rules) > 0)


def _f1(rows: RealRows, rules: Sequence[Rule]) -> float:
    covered = _covered(rows, rules)
    return 2 * rows.worth(covered) / (rows.count(covered) + rows.worth(rows.index.all_rows))


def _sample_rows(
    data: TrainingSet,
    limits: Sequence[FeatureLimits],
    previous: Sequence[Box],
    random: np.random.Generator,
) -> RealRows | None:
    """None if the teacher flags nothing that is left for rules."""
    chosen, events = importance_sample(data, _SAMPLE_ROWS, random)
    if data.events is not None:
        events *= data.events[chosen]
    order = random.permutation(np.flatnonzero(events))
    chosen, events = chosen[order], events[order]
    rows, flagged = data.rows[chosen], data.flagged[chosen]
    if not flagged.any():
        return None
    budget = float(events[flagged].sum())
    probabilities = _probabilities(data.scores[chosen], events, budget)
    top = np.argsort(-probabilities, kind="stable")[: max(2 * flagged.sum(), 100)]
    grid = ShortGrid(rows, rows[top], limits, previous)
    index = BitmapIndex(grid.bins(rows), grid.n_bins)
    return RealRows(grid, index, pack(flagged), events, probabilities, budget)


def _probabilities(scores: Floats, events: Floats, budget: float) -> Floats:
    """Soft labels by rank: near 1 for the top rows, a half at the cut, and near 0 far below it."""
    _, level = np.unique(-scores, return_inverse=True)
    tied = np.bincount(level, events)
    ranks = tied.cumsum() - tied / 2
    probabilities: Floats = 1 / (1 + (ranks[level] / budget) ** _STEEPNESS)
    return probabilities


def _still_holding(rows: RealRows, previous: Sequence[Box], max_rules: int) -> list[Rule]:
    """The previous rules that still flag high scores and fit the budget, the surest first."""
    rules = filter(None, map(rows.grid.rule, previous))
    matches = {rule: rows.index.matches(rule) for rule in rules if rows.grid.cost(rule) < np.inf}
    gains = rows.events * (rows.probabilities - _KEPT_PRECISION)
    limit = rows.limit + rows.budget**0.5  # Counts vary by chance from one window to the next.
    covered = np.zeros_like(rows.flagged)
    precisions: dict[Rule, float] = {}
    while matches and len(precisions) < max_rules:
        gain, rule = max((kernels.sum_over(matches[r] & ~covered, gains), r) for r in matches)
        matched = matches.pop(rule)
        if gain > 0 and rows.count(matched | covered) <= limit:
            covered |= matched
            precisions[rule] = rows.worth(matched) / rows.count(matched)
    return sorted(precisions, key=lambda rule: -precisions[rule])
