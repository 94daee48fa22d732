"""The few round thresholds that rules may use, and rules written in terms of them."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.students.kernels import Cells
from rulecast_trainer.students.thresholds import shortest_between
from rulecast_trainer.students.training_set import Bound, Box

_CELLS_IN_ALL = 2400
_FEWEST_CELLS, _MOST_CELLS = 16, 255


class Split(NamedTuple):
    """The feature is above, or else at most, its threshold number `cut`."""

    feature: int
    cut: int
    above: bool


Rule = tuple[Split, ...]


def rule_of(conditions: Iterable[Split]) -> Rule:
    """The conditions in order, less those that a tighter one implies."""
    tightest: dict[tuple[int, bool], Split] = {}
    for condition in sorted(conditions):
        side = condition.feature, condition.above
        if condition.above or side not in tightest:
            tightest[side] = condition
    return tuple(sorted(tightest.values()))


def without(rule: Rule, condition: Split) -> Rule:
    return tuple(other for other in rule if other != condition)


class ThresholdGrid:
    """Each feature's thresholds. A value's cell is the number of thresholds below it."""

    def __init__(self, columns: Floats, focus: Floats) -> None:
        """`columns` holds each feature's sorted values; cells share out the `focus` rows evenly."""
        cells = min(_MOST_CELLS, max(_FEWEST_CELLS, _CELLS_IN_ALL // len(columns)))
        self.thresholds = [
            _thresholds(column, focus[:, feature], cells) for feature, column in enumerate(columns)
        ]
        self.depth = 1 + max(map(len, self.thresholds))

    def cells(self, rows: Floats) -> Cells:
        cells = np.empty(rows.shape, dtype=np.uint8)
        for feature, thresholds in enumerate(self.thresholds):
            cells[:, feature] = np.searchsorted(thresholds, rows[:, feature])
        return cells

    def box(self, rule: Rule, points: int) -> Box:
        sides = {(f, above): float(self.thresholds[f][cut]) for f, cut, above in rule}
        bounds = (
            Bound(feature, sides.get((feature, True)), sides.get((feature, False)))
            for feature in sorted({condition.feature for condition in rule})
        )
        return Box(tuple(bounds), points)


def _thresholds(column: Floats, focus: Floats, cells: int) -> Floats:
    """The shortest number between each two neighbouring marks, which are values of the column."""
    values = column[np.append(True, column[1:] != column[:-1])]
    marks = values if len(values) <= cells else _marks(values, np.sort(focus), cells)
    return np.array([shortest_between(low, high) for low, high in pairwise(marks.tolist())])


def _marks(values: Floats, focus: Floats, count: int) -> Floats:
    # A much repeated value needs a cell to itself, and so does the lowest, which may be "missing".
    common = _spread(focus, count)
    repeated = values.searchsorted(common[1:][common[1:] == common[:-1]])
    beside = np.unique(values.take([repeated - 1, repeated, repeated + 1], mode="clip"))
    marks = np.union1d(values[[0, 1, -1]], _spread(beside, count // 4))
    marks = np.union1d(marks, _spread(focus, (count - len(marks)) * 3 // 4))
    return np.union1d(marks, _spread(np.setdiff1d(focus, marks), count - len(marks)))


def _spread(ordered: Floats, count: int) -> Floats:
    if len(ordered) <= count:
        return ordered
    return ordered[np.linspace(0, len(ordered) - 1, count).round().astype(np.int64)]
