"""The teachers that Rulecast fits itself."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.features.encoding import Feature
from rulecast_trainer.teachers.balance import balance
from rulecast_trainer.teachers.feature_space import FeatureSpace
from rulecast_trainer.teachers.forest import Forest, ScreenedForest
from rulecast_trainer.teachers.neighbours import KnnDistance, LocalOutlierFactor

Method = Forest | KnnDistance | LocalOutlierFactor

METHODS: dict[str, type[Method]] = {"forest": Forest, "knn": KnnDistance, "lof": LocalOutlierFactor}

_BLOCK_VALUES = 250_000


@dataclass(frozen=True)
class BuiltInTeacher:
    name: str
    space: FeatureSpace
    method: Method | ScreenedForest

    @classmethod
    def fit(
        cls,
        name: str,
        features: Sequence[Feature],
        rows: Floats,
        seed: int,
        *,
        rate: float | None = None,
        ignore_unlisted: Collection[int] = (),
    ) -> Self:
        """Given the `rate` to be flagged, no one field takes most of it."""
        space = FeatureSpace.fit(features, rows, ignore_unlisted)
        points = np.concatenate([space.transform(block) for block in _blocks(rows)])
        method = METHODS[name].fit(points, space, seed)
        return cls(name, balance(space, rows, method.score, rate) if rate else space, method)

    @property
    def is_forest(self) -> bool:
        return isinstance(self.method, Forest)

    def screened(self, unusual_rows: Floats) -> "BuiltInTeacher":
        """A faster teacher, which gives -inf to rows that look more normal than all of these."""
        if not isinstance(self.method, Forest):
            return self
        points = self.space.transform(unusual_rows)
        return replace(self, method=ScreenedForest.calibrate(self.method, points))

    def score(self, rows: Floats) -> Floats:
        blocks = map(self.space.transform, _blocks(rows))
        return np.concatenate([self.method.score(points) for points in blocks])


def _blocks(rows: Floats) -> list[Floats]:
    """Blocks of rows that fit in the CPU cache."""
    return np.array_split(rows, rows.size // _BLOCK_VALUES + 1)
