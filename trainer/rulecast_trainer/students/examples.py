"""The examples that students are fitted and validated on: real rows and synthetic ones."""

from dataclasses import dataclass, fields

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_trainer.students.grid import ThresholdGrid
from rulecast_trainer.students.kernels import Bins
from rulecast_trainer.students.synthetic import SyntheticSampler, rank_weights
from rulecast_trainer.students.training_set import TrainingSet

_MAX_LOGIT = 30
_REAL_SAMPLE_ROWS = 20_000
_REAL_WEIGHT = 2.0
# Ranked by score, the real rows form strata that end at these multiples of the alert rate.
_STRATUM_ENDS = (0.5, 1.5, 2.5, 4, 8, 16)
_MAX_REWEIGHT = 10
_GRID_ROWS = 4000


def sigmoid(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


@dataclass(frozen=True)
class Examples:
    """Binned rows with soft labels: the teacher's log-odds, above 0 for the rows that it flags.

    `multiplicity` is how many training rows each one represents; it is 0 for a synthetic row.
    """

    bins: Bins
    log_odds: Floats
    multiplicity: Floats

    @property
    def flagged(self) -> Mask:
        return self.log_odds > 0

    @property
    def weights(self) -> Floats:
        return np.where(self.multiplicity > 0, _REAL_WEIGHT * self.multiplicity, 1.0)

    def stratified_weights(self) -> Floats:
        """Post-stratify: give each stratum of scores its share of the real rows, within a limit.

        Synthetic rows cluster at the cut, so unweighted they understate the cost of false alerts.
        """
        real = self.multiplicity
        weights = np.where(real > 0, _REAL_WEIGHT, 1.0)
        real_flagged = real[self.flagged].sum()
        if not real_flagged:
            return weights
        order = np.argsort(-self.log_odds, kind="stable")
        ends = real[order].cumsum().searchsorted(real_flagged * np.array(_STRATUM_ENDS))
        edges = np.unique(np.append(self.log_odds[order.take(ends, mode="clip")], 0))
        strata = edges.searchsorted(self.log_odds)
        ratios = np.bincount(strata, real) / np.maximum(np.bincount(strata, weights), 1)
        ratios *= weights[self.flagged].sum() / real_flagged
        stratified: Floats = weights * ratios.clip(1 / _MAX_REWEIGHT, _MAX_REWEIGHT)[strata]
        return stratified

    def __len__(self) -> int:
        return len(self.log_odds)

    def __getitem__(self, chosen: Mask | Indexes) -> "Examples":
        return Examples(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __add__(self, other: "Examples") -> "Examples":
        parts = ((getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        return Examples(*map(np.concatenate, parts))


class ExampleBuilder:
    """Samples real and synthetic rows, bins them, and labels them with the teacher's scores."""

    def __init__(self, data: TrainingSet, random: np.random.Generator) -> None:
        self._data = data
        self._random = random
        self._scale = _scale(data)
        self._margin = _margin(data)
        columns = np.array(data.rows.T, order="C")
        columns.sort()
        self._sampler = SyntheticSampler(data, columns, random)
        self.grid = ThresholdGrid.fit(columns, self._sampler.sample(_GRID_ROWS, distant_share=0.15))
        self.typical = self.grid.bins(_typical_row(data, columns))[0]

    def real(self) -> Examples:
        chosen, multiplicity = importance_sample(self._data, _REAL_SAMPLE_ROWS, self._random)
        bins = self.grid.bins(self._data.rows[chosen])
        return Examples(bins, self._log_odds(self._data.scores[chosen]), multiplicity)

    def synthetic(self, count: int, distant_share: float) -> Examples:
        rows = self._sampler.sample(count, distant_share)
        log_odds = self._log_odds(self._data.score(rows))
        return Examples(self.grid.bins(rows), log_odds, np.zeros(len(rows)))

    def _log_odds(self, scores: Floats) -> Floats:
        cut = self._data.cut
        distance: Floats = np.nan_to_num((scores - cut) / self._scale).clip(-_MAX_LOGIT, _MAX_LOGIT)
        return distance + np.where(scores > cut, self._margin, -self._margin)


def importance_sample(
    data: TrainingSet, size: int, random: np.random.Generator
) -> tuple[Indexes, Floats]:
    """Up to `size` rows with high scores and as many of any score, and how many each represents."""
    weights = rank_weights(data)
    chance = np.minimum(1, size * (weights / weights.sum() + 1 / len(weights)))
    chosen = np.flatnonzero(random.random(len(weights)) < chance)
    return chosen, 1 / chance[chosen]


def _scale(data: TrainingSet) -> float:
    """The difference in score that equals one unit of log-odds.

    It is measured around the cut, because the far tail dominates the variance of a distance score.
    """
    above = data.scores[data.flagged] - data.cut
    below = np.sort(data.cut - data.scores[data.scores < data.cut])
    scale = 2 * float(np.median(above))
    if len(below):
        scale = min(scale, float(below[min(max(len(above), 30), len(below) // 2)]))
    return scale


def _margin(data: TrainingSet) -> float:
    """Log-odds added on each side of the cut, so that rows tied at it are clearly unflagged."""
    ties = max(0, int((data.scores == data.cut).sum()) - 1)
    return 0.1 + 3 * min(1, ties / int(data.flagged.sum()))


def _typical_row(data: TrainingSet, columns: Floats) -> Floats:
    """The row of medians, or the lowest-scoring row if the medians together score high."""
    medians = np.ascontiguousarray(columns[:, columns.shape[1] // 2][np.newaxis])
    if data.score(medians)[0] <= min(float(np.median(data.scores)), data.cut):
        return medians
    return data.rows[[np.argmin(data.scores)]]
