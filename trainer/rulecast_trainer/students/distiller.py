"""Taking a student from a lesson to its finished rules."""

import numpy as np

from rulecast_trainer.students.dnf import fit_dnf
from rulecast_trainer.students.effort import SearchEffort
from rulecast_trainer.students.examples import ExampleBuilder
from rulecast_trainer.students.f1_scorer import F1Scorer
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.scorecard import Card, ScorecardFitter, size
from rulecast_trainer.students.simplify import simplify
from rulecast_trainer.students.training_set import Student, TrainingSet

Points = dict[Rule, int]

_MOST_CONDITIONS = 1200
_HELD_OUT = 0.12
_NEGLIGIBLE_F1 = 0.002
_THRESHOLDS = (100, 1000)


class Distiller:
    """What the two students share: examples to fit, and an exam on others that neither fits."""

    def __init__(self, lesson: TrainingSet, seed: int) -> None:
        # Each student draws its own numbers, so `auto` gives the rules of the form that it picks.
        random, self._dnf_random, self._card_random = np.random.default_rng(seed).spawn(3)
        self._effort = SearchEffort.for_size(*lesson.rows.shape)
        tutor = ExampleBuilder(lesson, random)
        self._grid, self._ordinary = tutor.grid, tutor.ordinary
        likely = tutor.real() + tutor.made_up(self._effort.likely_rows, strangers=0.04)
        self._examples = likely + tutor.made_up(self._effort.far_fetched_rows, strangers=1)
        held_out = random.random(len(self._examples)) < _HELD_OUT
        self._fitted, self._held_out = self._examples[~held_out], self._examples[held_out]
        # Far-fetched rows teach a sum how its terms add up, but would waste a DNF's few rules.
        self._likely = likely[~held_out[: len(likely)]]
        # Most made-up anomalies are blatant, and on those any two students would tie.
        self.exam = F1Scorer(self._held_out, self._grid.depth, lifelike=True)

    def dnf(self) -> Points:
        """The rules as a scorecard with a threshold of 1."""
        rules = fit_dnf(self._likely, self._grid.depth, self._effort.dnf_tries, self._dnf_random)
        return dict.fromkeys(rules, 1)

    def scorecard(self) -> tuple[Points, int]:
        """The rules' points, and their threshold."""
        # The document needs room for two guard conditions a feature as well.
        budget = max(_MOST_CONDITIONS // 2, _MOST_CONDITIONS - 2 * len(self._ordinary))
        fitter = ScorecardFitter(self._fitted, self._grid.depth, self._ordinary, self._card_random)
        card: Card = {(): 0.0}
        for turn in range(self._effort.scorecard_rounds):
            card = fitter.improve(card, min(budget, 100 + 200 * turn), self._effort.scorecard_stems)
        card = self._shrink(fitter, fitter.improve(card, budget, stems=0))
        return self._in_whole_points({rule: points for rule, points in card.items() if rule})

    def graduate(self, points: Points, threshold: int | None) -> Student:
        points = simplify(points, threshold or 1, self._examples.cells, self._grid)
        rules = sorted(points, key=lambda rule: (-points[rule], len(rule), rule))
        boxes = (self._grid.box(rule, points[rule] if threshold else 0) for rule in rules)
        return Student(tuple(boxes), threshold)

    def _shrink(self, fitter: ScorecardFitter, card: Card) -> Card:
        """Give up the rules that follow the teacher's score but hardly matter to its verdict."""
        # So fine a difference would drown in the noise of the few real rows.
        quiz = F1Scorer(self._held_out[self._held_out.stands_for == 0], self._grid.depth)
        best = quiz.f1(card, 0)
        while size(card) > 1:
            budget = size(card) * 3 // 4
            smaller = fitter.improve(fitter.improve(card, budget, stems=0), budget, stems=0)
            f1 = quiz.f1(smaller, 0)
            if f1 <= 0 or f1 < best - _NEGLIGIBLE_F1:
                break
            card, best = smaller, max(best, f1)
        return card

    def _in_whole_points(self, card: Card) -> tuple[Points, int]:
        judge = F1Scorer(self._examples, self._grid.depth)
        cut = judge.matching_threshold(card)
        unrounded = judge.f1(card, cut)
        for threshold in _THRESHOLDS:
            # More points than the threshold would say nothing more.
            points = {rule: min(threshold, round(threshold * card[rule] / cut)) for rule in card}
            if judge.f1(points, threshold) >= unrounded - _NEGLIGIBLE_F1 / 2:
                break
        return {rule: amount for rule, amount in points.items() if amount}, threshold
