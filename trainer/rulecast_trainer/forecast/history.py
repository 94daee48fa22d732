"""The past of a series, window by window."""

from dataclasses import dataclass

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_trainer.forecast.calendar import Times


@dataclass(frozen=True)
class History:
    """Windows in time order. A series read from a series file has no counts of events."""

    times_ms: Times
    values: Floats  # NaN where a window has none.
    events: Times | None = None
    sample_sizes: Times | None = None

    def __len__(self) -> int:
        return len(self.times_ms)

    def __getitem__(self, rows: slice | Mask) -> "History":
        events, sizes = (
            None if counts is None else counts[rows] for counts in (self.events, self.sample_sizes)
        )
        return History(self.times_ms[rows], self.values[rows], events, sizes)

    def between(self, since_ms: int, until_ms: int) -> "History":
        return self[slice(*np.searchsorted(self.times_ms, [since_ms, until_ms]))]
