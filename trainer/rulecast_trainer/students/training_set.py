"""The input of distillation, `TrainingSet`, and its result, `Student`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask

Form = Literal["dnf", "scorecard"]


@dataclass(frozen=True)
class TrainingSet:
    """Training rows with the teacher's scores and its scoring function.

    Every feature is ordered and in the event's own units. A missing value is -inf, and a category
    is its rank by rarity. `score` rises with abnormality and is also called on synthetic rows,
    which hold only values that occur in their column. The teacher flags `score > cut`.
    """

    rows: Floats
    score: Callable[[Floats], Floats]
    scores: Floats
    cut: float
    events: Floats | None = None  # For short rules: how many events each row stands for.

    @property
    def flagged(self) -> Mask:
        return self.scores > self.cut


@dataclass(frozen=True)
class Bound:
    """`above < value <= at_most`, where None leaves a side open.

    So `above=-inf` means "is not missing", and `at_most=-inf` means "is missing".
    """

    feature: int
    above: float | None
    at_most: float | None

    @property
    def conditions(self) -> int:
        return (self.above is not None) + (self.at_most is not None)

    def holds(self, rows: Floats) -> Mask:
        values = rows[:, self.feature]
        inside = np.ones(len(rows), dtype=np.bool_)
        if self.above is not None:
            inside &= values > self.above
        if self.at_most is not None:
            inside &= values <= self.at_most
        return inside


@dataclass(frozen=True)
class ValueList:
    """A category's rank is one of `ranks`, or with `is_negated` none of them."""

    feature: int
    ranks: tuple[int, ...]
    is_negated: bool

    @property
    def conditions(self) -> int:
        return 1

    def holds(self, rows: Floats) -> Mask:
        return np.isin(rows[:, self.feature], self.ranks, invert=self.is_negated)


@dataclass(frozen=True)
class Box:
    """One rule: at least one bound, and at most one on each feature."""

    bounds: tuple[Bound | ValueList, ...]
    points: int = 0

    @property
    def conditions(self) -> int:
        return sum(bound.conditions for bound in self.bounds)

    def holds(self, rows: Floats) -> Mask:
        inside = np.ones(len(rows), dtype=np.bool_)
        for bound in self.bounds:
            inside &= bound.holds(rows)
        return inside


@dataclass(frozen=True)
class Student:
    """A DNF, where any box flags, or a scorecard, where points must reach `threshold`."""

    boxes: tuple[Box, ...]
    threshold: int | None

    @property
    def form(self) -> Form:
        return "dnf" if self.threshold is None else "scorecard"

    @property
    def conditions(self) -> int:
        """The number of one-sided comparisons."""
        return sum(box.conditions for box in self.boxes)

    def flags(self, rows: Floats) -> Mask:
        by_column = np.asfortranarray(rows)
        totals = np.zeros(len(rows), dtype=np.int64)
        for box in self.boxes:
            totals[box.holds(by_column)] += 1 if self.threshold is None else box.points
        return totals >= (self.threshold or 1)
