"""Finding what a teacher reads in a column, by giving it the values of other rows there."""

from collections.abc import Callable, Iterator, Sequence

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
        return self._rows[self._starts[groups] + random.integers(self._counts[groups])]


class ColumnProbe:
    """Measures how the scores of a few rows change when one column takes other rows' values."""

    def __init__(
        self, score: Callable[[Sequence[Indexes]], Floats], scores: Floats, width: int
    ) -> None:
        """`score` takes, for each of `width` columns, the sampled rows to take its values from."""
        self._score, self._width = score, width
        self._random, self._noise = np.random.default_rng(0), _SAME_SCORE * scores.std()
        size = max(_MIN_ROWS, min(_MAX_ROWS, _MAX_CELLS // width**2))
        top = np.argsort(-scores)[: size // 2]
        self._rows = np.append(top, self._random.integers(len(scores), size=size - len(top)))

    def changes(self, position: int, donors: Sequence[Donors]) -> list[float]:
        """The mean change for any other value, then for those that each feature reads alike."""
        variants = [self._rows, *self._replacements(donors)]
        chosen = [np.tile(self._rows, len(variants))] * self._width
        chosen[position] = np.concatenate(variants)
        try:
            own, *others = self._score(chosen).reshape(len(variants), -1)
        except InvalidSettings:  # It refuses values that never occur together, so it reads them.
            return [np.inf] * (len(variants) - 1)
        changes = np.nan_to_num(np.abs(others - own), nan=np.inf, posinf=np.inf)
        return [float(each.mean()) if each.max() > self._noise else 0.0 for each in changes]

    def _replacements(self, donors: Sequence[Donors]) -> Iterator[Indexes]:
        anywhere = self._random.permutation(self._rows)
        if donors:  # Nearly all rows may have one value, so draw the values evenly too.
            values = self._random.choice(donors[0].distinct, len(anywhere[::2]))
            anywhere[::2] = donors[0].draw(values, self._random)
        yield anywhere
        for each in donors:
            yield each.draw(each.values[self._rows], self._random)
