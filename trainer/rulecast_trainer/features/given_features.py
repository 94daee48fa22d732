"""The features of a teacher that the user fitted."""

from collections.abc import Sequence

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.kernels.cells import FALSE, TRUE
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten
from rulecast_trainer.features import recognition
from rulecast_trainer.features.encoding import CategoricalFeature, Gaps, NumericFeature
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.selection import FeatureSelection, is_volatile_field


def features_for_fitted_teacher(
    columns: Columns, fields: Sequence[str], teacher: str
) -> FeatureSelection:
    """Features for a user's fitted teacher: all of `fields`, with their values unchanged."""
    selection = FeatureSelection()
    for sample in (FieldSample(columns, name) for name in fields):
        if sample.kind_share(TRUE, FALSE) == 1:
            gaps: Gaps = "none" if sample.count == columns.rows else "absent"
            boolean = CategoricalFeature(
                field=sample.field, gaps=gaps, values=(False, True), ranks=(0, 1, 2, 3)
            )
            selection.features.append(boolean)
        elif sample.count and not recognition.is_numeric(sample):
            raise InvalidData(
                f"the teacher {teacher} takes numbers, and {shorten(sample.field)} holds none; "
                "exclude it"
            )
        else:
            selection.features.append(NumericFeature.from_sample(sample, "number"))
            if sample.count and is_volatile_field(sample, selection.features[-1]):
                selection.volatile.append(selection.features[-1])
    return selection
