"""Guard rules: they flag values far outside the training data, which a teacher cannot learn."""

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

# With fewer rows, a field's set of values is not taken as complete.
_MIN_ROWS_FOR_SET = 200
# A limit lies beyond the extreme value by this multiple of its distance from the median.
_MARGIN = 3.0
# The margin is at most this multiple of the largest value, however wide the range.
_MAX_FACTOR = 100
_MAX_MAGNITUDE = 1e300


def fit_guards(features: Sequence[Feature], samples: Mapping[str, FieldSample]) -> Document:
    """Rules of one condition each, none of which holds for any row that was observed."""
    guards = [guard for each in features for guard in _guards(each, samples[each.field])]
    return parse_document({"or": [{"and": [guard]} for guard in guards]})


def refit_guards(
    guards: Document,
    features: Sequence[Feature],
    samples: Mapping[str, FieldSample],
    events: Columns,
) -> Document:
    """Widen or drop the guards that match these further events of the window."""
    is_matched = Evaluator(guards).evaluate(events).matches.any(axis=1)
    widened = dict(samples)
    for rule in (guards.any_of[index] for index in np.flatnonzero(is_matched)):
        field = rule.conditions[0].field
        parts = samples[field].columns, events
        joined = Columns.concatenate([each.take(np.arange(each.rows), [field]) for each in parts])
        widened[field] = FieldSample(joined, field)
    return fit_guards(features, widened)


def _guards(feature: Feature, sample: FieldSample) -> Iterator[ConditionJson]:
    if isinstance(feature, NumericFeature):
        yield from _range_guards(feature, sample)
        return
    is_small = len(sample.counts) <= recognition.MAX_SMALL_SET
    if sample.count < _MIN_ROWS_FOR_SET or (is_small and recognition.set_changed(sample.codes)):
        return
    if not is_small or len(feature.values) < len(sample.counts):
        reading = NumericFeature.from_sample(
            sample, "number" if recognition.is_numeric(sample) else "length"
        )
        yield from _range_guards(reading, sample)
    elif set(map(as_text, feature.values)) != {"true", "false"}:
        yield {"field": feature.field, "operator": "not in", "value": sorted(feature.values)}


def _range_guards(feature: NumericFeature, sample: FieldSample) -> Iterator[ConditionJson]:
    values = sample.numbers if feature.reading == "number" else sample.lengths
    if not len(values) or np.abs(values).max() > _MAX_MAGNITUDE:
        return
    low, high = float(values.min()), float(values.max())
    if low == high and len(values) < _MIN_ROWS_FOR_SET:
        return
    if feature.reading == "length":
        if low == high and sample.is_array:
            yield feature.compare(">", high)
        else:
            yield feature.compare(">", round_up(max(_upper_limit(values), 2 * high), digits=1))
        return
    factor = _MARGIN
    if 1 < len(sample.distinct_numbers) <= recognition.MAX_SMALL_SET:
        codes = np.searchsorted(sample.distinct_numbers, values)
        if recognition.is_replaced(codes):
            return
        if recognition.set_changed(codes):
            factor = np.inf  # The values change in steps, so only `_MAX_FACTOR` limits them.
    yield feature.compare(">", _upper_limit(values, factor))
    lower = 0.0 - _upper_limit(-values, factor)
    yield feature.compare("<", max(lower, 0) if low >= 0 else lower)


def _upper_limit(values: Floats, factor: float = _MARGIN) -> float:
    """A number with few digits, well above every value; for a constant, the constant."""
    low, high = float(values.min()), float(values.max())
    margin = factor * (high - float(np.median(values)) or high - low)
    margin = min(margin, _MAX_FACTOR * (high if high > 0 else -low))
    return shortest_between(high + margin, high + 1.5 * margin) if high + margin > high else high
