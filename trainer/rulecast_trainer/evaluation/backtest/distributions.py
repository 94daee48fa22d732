"""The distribution of each field among alerts and among other events, from a sample of each."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.request_parts import family_of, punctuation_of, route_of
from rulecast_stream.columns.secrets import Secrets, may_be_paired
from rulecast_stream.datasets.reservoir import Reservoir
from rulecast_stream.rules.document import COMPARISONS
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.sentences import format_marks
from rulecast_trainer.evaluation.backtest.formatting import truncate
from rulecast_trainer.evaluation.backtest.hits import RuleHitCounter
from rulecast_trainer.evaluation.file_scoring import BatchScorer, ScoredBatch

SAMPLED_ROWS = 5000

_MAX_FIELDS = 12
_BINS = 30
_MAX_CATEGORIES = 7
_MAX_LIMITS = 3
_MASK = re.compile(r"\*{3,}")
_UNQUOTED = ("number", "length", "presence")
_PARTS: dict[str, Callable[[str], str]] = {
    "route": route_of,
    "family": family_of,
    "punctuation": lambda url: format_marks(punctuation_of(_MASK.sub("", url))) or "(none)",
}


@dataclass(frozen=True)
class Axis:
    """Maps numbers to positions from 0 to 1. Beyond `linear_within`, if set, it is logarithmic."""

    low: float
    high: float
    linear_within: float | None = None

    def positions(self, numbers: Floats | list[float]) -> Floats:
        low, high = self._transform([self.low, self.high])
        positions: Floats = (self._transform(numbers) - low) / (high - low)
        return positions

    def number_at(self, position: float) -> float:
        low, high = self._transform([self.low, self.high])
        at = low + position * (high - low)
        return float(np.sinh(at) * self.linear_within if self.linear_within else at)

    def _transform(self, numbers: Floats | list[float]) -> Floats:
        numbers = np.clip(numbers, self.low, self.high)
        return np.arcsinh(numbers / self.linear_within) if self.linear_within else numbers


@dataclass(frozen=True)
class FieldDistribution:
    """Shares of the alerts and of the other events, by bin of an axis or by category."""

    title: str
    alerts: Floats
    others: Floats
    axis: Axis | None = None
    limits: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()


class DistributionSampler:
    def __init__(self, scorer: BatchScorer) -> None:
        self._document = scorer.document
        self._secrets = scorer.secrets.for_reports
        self._alerts, self._others = Reservoir(SAMPLED_ROWS), Reservoir(SAMPLED_ROWS)

    def add(self, scored: ScoredBatch) -> None:
        verdicts, columns = scored.verdicts, scored.batch.columns
        keys = scored.batch.random_keys(0, "spread")
        for sample, wanted in (
            (self._alerts, verdicts.flagged),
            (self._others, verdicts.in_scope & ~verdicts.flagged),
        ):
            if len(rows := sample.candidate_rows(keys, wanted)):
                sample.add(columns.take(rows, self._document.fields), keys[rows])

    def merge(self, later: "DistributionSampler") -> None:
        self._alerts.merge(later._alerts)
        self._others.merge(later._others)

    def finish(self, hits: RuleHitCounter) -> list[FieldDistribution]:
        """One distribution for each top field, over the alerts whose rules read that field."""
        weights: dict[tuple[str, str], Counter[float | None]] = {}
        rules_by_key: dict[tuple[str, str], list[int]] = {}
        contributions = hits.contributions
        for index in np.flatnonzero(contributions).tolist():
            for each in self._document.rules[index].conditions:
                key = each.field, "text" if each.reading == "address" else each.reading
                # Only the name beside it, which is not sampled, shows whether such text is secret.
                is_doubtful = key[1] not in _UNQUOTED and may_be_paired(each.field)
                if not (is_doubtful or each.field in self._secrets):
                    limit = float(each.value) if each.operator in COMPARISONS else None
                    weights.setdefault(key, Counter())[limit] += int(contributions[index])
                    rules_by_key.setdefault(key, []).append(index)
        alerts, others = (
            each.finish().columns(fields=self._document.fields)
            for each in (self._alerts, self._others)
        )
        # Evaluate at time 0, when no rule has expired.
        matches = (
            Evaluator(self._document).evaluate(alerts, np.zeros(alerts.rows, np.int64)).matches
        )
        distributions = []
        for key in sorted(weights, key=lambda key: -weights[key].total())[:_MAX_FIELDS]:
            if len(rows := np.flatnonzero(matches[rules_by_key[key]].any(axis=0))):
                samples = [alerts.take(rows, key[:1]), others]
                distributions.append(_distribution(*key, weights[key], samples, self._secrets))
        return distributions


def _distribution(
    field: str, kind: str, limits: Counter[float | None], samples: list[Columns], secrets: Secrets
) -> FieldDistribution:
    title = truncate(secrets.mask(field), 200)
    if kind in ("length", *_PARTS):
        title += f"'s {kind}"
    if kind not in ("number", "length"):
        return _by_category(
            title, [_count_categories(each, field, kind, secrets) for each in samples]
        )
    top_limits = tuple(limit for limit, _ in limits.most_common(_MAX_LIMITS) if limit is not None)
    if kind == "length":
        lengths = [each.as_lengths(field) for each in samples]
        return _by_bin(title, lengths, top_limits)
    return _by_bin(title, [each.as_numbers(field) for each in samples], top_limits)


def _count_categories(columns: Columns, field: str, kind: str, secrets: Secrets) -> Counter[str]:
    present = int(columns.present(field).sum())
    names = Counter({"(missing)": columns.rows - present})
    if kind == "presence":
        return +(names + Counter({"(present)": present}))
    texts = columns.strings(columns.slots[field]) if kind in _PARTS else columns.as_texts(field)
    for each in pc.value_counts(texts.drop_null()).to_pylist():
        name = _PARTS.get(kind, str)(secrets.mask(each["values"], field))
        names[truncate(name, 200) or '""'] += each["counts"]
    names["(not text)"] += columns.rows - names.total()
    return +names


def _by_category(title: str, counts: list[Counter[str]]) -> FieldDistribution:
    alerts, others = counts
    # The alerts' commonest values come first, but leave room for those of the other events.
    ranked = alerts.most_common(_MAX_CATEGORIES - 3)
    ranked += others.most_common(_MAX_CATEGORIES) + alerts.most_common(_MAX_CATEGORIES)
    names = list(dict.fromkeys(name for name, _ in ranked))
    if has_more := len(alerts.keys() | others.keys()) > _MAX_CATEGORIES:
        names = names[: _MAX_CATEGORIES - 1]
    shares = []
    for each in counts:
        named = [each[name] for name in names]
        shares.append(
            np.array(named + [each.total() - sum(named)] * has_more) / (each.total() or 1)
        )
    return FieldDistribution(
        title, shares[0], shares[1], categories=(*names, *["(all others)"] * has_more)
    )


def _by_bin(title: str, samples: list[Floats], limits: tuple[float, ...]) -> FieldDistribution:
    """Events with no number are in no bin, so the shares may add up to less than 1."""
    without_nan = [each[~np.isnan(each)] for each in samples]
    # Differences between numbers near the largest float would overflow.
    numbers = np.concatenate([*without_nan, limits]).clip(-1e150, 1e150)
    axis = _fit_axis(numbers)
    alerts, others = (
        np.histogram(axis.positions(part), _BINS, (0, 1))[0] / (len(whole) or 1)
        for part, whole in zip(without_nan, samples, strict=True)
    )
    return FieldDistribution(title, alerts, others, axis, limits)


def _fit_axis(numbers: Floats) -> Axis:
    low, high = float(numbers.min()), float(numbers.max())
    if high - low <= max(abs(high) * 1e-12, 1e-100):
        margin = max(abs(high) * 1e-6, 1)
        return Axis(low - margin, high + margin)
    magnitudes = np.abs(numbers[numbers != 0])
    small, median = np.quantile(magnitudes, [0.02, 0.5])
    is_heavy_tailed = magnitudes.max() > 30 * median
    return Axis(low, high, max(float(small), 1e-100) if is_heavy_tailed else None)
