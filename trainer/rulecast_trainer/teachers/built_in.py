"""The teachers that Rulecast fits itself."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_trainer.features.encoding import Feature
from rulecast_trainer.teachers.feature_space import FeatureSpace
from rulecast_trainer.teachers.forest import Forest, ScreenedForest
from rulecast_trainer.teachers.neighbours import KnnDistance, LocalOutlierFactor

Method = Forest | KnnDistance | LocalOutlierFactor

METHODS: dict[str, type[Method]] = {"forest": Forest, "knn": KnnDistance, "lof": LocalOutlierFactor}

_BLOCK_CELLS = 250_000


@dataclass(frozen=True)
class BuiltInTeacher:
    name: str
    space: FeatureSpace
    method: Method | ScreenedForest

    @classmethod
    def fit(
        cls, name: str, features: Sequence[Feature], rows: Floats, seed: int
    ) -> "BuiltInTeacher":
        space = FeatureSpace.fit(features, rows)
        points = np.concatenate([space.place(block) for block in _blocks(rows)])
        return cls(name, space, METHODS[name].fit(points, space, seed))

    @property
    def is_forest(self) -> bool:
        return isinstance(self.method, Forest)

    def screened(self, unusual_rows: Floats) -> "BuiltInTeacher":
        """A quicker one, which scores only the rows that may be as unusual as one of these."""
        if not isinstance(self.method, Forest):
            return self
        points = self.space.place(unusual_rows)
        return replace(self, method=ScreenedForest.passing(self.method, points))

    def score(self, rows: Floats) -> Floats:
        return np.concatenate([self.method.score(self.space.place(each)) for each in _blocks(rows)])


def _blocks(rows: Floats) -> list[Floats]:
    """Pieces that stay in the processor's cache."""
    return np.array_split(rows, rows.size // _BLOCK_CELLS + 1)
