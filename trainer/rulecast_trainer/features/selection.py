"""Choosing how to learn from each field, or why to leave it out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.formatted_numbers import ADVICE, spreadsheet_numbers
from rulecast_stream.columns.kernels.cells import FALSE, STRING, TRUE
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import pluralize, shorten
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import (
    MAX_CATEGORY_VALUES,
    CategoricalFeature,
    Feature,
    NumericFeature,
)
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE, FieldSample
from rulecast_trainer.features.names import is_named

MAX_FEATURES = 250

IDENTIFIER = "an identifier"
TIME = "a timestamp"
COUNTER = "a counter that only rises"
VERSION = "its values are replaced over time, like a version"
RARE = f"in fewer than {MIN_ROWS_TO_QUOTE} events"
UNREADABLE = "neither a number, text nor an array"
CONSTANT = "constant"
SHORT_TEXT = "short text with too many values"
EMPTY = "always empty"
REPEATED = "says the same as another field"
TOO_MANY = f"past the {MAX_FEATURES} commonest fields"

_FEW_VALUES = 50
_NAME_CHARS = 15
_TEXTS_PROBED = 5000


@dataclass
class FeatureSelection:
    features: list[Feature] = field(default_factory=list)
    unused: list[Feature] = field(default_factory=list)  # Worth a guard, but teaching nothing.
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def watched(self) -> list[Feature]:
        return self.features + self.unused

    def set_aside(self, feature: Feature, why: str) -> None:
        self.unused.append(feature)
        self.left_out[feature.field] = why


def select_features(
    observed: Sequence[FieldSample], *, include: Sequence[str], has_times: bool
) -> FeatureSelection:
    selection = FeatureSelection()
    usable = []
    for seen in observed:
        if note := _formatted_note(seen):
            selection.notes.append(note)
        forced = is_named(seen.field, include)
        feature = _best_reading(seen) if forced else _judge(seen, has_times)
        if isinstance(feature, str):
            selection.left_out[seen.field] = feature
        else:
            usable.append((not forced, _has_one_value(feature, seen), -seen.count, feature, seen))
    contents, patterns = set(), set()
    for optional, has_one_value, _, feature, seen in sorted(usable, key=lambda each: each[:3]):
        content, pattern = hash(feature.read(seen.columns).tobytes()), hash(seen.present.tobytes())
        # A lone value still tells something by being there, unless another field tells that too.
        if has_one_value and (seen.present.all() or (optional and pattern in patterns)):
            selection.set_aside(feature, CONSTANT)
        elif optional and _is_short_text(feature, seen):
            selection.set_aside(feature, SHORT_TEXT)
        elif optional and content in contents:
            selection.set_aside(feature, REPEATED)
        elif optional and len(selection.features) >= MAX_FEATURES:
            selection.set_aside(feature, TOO_MANY)
        else:
            contents.add(content)
            patterns.add(pattern)
            selection.features.append(feature)
    return selection


def given_features(columns: Columns, fields: Sequence[str], teacher: str) -> FeatureSelection:
    """A teacher that was fitted elsewhere takes these fields as they are, all of them."""
    selection = FeatureSelection()
    for seen in (FieldSample(columns, name) for name in fields):
        if seen.share_of(TRUE, FALSE) == 1:
            is_whole = seen.count == columns.rows
            selection.features.append(
                CategoricalFeature(
                    field=seen.field,
                    gaps="none" if is_whole else "absent",
                    values=(False, True),
                    ranks=(0, 1, 2, 3),
                )
            )
        elif seen.count and not recognition.is_numeric(seen):
            raise InvalidData(
                f"the teacher {teacher} takes numbers, and {shorten(seen.field)} holds none; "
                "exclude it"
            )
        else:
            selection.features.append(NumericFeature.of(seen, "number"))
    return selection


def _formatted_note(seen: FieldSample) -> str | None:
    """A spreadsheet writes 999 and 1,000, so the largest numbers are those that would be lost."""
    if len(seen.numbers) == seen.count or not seen.share_of(STRING):
        return None
    unread = np.isnan(seen.columns.as_numbers(seen.field))
    texts = seen.columns.strings(seen.columns.slots[seen.field]).filter(unread).drop_null()
    if not spreadsheet_numbers(texts[:_TEXTS_PROBED]):  # Free text is too costly to search whole.
        return None
    count = len(spreadsheet_numbers(texts))
    if 2 * (count + len(seen.numbers)) < seen.count:
        return None
    values = pluralize(count, "formatted number")
    return f"{shorten(seen.field)} has {values}, like 1,234 or $5, that no rule can read; {ADVICE}"


def _has_one_value(feature: Feature, seen: FieldSample) -> bool:
    values = feature.read(seen.columns)[seen.present]
    return bool(values.min() == values.max())


def _is_short_text(feature: Feature, seen: FieldSample) -> bool:
    """The length of a name or a city says nothing, so long as none is very long."""
    if feature.reading != "length" or seen.is_array:
        return False
    return bool(np.median(seen.lengths) <= _NAME_CHARS and seen.lengths.max() <= 4 * _NAME_CHARS)


def _judge(seen: FieldSample, has_times: bool) -> Feature | str:
    if seen.count < MIN_ROWS_TO_QUOTE:
        return RARE
    if recognition.has_passing_id_name(seen.field):
        return IDENTIFIER
    if len(seen.lengths) == seen.count and not seen.lengths.any() and not seen.present.all():
        return EMPTY
    feature = _best_reading(seen)
    if isinstance(feature, str) or seen.is_array:
        return feature
    if recognition.is_time(seen):
        return TIME
    if isinstance(feature, CategoricalFeature):
        return _judge_category(seen, feature, has_times)
    if feature.reading == "length":
        is_id = recognition.has_id_name(seen.field) or recognition.is_written_id(seen)
        return IDENTIFIER if is_id else feature
    if recognition.is_code(seen) or recognition.is_numeric_id(seen):
        return IDENTIFIER
    if recognition.only_rises(seen.numbers):
        return COUNTER
    if len(seen.distinct_numbers) <= recognition.SMALL_SET and _is_version(
        seen.field, np.searchsorted(seen.distinct_numbers, seen.numbers), has_times
    ):
        return VERSION
    return feature


def _judge_category(
    seen: FieldSample, feature: CategoricalFeature, has_times: bool
) -> Feature | str:
    if len(seen.counts) > _FEW_VALUES and (
        recognition.has_id_name(seen.field) or recognition.is_written_id(seen)
    ):
        return IDENTIFIER
    return VERSION if _is_version(seen.field, seen.codes, has_times) else feature


def _is_version(field: str, codes: Indexes, has_times: bool) -> bool:
    if recognition.has_version_name(field):
        return recognition.has_newcomer(codes)
    # Without times, a file that is sorted by the field would look the same.
    return has_times and recognition.is_replaced(codes)


def _best_reading(seen: FieldSample) -> Feature | str:
    if not seen.count:
        return RARE
    if seen.is_array:
        return NumericFeature.of(seen, "length")
    if recognition.is_numeric(seen):
        is_category = recognition.is_code(seen) and _repeats(seen)
        return CategoricalFeature.of(seen) if is_category else NumericFeature.of(seen, "number")
    if _repeats(seen):
        return CategoricalFeature.of(seen)
    return NumericFeature.of(seen, "length") if seen.share_of(STRING) > 0.5 else UNREADABLE


def _repeats(seen: FieldSample) -> bool:
    """Whether the values that may be named account for most of the rows."""
    covered = seen.counts[list(seen.quotable(MAX_CATEGORY_VALUES))].sum() / max(seen.count, 1)
    return bool(covered >= (0.8 if len(seen.counts) > _FEW_VALUES else 0.3))
