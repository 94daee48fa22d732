"""The alert budget: its rate, the rows needed to train for it, and its score threshold."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.config.training import DEFAULT_ALERT_RATE, TrainingOptions
from rulecast_stream.core.errors import InvalidSettings, RulecastError
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import DAY_MS
from rulecast_stream.datasets.scope import ExcludedCount

MIN_ROWS = 200
# With fewer, the rate on later events is mostly chance.
MIN_ANOMALIES = 5
MAX_RATE = 0.25  # For a budget given in alerts per day.
_MAX_TIED_EXCESS = 0.5  # As a share of the budget.


class TooLittleData(RulecastError):
    """Training needs more events than there are."""

    def __init__(self, rows: int, needed: int, rate: float | None = None, scope: str = "") -> None:
        super().__init__(rows, needed, rate, scope)
        self.rows, self.needed, self._rate, self._scope = rows, needed, rate, scope

    def __str__(self) -> str:
        budget = f" at an alert rate of {percent(self._rate)}" if self._rate else ""
        advice = "; give more, or allow more alerts" if self.rows >= MIN_ROWS else ""
        return (
            f"too little data: {pluralize(self.rows, 'event')}{self._scope}, "
            f"and training{budget} needs {self.needed:,}{advice}"
        )


def target_rate(
    options: TrainingOptions, rows: int, span_ms: int | None, excluded: ExcludedCount | None = None
) -> float:
    """The budget as a share of events. Raises `TooLittleData` if `rows` are too few for it."""
    scope = " within `where`" * bool(options.where) + " outside incidents" * bool(options.incidents)
    if excluded and excluded.events:
        scope += f" after leaving out {excluded}"
    if options.alerts_per_day is None:
        rate = options.alert_rate or DEFAULT_ALERT_RATE
    elif rows < MIN_ROWS:
        raise TooLittleData(rows, MIN_ROWS, None, scope)
    elif not span_ms:
        raise InvalidSettings("alerts_per_day needs events with times; name their time field")
    else:
        rate = min(options.alerts_per_day * span_ms / DAY_MS / rows, MAX_RATE)
    if rows < rows_needed(rate):
        raise TooLittleData(rows, rows_needed(rate), rate, scope)
    return rate


def rows_needed(rate: float) -> int:
    return max(MIN_ROWS, math.ceil(round(MIN_ANOMALIES / rate, 6)))


class ScoreThreshold(NamedTuple):
    score: float  # Rows above it are flagged, and rows tied with it are not.
    lost_to_ties: float  # The share of the budget that this leaves unspent.

    @classmethod
    def at_rate(
        cls, scores: NDArray[np.float64], rate: float, rows: int | None = None
    ) -> "ScoreThreshold":
        """Given `rows`, `scores` are only the highest out of that many rows."""
        budget = max(1, round((rows or len(scores)) * rate))
        index = max(0, len(scores) - 1 - budget)
        score = float(np.partition(scores, index)[index])
        return cls(score, round(1 - int((scores > score).sum()) / budget, 4))

    @classmethod
    def near_rate(cls, scores: NDArray[np.float64], rate: float, rows: int) -> "ScoreThreshold":
        """As `at_rate`, but the rows tied at the cut are flagged if that misses the budget by less.

        A flood of identical events would otherwise go unflagged for being one too many.
        """
        cut = cls.at_rate(scores, rate, rows)
        lower = scores[scores < cut.score]
        excess = (len(scores) - len(lower)) / max(1, round(rows * rate)) - 1
        if len(lower) and excess < min(cut.lost_to_ties, _MAX_TIED_EXCESS):
            return cls(float(lower.max()), 0)
        return cut


def rate_beside_guards(
    scores: NDArray[np.float64],
    is_guarded: NDArray[np.bool_],
    guard_rate: float,
    rate: float,
    rows: int,
) -> float:
    """The teacher's rate at which it and the guards together meet the budget; at least half of it.

    `scores` are at least the highest of `rows`, and `is_guarded` tells those that a guard flags.
    """
    budget = round(rows * rate)
    shared = is_guarded[np.argsort(-scores, kind="stable")[:budget]].cumsum()
    totals = np.arange(1, len(shared) + 1) + (round(guard_rate * rows) - shared).clip(0)
    excess = int(np.count_nonzero(totals > budget))
    return max(rate - excess / rows, rate / 2)


def percent(share: float) -> str:
    return f"{np.format_float_positional(share * 100, 3, fractional=False, trim='-')}%"
