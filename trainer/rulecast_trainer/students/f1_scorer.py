"""Measuring students against the teacher on a set of examples."""

from collections.abc import Mapping

import numpy as np

from rulecast_trainer.students.bitmap_index import BitmapIndex
from rulecast_trainer.students.examples import Examples
from rulecast_trainer.students.grid import Rule
from rulecast_trainer.students.training_set import Flags

# Real rows are the better witnesses, but a few are noisy: the made-up ones count as this many.
_MADE_UP_WORTH = 200


class F1Scorer:
    def __init__(self, examples: Examples, depth: int, *, lifelike: bool = False) -> None:
        self.sheet = BitmapIndex(examples.cells, depth)
        self._flagged = examples.flagged
        made_up = examples.stands_for == 0
        worth = min(1, _MADE_UP_WORTH / max(1, int((made_up & self._flagged).sum())))
        self._weights = np.where(made_up, worth, examples.stands_for)
        if lifelike:
            self._weights = examples.lifelike_weights()

    def f1(self, points: Mapping[Rule, float], threshold: float) -> float:
        flags: Flags = self.sheet.totals(points.items()) >= threshold
        both = self._weights[flags].sum() + self._weights[self._flagged].sum()
        return float(2 * self._weights[flags & self._flagged].sum() / both) if both else 1.0

    def matching_threshold(self, points: Mapping[Rule, float]) -> float:
        """The positive threshold at which the points flag as many rows as the teacher does."""
        totals, level = np.unique(-self.sheet.totals(points.items()), return_inverse=True)
        totals = np.append(-totals[totals < 0], 0)
        if len(totals) == 1:
            return 1.0
        flagged = np.bincount(level, self._weights).cumsum()[: len(totals) - 1]
        last = int(np.abs(flagged - self._weights[self._flagged].sum()).argmin())
        return float(totals[last] + totals[last + 1]) / 2
