"""Summary statistics of each field, which reasons quote as its usual values."""

from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.columns.request_columns import read_punctuation
from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.columns.values import as_text
from rulecast_stream.rules.formatting import plain_number
from rulecast_stream.rules.seen_values import write_filter
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import MAX_CATEGORY_VALUES, CategoricalFeature, Feature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.known_routes import (
    TOP,
    can_name_route,
    exact_routes,
    folders_of,
    folders_of_names,
)
from rulecast_trainer.features.rounding import round_down, round_up

_USUAL_SHARE = 0.95
_LISTED_VALUES = 30
_LISTED_CHARS = 400
_FILTERED_VALUES = 2000


def describe_usual(feature: Feature, sample: FieldSample, named: Collection[str]) -> dict[str, Any]:
    """A field's entry, which `UsualValues` reads back. It has the share of each `named` value."""
    usual: dict[str, Any] = {"present": _round_share(sample.count / sample.columns.rows)}
    if isinstance(feature, CategoricalFeature):
        values = _describe_values(sample, named)
        usual |= {feature.of: values} if feature.of else values
    if feature.reading == "category" and not (sample.of or recognition.is_numeric(sample)):
        return usual
    if feature.reading != "length" and len(sample.numbers) and not sample.of:
        usual |= describe_numbers(sample.numbers) | {"extremes": _extremes(sample.numbers)}
        if unreadable := sample.count - len(sample.numbers):
            usual["unreadable"] = _round_share(unreadable / sample.columns.rows)
    elif len(lengths := sample.lengths):
        usual |= {"lengths": _central_range(lengths), "median": _median(lengths)}
        usual["extremes"] = _extremes(lengths)
    return usual


def describe_numbers(values: Floats) -> dict[str, Any]:
    return {"range": _central_range(values), "median": _median(values)}


def describe_punctuation(sample: FieldSample) -> dict[str, Any]:
    bits = read_punctuation(sample.columns, sample.field).clip(0, None)
    counts = Counter({mark: np.count_nonzero(bits >> bit & 1) for bit, mark in enumerate(MARKS)})
    seen = dict((+counts).most_common())
    shares = [_round_share(int(count) / sample.count) for count in seen.values()]
    return {"values": list(seen), "shares": shares, "others": 0}


def _describe_values(sample: FieldSample, named: Collection[str]) -> dict[str, Any]:
    is_route = sample.of == "route"
    quotable = exact_routes(sample) if is_route else sample.quotable_values(MAX_CATEGORY_VALUES)
    listed = dict(islice(quotable.items(), _LISTED_VALUES))
    while len(listed) > 1 and sum(len(str(each)) for each in listed.values()) > _LISTED_CHARS:
        listed.popitem()
    listed |= {code: value for code, value in quotable.items() if as_text(value) in named}
    shares = sample.counts / sample.count
    others = np.delete(np.arange(len(shares)), list(listed))
    usual = {
        "values": list(listed.values()),
        "shares": [_round_share(shares[code]) for code in listed],
        "others": round_up(shares[others].max(initial=0), digits=1),
    }
    if 0 < len(others) <= _FILTERED_VALUES:
        # A filter would confirm a guess at a secret, so it holds none.
        texts = [x for x in sample.texts(others) if sample.secrets.can_quote(x, sample.field)]
        usual |= _filter_routes(texts, sample) if is_route else {"rare": write_filter(texts)}
    return usual


def _filter_routes(routes: list[str], sample: FieldSample) -> dict[str, Any]:
    """Nor may it confirm a guess at a user's name, so such folders are listed in their stead."""
    folders = folders_of_names(sample)
    outermost = [each for each in folders if folders.intersection(folders_of(each)) <= {each}]
    if TOP in folders or not all(
        can_name_route(x, sample.field, sample.secrets) for x in outermost
    ):
        return {}
    rare = write_filter([route for route in routes if folders.isdisjoint(folders_of(route))])
    return {"rare": rare} | ({"unfiltered": sorted(outermost)} if outermost else {})


def _extremes(values: Floats) -> list[float]:
    ends = round_down(values.min(), digits=2), round_up(values.max(), digits=2)
    return [plain_number(end) for end in ends]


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
