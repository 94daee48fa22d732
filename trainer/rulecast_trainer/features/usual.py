"""Summary statistics of each field, which reasons quote as its usual values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.rules.formatting import plain_number
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import CategoricalFeature, Feature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.rounding import round_down, round_up

_USUAL_SHARE = 0.95
_LISTED_VALUES = 30
_LISTED_CHARS = 400


def describe_usual(
    features: Sequence[Feature], samples: Mapping[str, FieldSample]
) -> dict[str, Any]:
    """An entry for each field, which `UsualValues` reads back."""
    return {each.field: _describe(each, samples[each.field]) for each in features}


def _describe(feature: Feature, sample: FieldSample) -> dict[str, Any]:
    usual: dict[str, Any] = {"present": _round_share(sample.count / sample.columns.rows)}
    if isinstance(feature, CategoricalFeature):
        listed = sample.quotable_values(_LISTED_VALUES)
        while len(listed) > 1 and sum(len(str(each)) for each in listed.values()) > _LISTED_CHARS:
            listed.popitem()
        shares = sample.counts / sample.count
        usual["values"] = list(listed.values())
        usual["shares"] = [_round_share(shares[code]) for code in listed]
        usual["others"] = round_up(np.delete(shares, list(listed)).max(initial=0), digits=1)
    if feature.reading == "category" and not recognition.is_numeric(sample):
        return usual
    if feature.reading != "length" and len(sample.numbers):
        usual |= {"range": _central_range(sample.numbers), "median": _median(sample.numbers)}
        if unreadable := sample.count - len(sample.numbers):
            usual["unreadable"] = _round_share(unreadable / sample.columns.rows)
    elif len(sample.lengths):
        usual |= {"lengths": _central_range(sample.lengths), "median": _median(sample.lengths)}
    return usual


def _round_share(share: float) -> float:
    """Two significant digits of the share, or of its complement if it is above a half."""
    return float(f"{share:.2g}") if share <= 0.5 else round(1 - _round_share(1 - share), 9)


def _median(values: Floats) -> float:
    median = float(np.quantile(values, 0.5, method="nearest"))
    return plain_number(median if median.is_integer() else float(f"{median:.6g}"))


def _central_range(values: Floats) -> list[float]:
    """The central 95% of the values, rounded outwards as far as that widens it by at most 10%."""
    tail = (1 - _USUAL_SHARE) / 2
    low, high = map(float, np.quantile(values, [tail, 1 - tail], method="nearest"))
    for digits in range(2, 17):
        ends = round_down(low, digits=digits), round_up(high, digits=digits)
        if ends[1] / 2 - ends[0] / 2 <= 1.1 * (high / 2 - low / 2):
            return [plain_number(end) for end in ends]
    return [plain_number(low), plain_number(high)]
