"""The features of a teacher that the user fitted."""

from collections.abc import Callable, Sequence

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.kernels.cells import FALSE, STRING, TRUE
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import (
    MAX_CATEGORY_VALUES,
    CategoricalFeature,
    Feature,
    Gaps,
    NumericFeature,
)
from rulecast_trainer.features.field_sample import MIN_ROWS_TO_QUOTE, FieldSample
from rulecast_trainer.features.secret_values import holds_hashes, holds_secrets
from rulecast_trainer.features.selection import (
    IDENTIFIER,
    SECRET,
    TIME,
    UNREADABLE,
    FeatureSelection,
    is_volatile_field,
)

_CODES_COVER = 0.8
_MANY_VALUES = 50


def features_for_fitted_teacher(
    columns: Columns, fields: Sequence[str], teacher: str
) -> FeatureSelection:
    """Features for a user's fitted teacher: all of `fields`, with their values unchanged."""
    selection = FeatureSelection()
    for sample in (FieldSample(columns, name) for name in fields):
        if sample.kind_share(TRUE, FALSE) == 1:
            selection.features.append(_boolean(sample))
        elif sample.count and not recognition.is_numeric(sample):
            raise InvalidData(
                f"the teacher {teacher} takes numbers, and {shorten(sample.field)} holds none; "
                "exclude it, or put an encoder before the teacher in a pipeline"
            )
        else:
            selection.features.append(NumericFeature.from_sample(sample, "number"))
            if sample.count and is_volatile_field(sample, selection.features[-1]):
                selection.volatile.append(selection.features[-1])
    return selection


def possible_features(
    sample: FieldSample, is_category: bool, ignores_order: Callable[[Floats], bool]
) -> list[Feature] | str:
    """The ways that rules could read a field that a pipeline takes, or why there is none.

    `is_category` is by its dtype. `ignores_order` asks the teacher about the field's numbers.
    """
    if holds_secrets(sample) or holds_hashes(sample):
        return SECRET
    if sample.kind_share(TRUE, FALSE) == 1:
        return [_boolean(sample)]
    if sample.is_array:
        return [NumericFeature.from_sample(sample, "length")]
    quotable = sample.quotable_values(MAX_CATEGORY_VALUES)
    category: list[Feature] = [CategoricalFeature.from_sample(sample)] if quotable else []
    if not sample.count or recognition.is_numeric(sample):
        is_covered = sample.counts[list(quotable)].sum() >= _CODES_COVER * sample.count
        if category and is_covered and (is_category or recognition.is_code(sample)):
            return category
        number = NumericFeature.from_sample(sample, "number")
        # Limits on either side of a rare code would name it.
        if _has_many_rare_integers(sample) and ignores_order(number.read(sample.columns)):
            return category or IDENTIFIER
        return [number]
    if recognition.is_time(sample):
        return TIME
    if not sample.kind_share(STRING):
        return category or UNREADABLE
    return [*category, NumericFeature.from_sample(sample, "length")]


def is_worth_guarding(sample: FieldSample, feature: Feature) -> bool:
    """A guard would flag every rare value of a category, which is for the teacher to judge."""
    if isinstance(feature, CategoricalFeature) and len(sample.counts) > len(feature.values):
        return False
    return not (sample.count and is_volatile_field(sample, feature))


def _has_many_rare_integers(sample: FieldSample) -> bool:
    rare = np.count_nonzero(sample.counts < MIN_ROWS_TO_QUOTE)
    return bool(rare > _MANY_VALUES and (sample.numbers == sample.numbers.round()).all())


def _boolean(sample: FieldSample) -> CategoricalFeature:
    gaps: Gaps = "none" if sample.count == sample.columns.rows else "absent"
    return CategoricalFeature(
        field=sample.field, gaps=gaps, values=(False, True), ranks=(0, 1, 2, 3)
    )
