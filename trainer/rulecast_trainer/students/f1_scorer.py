"""The weighted F1 of a student's verdicts against the teacher's."""

from collections.abc import Mapping

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_trainer.students.bitmap_index import BitmapIndex
from rulecast_trainer.students.examples import Examples
from rulecast_trainer.students.grid import Rule

# Real rows matter most but are few, so the flagged synthetic rows together weigh up to this much.
_SYNTHETIC_ANOMALY_WEIGHT = 200


class F1Scorer:
    def __init__(self, examples: Examples, n_bins: int, *, stratified: bool = False) -> None:
        self._index = BitmapIndex(examples.bins, n_bins)
        self._flagged = examples.flagged
        synthetic = examples.multiplicity == 0
        weight = min(1, _SYNTHETIC_ANOMALY_WEIGHT / max(1, int((synthetic & self._flagged).sum())))
        self._weights = np.where(synthetic, weight, examples.multiplicity)
        if stratified:
            self._weights = examples.stratified_weights()

    def f1(self, points: Mapping[Rule, float], threshold: float) -> float:
        predicted: Mask = self._index.totals(points.items()) >= threshold
        total = self._weights[predicted].sum() + self._weights[self._flagged].sum()
        return float(2 * self._weights[predicted & self._flagged].sum() / total) if total else 1.0

    def matching_threshold(self, points: Mapping[Rule, float]) -> float:
        """The positive threshold at which the points flag as many rows as the teacher does."""
        totals, level = np.unique(-self._index.totals(points.items()), return_inverse=True)
        totals = np.append(-totals[totals < 0], 0)
        if len(totals) == 1:
            return 1.0
        flagged = np.bincount(level, self._weights).cumsum()[: len(totals) - 1]
        last = int(np.abs(flagged - self._weights[self._flagged].sum()).argmin())
        return float(totals[last] + totals[last + 1]) / 2
