"""What is usual for a field, as reasons quote it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.rules.reasons import plain_number
from rulecast_trainer.features.encoding import CategoricalFeature, Feature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.rounding import round_down, round_up

_USUAL_SHARE = 0.95
_LISTED_VALUES = 30
_LISTED_CHARS = 400


def describe_usual(
    features: Sequence[Feature], observed: Mapping[str, FieldSample], fields: Collection[str]
) -> dict[str, Any]:
    """An entry for each of `fields`, which `rulecast_stream.rules.usual.Usual` reads back."""
    wanted = (each for each in features if each.field in fields)
    return {each.field: _describe(each, observed[each.field]) for each in wanted}


def _describe(feature: Feature, seen: FieldSample) -> dict[str, Any]:
    usual: dict[str, Any] = {"present": _share(seen.count / seen.columns.rows)}
    if isinstance(feature, CategoricalFeature):
        named = seen.quotable(_LISTED_VALUES)
        while len(named) > 1 and sum(len(str(each)) for each in named.values()) > _LISTED_CHARS:
            named.popitem()
        shares = seen.counts / seen.count
        usual["values"] = list(named.values())
        usual["shares"] = [_share(shares[code]) for code in named]
        usual["others"] = round_up(np.delete(shares, list(named)).max(initial=0), digits=1)
    elif feature.reading == "number" and len(seen.numbers):
        usual |= {"range": _middle(seen.numbers), "median": _median(seen.numbers)}
        if unreadable := seen.count - len(seen.numbers):
            usual["unreadable"] = _share(unreadable / seen.columns.rows)
    elif len(seen.lengths):
        usual |= {"lengths": _middle(seen.lengths), "median": _median(seen.lengths)}
    return usual


def _share(share: float) -> float:
    """Two digits, or as many as tell it from 1."""
    return float(f"{share:.2g}") if share <= 0.5 else round(1 - _share(1 - share), 9)


def _median(values: Floats) -> float:
    median = float(np.quantile(values, 0.5, method="nearest"))
    return plain_number(median if median.is_integer() else float(f"{median:.6g}"))


def _middle(values: Floats) -> list[float]:
    tail = (1 - _USUAL_SHARE) / 2
    low, high = map(float, np.quantile(values, [tail, 1 - tail], method="nearest"))
    for digits in range(2, 17):
        ends = round_down(low, digits=digits), round_up(high, digits=digits)
        if ends[1] / 2 - ends[0] / 2 <= 1.1 * (high / 2 - low / 2):
            return [plain_number(end) for end in ends]
    return [plain_number(low), plain_number(high)]
