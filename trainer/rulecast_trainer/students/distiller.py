"""Distillation: from a training set to a finished DNF or scorecard."""

import numpy as np

from rulecast_trainer.students.dnf import fit_dnf
from rulecast_trainer.students.effort import SearchEffort
from rulecast_trainer.students.examples import ExampleBuilder
from rulecast_trainer.students.f1_scorer import F1Scorer
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.scorecard import Coefficients, ScorecardFitter, count_conditions
from rulecast_trainer.students.simplify import simplify
from rulecast_trainer.students.training_set import Student, TrainingSet

Points = dict[Rule, int]

_MAX_CONDITIONS = 1200
_VALIDATION_SHARE = 0.12
_NEGLIGIBLE_F1 = 0.002
_POINT_THRESHOLDS = (100, 1000)


class Distiller:
    """Builds the examples that both forms are fitted on, and a validation set to compare them."""

    def __init__(self, training_set: TrainingSet, seed: int) -> None:
        # Each form has its own generator, so `auto` gives the same rules as the form it picks.
        random, self._dnf_random, self._card_random = np.random.default_rng(seed).spawn(3)
        self._effort = SearchEffort.for_size(*training_set.rows.shape)
        builder = ExampleBuilder(training_set, random)
        self._grid, self._typical = builder.grid, builder.typical
        local = builder.real() + builder.synthetic(self._effort.local_rows, distant_share=0.04)
        self._examples = local + builder.synthetic(self._effort.distant_rows, distant_share=1)
        held_out = random.random(len(self._examples)) < _VALIDATION_SHARE
        self._train, self._validation = self._examples[~held_out], self._examples[held_out]
        # Distant rows show a scorecard how its terms add up, but would waste a DNF's few rules.
        self._local = local[~held_out[: len(local)]]
        # Unweighted, most synthetic anomalies are so easy that the two forms would tie.
        self.validation_scorer = F1Scorer(self._validation, self._grid.n_bins, stratified=True)

    def dnf(self, max_rules: int) -> Points:
        """The rules as a scorecard with a threshold of 1."""
        tries = self._effort.dnf_tries
        rules = fit_dnf(self._local, self._grid.n_bins, tries, max_rules, self._dnf_random)
        return dict.fromkeys(rules, 1)

    def scorecard(self) -> tuple[Points, int]:
        """The rules' points, and their threshold."""
        # The document needs room for two guard conditions a feature as well.
        budget = max(_MAX_CONDITIONS // 2, _MAX_CONDITIONS - 2 * len(self._typical))
        fitter = ScorecardFitter(self._train, self._grid.n_bins, self._typical, self._card_random)
        model: Coefficients = {(): 0.0}
        for n in range(self._effort.scorecard_rounds):
            round_budget = min(budget, 100 + 200 * n)
            model = fitter.improve(model, round_budget, self._effort.scorecard_parents)
        model = self._shrink(fitter, fitter.improve(model, budget))
        return self._round_points({rule: points for rule, points in model.items() if rule})

    def finalize(self, points: Points, threshold: int | None) -> Student:
        points = simplify(points, threshold or 1, self._examples.bins, self._grid)
        rules = sorted(points, key=lambda rule: (-points[rule], len(rule), rule))
        boxes = (self._grid.box(rule, points[rule] if threshold else 0) for rule in rules)
        return Student(tuple(boxes), threshold)

    def _shrink(self, fitter: ScorecardFitter, model: Coefficients) -> Coefficients:
        """Drop a quarter of the conditions at a time, while the validation F1 hardly falls."""
        # Synthetic rows only: the few real ones are too noisy to show so small a change in F1.
        scorer = F1Scorer(self._validation[self._validation.multiplicity == 0], self._grid.n_bins)
        best = scorer.f1(model, 0)
        while count_conditions(model) > 1:
            budget = count_conditions(model) * 3 // 4
            smaller = fitter.improve(fitter.improve(model, budget), budget)
            f1 = scorer.f1(smaller, 0)
            if f1 <= 0 or f1 < best - _NEGLIGIBLE_F1:
                break
            model, best = smaller, max(best, f1)
        return model

    def _round_points(self, model: Coefficients) -> tuple[Points, int]:
        """Scale the points to integers, for the smallest threshold that keeps the F1."""
        scorer = F1Scorer(self._examples, self._grid.n_bins)
        cut = scorer.matching_threshold(model)
        unrounded_f1 = scorer.f1(model, cut)
        for threshold in _POINT_THRESHOLDS:
            # A rule that reaches the threshold alone needs no more points.
            points = {rule: min(threshold, round(threshold * model[rule] / cut)) for rule in model}
            if scorer.f1(points, threshold) >= unrounded_f1 - _NEGLIGIBLE_F1 / 2:
                break
        return {rule: amount for rule, amount in points.items() if amount}, threshold
