"""The default student: a few short rules that spend the budget on the teacher's highest scores.

It learns from real rows alone, so every rule flags real events and their count is known.
"""

from collections.abc import Sequence

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students import kernels
from rulecast_trainer.students.bitmap_index import BitmapIndex, pack
from rulecast_trainer.students.dnf import DnfSearch
from rulecast_trainer.students.examples import importance_sample
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.short_grid import MAX_LISTED, FeatureLimits, ShortGrid
from rulecast_trainer.students.short_optimizer import RealRows, ShortRuleOptimizer
from rulecast_trainer.students.training_set import Box, Student, TrainingSet

_SAMPLE_ROWS = 30_000
_STEEPNESS = 4
# The rules loosen step by step, until they spend the budget.
_PRECISION_SCHEDULE = (0.8, 0.65, 0.55, 0.47, 0.4, 0.33, 0.26, 0.2, 0.14, 0.08)
_STEPS = 40  # At each precision.
_SPENT_SHARE = 0.95
_KEPT_PRECISION = 0.3
_KEPT_EXCESS = 1.1


def fit_short_dnf(
    data: TrainingSet,
    limits: Sequence[FeatureLimits],
    max_rules: int,
    previous: Sequence[Box],
    seed: int,
) -> Student:
    """Rules that flag no more events than the teacher, those that flag the most first.

    Each of the `previous` rules stays as it is, while it earns its place and fits the budget.
    """
    if not data.is_learnable or max_rules < 1:
        return Student((), None)
    random = np.random.default_rng(seed)
    rows = _sample_rows(data, limits, previous, random)
    search = DnfSearch(rows.index, rows.flagged, max_rules, random)
    kept = _keep(search, rows, previous, max_rules)
    for precision in _PRECISION_SCHEDULE:
        search.run(ShortRuleOptimizer(rows, precision, kept), _STEPS)
        if kernels.sum_over(search.covered, rows.events) >= _SPENT_SHARE * rows.budget:
            break
    search.run(ShortRuleOptimizer(rows, precision, kept), 0)
    rules = sorted(
        search.rules, key=lambda each: -kernels.sum_over(search.rules[each], rows.events)
    )
    return Student(tuple(map(rows.grid.box, rules)), None)


def _sample_rows(
    data: TrainingSet,
    limits: Sequence[FeatureLimits],
    previous: Sequence[Box],
    random: np.random.Generator,
) -> RealRows:
    chosen, events = importance_sample(data, _SAMPLE_ROWS, random)
    order = random.permutation(len(chosen))
    chosen, events = chosen[order], events[order]
    if data.events is not None:
        events *= data.events[chosen]
    rows, flagged = data.rows[chosen], data.flagged[chosen]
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
    return 1 / (1 + (ranks[level] / budget) ** _STEEPNESS)


def _keep(search: DnfSearch, rows: RealRows, previous: Sequence[Box], max_rules: int) -> set[Rule]:
    """Start the search with the previous rules that still hold, the best first."""
    grid, optimizer = rows.grid, ShortRuleOptimizer(rows, _KEPT_PRECISION)
    matches = {
        rule: rows.index.matches(rule)
        for rule in filter(None, map(grid.rule, previous))
        if len(rule) <= optimizer.max_length
        and all(len(each.listed) <= MAX_LISTED for each in rule)
        and grid.cost(rule) < np.inf
    }
    gains = rows.events * (rows.probabilities - _KEPT_PRECISION)
    while matches and len(search.rules) < max_rules:
        covered = search.covered
        gain, rule = max((kernels.sum_over(matches[r] & ~covered, gains), r) for r in matches)
        if kernels.sum_over(matches.pop(rule) | covered, rows.events) <= _KEPT_EXCESS * rows.budget:
            search.replace(None, rule, gain)
    return set(search.rules)
