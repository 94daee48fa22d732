"""Encoding a field as one ordered number, and decoding a range of that number into conditions.

If a field was never missing in training, a missing value meets none of them.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.values import as_text
from rulecast_stream.rules.formatting import plain_number
from rulecast_trainer.features.field_sample import (
    MIN_ROWS_TO_QUOTE,
    FieldSample,
    TextReading,
    Value,
    texts_of,
)
from rulecast_trainer.features.recognition import is_size_or_latency
from rulecast_trainer.features.rounding import round_down
from rulecast_trainer.students.training_set import Bound

MISSING = -math.inf
MAX_CATEGORY_VALUES = 200

ConditionJson = dict[str, Any]
# Why some rows had no value: the field was absent, or held something else, such as "-".
Gaps = Literal["none", "absent", "unreadable"]


class NumericFeature(BaseModel, frozen=True):
    """A field's number, or its length."""

    reading: Literal["number", "length"]
    field: str
    gaps: Gaps
    floor: float  # A lower bound of the training values.
    only_high: bool = False  # A size or a latency, whose low side is no news.

    @classmethod
    def from_sample(
        cls, sample: FieldSample, reading: Literal["number", "length"]
    ) -> "NumericFeature":
        values = sample.numbers if reading == "number" else sample.lengths
        floor = round_down(float(values.min(initial=0)), digits=1)
        gaps = _gaps(sample, len(values))
        only_high = reading == "length" or is_size_or_latency(sample)
        return cls(reading=reading, field=sample.field, gaps=gaps, floor=floor, only_high=only_high)

    def read(self, columns: Columns) -> Floats:
        read = columns.as_numbers if self.reading == "number" else columns.as_lengths
        values = read(self.field)
        return np.fmax(values, MISSING, out=values)  # NaN becomes `MISSING`.

    def conditions(self, bound: Bound) -> list[ConditionJson]:
        if bound.at_most == MISSING:
            if self.gaps == "unreadable":
                return [self.compare("<", self.floor, or_missing=True)]
            return [{"field": self.field, "operator": "missing"}]
        if bound.above == MISSING and bound.at_most is None:
            if self.gaps == "unreadable":
                return [self.compare(">=", self.floor)]
            return [{"field": self.field, "operator": "present"}]
        or_missing = self.gaps != "none" and bound.above is None
        return [
            self.compare(operator, limit, or_missing=or_missing)
            for operator, limit in ((">", bound.above), ("<=", bound.at_most))
            if limit is not None and limit != MISSING
        ]

    def compare(self, operator: str, limit: float, *, or_missing: bool = False) -> ConditionJson:
        return {
            "field": self.field,
            "of": "length" if self.reading == "length" else None,
            "operator": operator,
            "value": plain_number(float(limit)),
            "or_missing": or_missing,
        }


class CategoricalFeature(BaseModel, frozen=True):
    """Ordinal encoding by frequency, commonest first. Values that are not listed share one rank."""

    reading: Literal["category"] = "category"
    field: str
    gaps: Gaps
    values: tuple[Value, ...]
    ranks: tuple[int, ...]  # For each of `values`, then for all other text, then for no text.
    of: TextReading | None = None

    @classmethod
    def from_sample(
        cls, sample: FieldSample, unlisted_codes: Collection[int] = ()
    ) -> "CategoricalFeature":
        quotable = sample.quotable_values(MAX_CATEGORY_VALUES)
        listed = {code: value for code, value in quotable.items() if code not in unlisted_codes}
        with_text, rows = int(sample.counts.sum()), sample.columns.rows
        # Rare values rank below all listed ones, whatever their total. A common value that is not
        # listed, such as a masked one, makes the unlisted ones as common as itself.
        unlisted = np.delete(sample.counts[:MAX_CATEGORY_VALUES], list(listed))
        others = max(unlisted[unlisted >= MIN_ROWS_TO_QUOTE].sum(), MIN_ROWS_TO_QUOTE - 0.5)
        counts = [*sample.counts[list(listed)], others, rows - with_text]
        ranks = np.argsort(np.argsort(np.negative(counts), kind="stable")).tolist()
        gaps = _gaps(sample, with_text)
        values = tuple(listed.values())
        return cls(field=sample.field, of=sample.of, gaps=gaps, values=values, ranks=ranks)

    def read(self, columns: Columns) -> Floats:
        texts = texts_of(columns, self.field, self.of)
        listed = pa.array([as_text(value) for value in self.values], pa.large_string())
        indexes = pc.index_in(texts, listed).fill_null(len(listed)).to_numpy()
        ranks: Floats = np.array(self.ranks, np.float64)[indexes]
        no_text = texts.is_null().to_numpy(zero_copy_only=False)
        ranks[no_text] = MISSING if self.gaps == "none" else self.ranks[-1]
        return ranks

    def conditions(self, bound: Bound) -> list[ConditionJson]:
        ranks = np.array(self.ranks, np.float64)[:, None]
        *inside, others, no_text = Bound(0, bound.above, bound.at_most).holds(ranks).tolist()
        or_missing = self.gaps != "none" and no_text
        listed = [each for each, is_in in zip(self.values, inside, strict=True) if is_in != others]
        if not listed and self.gaps == "absent" and others != or_missing:
            return [{"field": self.field, "operator": "present" if others else "missing"}]
        operator = "not in" if others else "in"
        return [self.among(operator, listed, or_missing=or_missing)]

    def among(
        self, operator: str, values: Collection[Value], *, or_missing: bool = False
    ) -> ConditionJson:
        listed = sorted(values, key=lambda value: (isinstance(value, str), value))
        condition = {"field": self.field, "of": self.of, "operator": operator, "value": listed}
        return condition | {"or_missing": or_missing}


Feature = NumericFeature | CategoricalFeature


def encode(features: Sequence[Feature], columns: Columns) -> Floats:
    by_feature = np.empty((len(features), columns.rows))
    for values, feature in zip(by_feature, features, strict=True):
        values[:] = feature.read(columns)
    return np.ascontiguousarray(by_feature.T)


def _gaps(sample: FieldSample, readable: int) -> Gaps:
    if readable == sample.columns.rows:
        return "none"
    return "absent" if readable == sample.count else "unreadable"
