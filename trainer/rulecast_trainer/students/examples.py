"""The rows that students learn from and are judged on, real and made up."""

from dataclasses import dataclass, fields

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students.grid import ThresholdGrid
from rulecast_trainer.students.kernels import Cells, Integers
from rulecast_trainer.students.synthetic import SyntheticSampler, nearness
from rulecast_trainer.students.training_set import Flags, TrainingSet

_CERTAIN = 30
_MOST_REAL = 20_000
_REAL_WEIGHT = 2.0
# Bands of scores end at these multiples of the alert rate.
_BAND_ENDS = (0.5, 1.5, 2.5, 4, 8, 16)
_MOST_REWEIGHT = 10
_GRID_ROWS = 4000


def sigmoid(odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(odds / 2)


@dataclass(frozen=True)
class Examples:
    """Rows with the teacher's log-odds, which are above 0 for the rows that it flags.

    `stands_for` is how many of the lesson's rows each one represents: 0 for a made-up row.
    """

    cells: Cells
    odds: Floats
    stands_for: Floats

    @property
    def flagged(self) -> Flags:
        return self.odds > 0

    @property
    def weights(self) -> Floats:
        return np.where(self.stands_for > 0, _REAL_WEIGHT * self.stands_for, 1.0)

    def lifelike_weights(self) -> Floats:
        """Weights that give each band of scores its share of real rows, within a limit.

        Made-up rows crowd around the cut. Taken at face value, they make false alerts look cheap.
        """
        weights = np.where(self.stands_for > 0, _REAL_WEIGHT, 1.0)
        real_flagged = self.stands_for[self.flagged].sum()
        if not real_flagged:
            return weights
        order = np.argsort(-self.odds, kind="stable")
        ends = self.stands_for[order].cumsum().searchsorted(real_flagged * np.array(_BAND_ENDS))
        edges = np.unique(np.append(self.odds[order.take(ends, mode="clip")], 0))
        bands = edges.searchsorted(self.odds)
        ratios = np.bincount(bands, self.stands_for) / np.maximum(np.bincount(bands, weights), 1)
        ratios *= weights[self.flagged].sum() / real_flagged
        lifelike: Floats = weights * ratios.clip(1 / _MOST_REWEIGHT, _MOST_REWEIGHT)[bands]
        return lifelike

    def __len__(self) -> int:
        return len(self.odds)

    def __getitem__(self, chosen: Flags | Integers) -> "Examples":
        return Examples(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: "Examples") -> "Examples":
        parts = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Examples(*map(np.concatenate, parts))


class ExampleBuilder:
    """Turns a lesson into examples, and puts made-up rows to the teacher."""

    def __init__(self, lesson: TrainingSet, random: np.random.Generator) -> None:
        self._lesson = lesson
        self._random = random
        self._scale = _scale(lesson)
        self._margin = _margin(lesson)
        columns = np.array(lesson.rows.T, order="C")
        columns.sort()
        self._breeder = SyntheticSampler(lesson, columns, random)
        self.grid = ThresholdGrid(columns, self._breeder.breed(_GRID_ROWS, strangers=0.15))
        self.ordinary = self.grid.cells(_ordinary_row(lesson, columns))[0]

    def real(self) -> Examples:
        """The lesson's rows; of many, those near the cut and a sample of the rest."""
        near = nearness(self._lesson)
        chance = np.minimum(1, _MOST_REAL * (near / near.sum() + 1 / len(near)))
        chosen = np.flatnonzero(self._random.random(len(near)) < chance)
        cells = self.grid.cells(self._lesson.rows[chosen])
        return Examples(cells, self._odds(self._lesson.scores[chosen]), 1 / chance[chosen])

    def made_up(self, count: int, strangers: float) -> Examples:
        rows = self._breeder.breed(count, strangers)
        odds = self._odds(self._lesson.score(rows))
        return Examples(self.grid.cells(rows), odds, np.zeros(len(rows)))

    def _odds(self, scores: Floats) -> Floats:
        cut = self._lesson.cut
        distance: Floats = np.nan_to_num((scores - cut) / self._scale).clip(-_CERTAIN, _CERTAIN)
        return distance + np.where(scores > cut, self._margin, -self._margin)


def _scale(lesson: TrainingSet) -> float:
    """The step in score that is worth one unit of log-odds.

    It comes from the scores around the cut, as a distance's deviation is all in its far tail.
    """
    above = lesson.scores[lesson.flagged] - lesson.cut
    below = np.sort(lesson.cut - lesson.scores[lesson.scores < lesson.cut])
    scale = 2 * float(np.median(above))
    if len(below):
        scale = min(scale, float(below[min(max(len(above), 30), len(below) // 2)]))
    return scale


def _margin(lesson: TrainingSet) -> float:
    """Log-odds added on each side of the cut, so that a crowd tied on it is clearly unflagged."""
    ties = max(0, int((lesson.scores == lesson.cut).sum()) - 1)
    return 0.1 + 3 * min(1, ties / int(lesson.flagged.sum()))


def _ordinary_row(lesson: TrainingSet, columns: Floats) -> Floats:
    """The row of medians, or the most normal row where the medians are themselves unusual."""
    medians = np.ascontiguousarray(columns[:, columns.shape[1] // 2][np.newaxis])
    if lesson.score(medians)[0] <= min(float(np.median(lesson.scores)), lesson.cut):
        return medians
    return lesson.rows[[np.argmin(lesson.scores)]]
