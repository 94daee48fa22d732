"""Where alerts and other events lie in each deciding field, from a sample of each."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.datasets.reservoir import Reservoir
from rulecast_stream.rules.document import COMPARISONS, MEMBERSHIPS, SEARCHES, Condition
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.evaluation.backtest.formatting import cut
from rulecast_trainer.evaluation.backtest.hits import RuleHitCounter
from rulecast_trainer.evaluation.file_scoring import BatchScorer, ScoredBatch

SAMPLED_ROWS = 5000

_FIELDS = 12
_BINS = 30
_CATEGORIES = 7
_LIMITS = 3


@dataclass(frozen=True)
class Axis:
    """Maps numbers to 0 to 1. Past `linear_within`, if it is set, the scale is logarithmic."""

    low: float
    high: float
    linear_within: float | None = None

    def place(self, numbers: Floats | list[float]) -> Floats:
        low, high = self._stretched([self.low, self.high])
        placed: Floats = (self._stretched(numbers) - low) / (high - low)
        return placed

    def number_at(self, place: float) -> float:
        low, high = self._stretched([self.low, self.high])
        at = low + place * (high - low)
        return float(np.sinh(at) * self.linear_within if self.linear_within else at)

    def _stretched(self, numbers: Floats | list[float]) -> Floats:
        numbers = np.clip(numbers, self.low, self.high)
        return np.arcsinh(numbers / self.linear_within) if self.linear_within else numbers


@dataclass(frozen=True)
class FieldDistribution:
    """Shares of the alerts and of the other events, by bin of an axis or by name."""

    title: str
    alerts: Floats
    others: Floats
    axis: Axis | None = None
    limits: tuple[float, ...] = ()
    names: tuple[str, ...] = ()


class DistributionSampler:
    def __init__(self, judge: BatchScorer) -> None:
        self._document = judge.document
        self._secrets = judge.secrets
        self._alerts, self._others = Reservoir(SAMPLED_ROWS), Reservoir(SAMPLED_ROWS)

    def add(self, judged: ScoredBatch) -> None:
        verdicts, columns = judged.verdicts, judged.batch.columns
        keys = judged.batch.random_keys(0, "spread")
        for sample, wanted in (
            (self._alerts, verdicts.flagged),
            (self._others, verdicts.in_scope & ~verdicts.flagged),
        ):
            if len(rows := sample.wants(keys, wanted)):
                sample.add(columns.take(rows, self._document.fields), keys[rows])

    def merge(self, later: "DistributionSampler") -> None:
        self._alerts.merge(later._alerts)
        self._others.merge(later._others)

    def finish(self, hits: RuleHitCounter) -> list[FieldDistribution]:
        """The fields that add most come first. Each has the alerts that it took part in."""
        weights: dict[tuple[str, str], Counter[float | None]] = {}
        readers: dict[tuple[str, str], list[int]] = {}
        added = hits.counts * hits.worth
        for index in np.flatnonzero(added).tolist():
            for each in self._document.rules[index].conditions:
                if each.field not in self._secrets:
                    key = each.field, _reading(each)
                    limit = float(each.value) if each.operator in COMPARISONS else None
                    weights.setdefault(key, Counter())[limit] += int(added[index])
                    readers.setdefault(key, []).append(index)
        alerts, others = (
            each.finish().columns(fields=self._document.fields)
            for each in (self._alerts, self._others)
        )
        # As of 1970, no rule has expired.
        matches = (
            Evaluator(self._document).evaluate(alerts, np.zeros(alerts.rows, np.int64)).matches
        )
        spreads = []
        for key in sorted(weights, key=lambda key: -weights[key].total())[:_FIELDS]:
            if len(rows := np.flatnonzero(matches[readers[key]].any(axis=0))):
                spreads.append(_spread(*key, weights[key], [alerts.take(rows, key[:1]), others]))
        return spreads


def _reading(condition: Condition) -> str:
    if condition.operator in COMPARISONS:
        return condition.of or "number"
    return "text" if condition.operator in MEMBERSHIPS + SEARCHES else "presence"


def _spread(
    field: str, reading: str, limits: Counter[float | None], samples: list[Columns]
) -> FieldDistribution:
    title = cut(field, 200)
    if reading in ("text", "presence"):
        return _by_name(title, [_names(each, field, reading) for each in samples])
    busiest = tuple(limit for limit, _ in limits.most_common(_LIMITS) if limit is not None)
    if reading == "length":
        return _by_bin(f"length of {title}", [each.as_lengths(field) for each in samples], busiest)
    return _by_bin(title, [each.as_numbers(field) for each in samples], busiest)


def _names(columns: Columns, field: str, reading: str) -> Counter[str]:
    present = int(columns.present(field).sum())
    names = Counter({"(missing)": columns.rows - present})
    if reading == "presence":
        return +(names + Counter({"(present)": present}))
    for each in pc.value_counts(columns.as_texts(field).drop_null()).to_pylist():
        names[cut(each["values"], 200) or '""'] += each["counts"]
    names["(not text)"] += columns.rows - names.total()
    return +names


def _by_name(title: str, counts: list[Counter[str]]) -> FieldDistribution:
    alerts, others = counts
    names = [name for name, _ in alerts.most_common(_CATEGORIES - 3)]
    names = list(dict.fromkeys([*names, *(name for name, _ in others.most_common(_CATEGORIES))]))
    names = list(dict.fromkeys([*names, *(name for name, _ in alerts.most_common(_CATEGORIES))]))
    if has_more := len(alerts.keys() | others.keys()) > _CATEGORIES:
        names = names[: _CATEGORIES - 1]
    shares = []
    for each in counts:
        named = [each[name] for name in names]
        shares.append(
            np.array(named + [each.total() - sum(named)] * has_more) / (each.total() or 1)
        )
    return FieldDistribution(
        title, shares[0], shares[1], names=(*names, *["(all others)"] * has_more)
    )


def _by_bin(title: str, samples: list[Floats], limits: tuple[float, ...]) -> FieldDistribution:
    """The shares fall short of 1 by the events that have no number."""
    known = [each[~np.isnan(each)] for each in samples]
    # Differences between numbers near the largest float would overflow.
    numbers = np.concatenate([*known, limits]).clip(-1e150, 1e150)
    axis = _axis(numbers)
    alerts, others = (
        np.histogram(axis.place(part), _BINS, (0, 1))[0] / (len(whole) or 1)
        for part, whole in zip(known, samples, strict=True)
    )
    return FieldDistribution(title, alerts, others, axis, limits)


def _axis(numbers: Floats) -> Axis:
    low, high = float(numbers.min()), float(numbers.max())
    if high - low <= max(abs(high) * 1e-12, 1e-100):
        margin = max(abs(high) * 1e-6, 1)
        return Axis(low - margin, high + margin)
    sizes = np.abs(numbers[numbers != 0])
    small, middle = np.quantile(sizes, [0.02, 0.5])
    is_heavy_tailed = sizes.max() > 30 * middle
    return Axis(low, high, max(float(small), 1e-100) if is_heavy_tailed else None)
