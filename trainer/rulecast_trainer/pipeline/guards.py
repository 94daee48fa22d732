"""Guard rules, for what a teacher cannot learn because it has never happened."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.values import as_text
from rulecast_stream.rules.document import Document, parse_document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import ConditionJson, Feature, NumericFeature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.rounding import round_up
from rulecast_trainer.students.thresholds import shortest_between

# Fewer rows say too little about which values cannot happen.
_MIN_ROWS_FOR_SET = 200
# How far a limit lies past the extreme, in distances from the median to that extreme.
_REACH = 3.0
# However wide a field's range is, a value so many times its largest is far out.
_MAX_FACTOR = 100
_LARGEST = 1e300


def fit_guards(features: Sequence[Feature], observed: Mapping[str, FieldSample]) -> Document:
    """Rules of one condition each, none of which holds for any row that was observed."""
    guards = [guard for each in features for guard in _guards(each, observed[each.field])]
    return parse_document({"or": [{"and": [guard]} for guard in guards]})


def refit_guards(
    guards: Document,
    features: Sequence[Feature],
    observed: Mapping[str, FieldSample],
    more: Columns,
) -> Document:
    """Widen or drop the guards that further events of the window trip."""
    tripped = Evaluator(guards).evaluate(more).matches.any(axis=1)
    widened = dict(observed)
    for rule in (guards.any_of[index] for index in np.flatnonzero(tripped)):
        field = rule.conditions[0].field
        parts = observed[field].columns, more
        joined = Columns.concatenate([each.take(np.arange(each.rows), [field]) for each in parts])
        widened[field] = FieldSample(joined, field)
    return fit_guards(features, widened)


def _guards(feature: Feature, seen: FieldSample) -> Iterator[ConditionJson]:
    if isinstance(feature, NumericFeature):
        yield from _range_guards(feature, seen)
        return
    is_small = len(seen.counts) <= recognition.SMALL_SET
    if seen.count < _MIN_ROWS_FOR_SET or (is_small and recognition.set_changed(seen.codes)):
        return
    if not is_small or len(feature.values) < len(seen.counts):
        reading = NumericFeature.of(seen, "number" if recognition.is_numeric(seen) else "length")
        yield from _range_guards(reading, seen)
    elif set(map(as_text, feature.values)) != {"true", "false"}:
        yield {"field": feature.field, "operator": "not in", "value": sorted(feature.values)}


def _range_guards(feature: NumericFeature, seen: FieldSample) -> Iterator[ConditionJson]:
    values = seen.numbers if feature.reading == "number" else seen.lengths
    if not len(values) or np.abs(values).max() > _LARGEST:
        return
    low, high = float(values.min()), float(values.max())
    if low == high and len(values) < _MIN_ROWS_FOR_SET:
        return
    if feature.reading == "length":
        if low == high and seen.is_array:
            yield feature.compare(">", high)
        else:
            yield feature.compare(">", round_up(max(_limit(values), 2 * high), digits=1))
        return
    reaches = _REACH
    if 1 < len(seen.distinct_numbers) <= recognition.SMALL_SET:
        codes = np.searchsorted(seen.distinct_numbers, values)
        if recognition.is_replaced(codes):
            return
        if recognition.set_changed(codes):
            reaches = np.inf  # It moves in steps, so only another order of magnitude is news.
    yield feature.compare(">", _limit(values, reaches))
    lower = 0.0 - _limit(-values, reaches)
    yield feature.compare("<", max(lower, 0) if low >= 0 else lower)


def _limit(values: Floats, reaches: float = _REACH) -> float:
    """A short number well above every value; for a constant, the constant."""
    low, high = float(values.min()), float(values.max())
    reach = reaches * (high - float(np.median(values)) or high - low)
    reach = min(reach, _MAX_FACTOR * (high if high > 0 else -low))
    return shortest_between(high + reach, high + 1.5 * reach) if high + reach > high else high
