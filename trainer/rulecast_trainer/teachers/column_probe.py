"""Finding what a teacher reads in a column, by giving it the values of other rows there."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_stream.core.errors import InvalidSettings

_MIN_ROWS, _MAX_ROWS = 32, 256
_MAX_CELLS = 5_000_000  # For the probes of all columns together.
_SAME_SCORE = 1e-9  # As a share of the scores' deviation.


class Donors:
    """The sampled rows, grouped by the value that one feature has in them."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._rows = np.argsort(values, kind="stable")
        self.distinct, self._starts, self._counts = np.unique(
            values[self._rows], return_index=True, return_counts=True
        )

    def draw(self, values: Floats, random: np.random.Generator) -> Indexes:
        """For each value a random row that has it, or else the next higher one."""
        groups = self.distinct.searchsorted(values).clip(max=len(self.distinct) - 1)
        rows: Indexes = self._rows[self._starts[groups] + random.integers(self._counts[groups])]
        return rows


class ColumnProbe:
    """Measures how the scores of a few rows change when one column takes other rows' values."""

    def __init__(
        self, score: Callable[[Indexes, Mapping[int, Indexes]], Floats], scores: Floats, width: int
    ) -> None:
        """`score` takes sampled rows, and by a column's position the rows that replace it."""
        self._score = score
        self._random, self._noise = np.random.default_rng(0), _SAME_SCORE * scores.std()
        size = max(_MIN_ROWS, min(_MAX_ROWS, _MAX_CELLS // width**2))
        top = np.argsort(-scores)[: size // 2]
        self._rows = np.append(top, self._random.integers(len(scores), size=size - len(top)))

    def changes(self, position: int, donors: Sequence[Donors]) -> list[float]:
        """The mean change for any other value, then for those that each feature reads alike."""
        anywhere = self._random.permutation(self._rows)
        # Nearly all rows may have one value, so half of them get the values in even shares.
        for first, each in enumerate(donors):
            part = anywhere[2 * first :: 2 * len(donors)]
            part[:] = each.draw(self._random.choice(each.distinct, len(part)), self._random)
        alike = [each.draw(each.values[self._rows], self._random) for each in donors]
        changes = self._changes(position, [self._rows, anywhere, *alike])
        return [float(each.mean()) for each in changes]

    def ignores_order(self, position: int, numbers: Floats) -> bool:
        """Whether the next number often changes the score more than a random one does."""
        donors = Donors(numbers)
        first, other = self._random.integers(len(donors.distinct) - 1, size=(2, len(self._rows)))
        variants = [
            donors.draw(donors.distinct[at], self._random) for at in (first, first + 1, other)
        ]
        near, far = self._changes(position, variants)
        # For codes the odds are even; for a quantity the next one nearly always changes less.
        return bool(2 * np.sum(near > far + self._noise) > np.sum(far > near + self._noise))

    def _changes(self, position: int, variants: Sequence[Indexes]) -> list[Floats]:
        """How far each row's score is from the first variant's, in each of the others."""
        replaced = np.concatenate(variants)
        try:
            scores = self._score(np.resize(self._rows, len(replaced)), {position: replaced})
        except InvalidSettings:  # It refuses values that never occur together, so it reads them.
            scores = np.full(len(replaced), np.nan)
        first, *others = scores.reshape(len(variants), -1)
        changes = (
            np.nan_to_num(np.abs(each - first), nan=np.inf, posinf=np.inf) for each in others
        )
        return [np.where(each > self._noise, each, 0) for each in changes]
