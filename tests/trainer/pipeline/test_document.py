import numpy as np
import pytest

from rulecast.ruleset import RuleSet
from rulecast_stream.rules.document import Document, parse_document
from rulecast_trainer.features.encoding import MISSING, CategoricalFeature, NumericFeature, encode
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.pipeline.document import read_boxes, write_document
from rulecast_trainer.students.training_set import Bound, Box, Student, ValueList
from tests.support.training_data import columns_of

# The ranks of a category are 0 and 1 for its values, 2 for no text, and 3 for any other.
FIELDS = {
    "absent_text": ["a", "a", "a", "b", "b", None] * 30,
    "unreadable_text": ["a", "a", "a", "b", "b", [1]] * 30,
    "whole": [1, 2, 3, 4, 5, 6] * 30,
    "absent": [1, 2, 3, 4, 5, None] * 30,
    "unreadable": [1, 2, 3, 4, 5, "-"] * 30,
}
COLUMNS = columns_of(**FIELDS)
FEATURES = [
    CategoricalFeature.from_sample(FieldSample(COLUMNS, field))
    if field.endswith("text")
    else NumericFeature.from_sample(FieldSample(COLUMNS, field), "number")
    for field in FIELDS
]
BOUNDS = [
    *(
        ValueList(feature, ranks, is_negated)
        for feature in (0, 1)
        for ranks in [(1,), (0, 1), (2,), (1, 2)]
        for is_negated in (False, True)
    ),
    *(Bound(n, *sides) for n in (2, 3, 4) for sides in [(2, None), (None, 2), (2, 4)]),
    *(
        Bound(n, *sides)
        for n in (3, 4)
        for sides in [(MISSING, None), (None, MISSING), (MISSING, 2)]
    ),
]


def write(*boxes):
    student = Student(boxes, None)
    return write_document(student, FEATURES, Document(), model="m", topics=None, where=())


@pytest.mark.parametrize("bound", BOUNDS, ids=repr)
def test_a_written_rule_flags_the_same_rows_and_is_read_back(bound):
    box = Box((bound,))
    rules = RuleSet(write(box))
    events = [dict(zip(FIELDS, row, strict=True)) for row in zip(*FIELDS.values(), strict=True)]
    flagged = [rules.check(event) is not None for event in events]
    assert np.array_equal(flagged, box.holds(encode(FEATURES, COLUMNS)))
    assert read_boxes(rules.document, FEATURES) == [box]


def test_rules_that_training_would_not_write_are_not_read():
    high = {"field": "whole", "operator": ">", "value": 5}
    rules = [
        {"and": [high], "id": "guard-1"},
        {"and": [high], "own": True},
        {"and": [high, {"field": "gone", "operator": ">", "value": 1}]},
        {"and": [high | {"operator": ">="}]},
        {"and": [{"field": "absent_text", "operator": "in", "value": ["a", "gone"]}]},
        {"and": [{"field": "absent_text", "operator": "contains", "value": "a"}]},
    ]
    assert read_boxes(parse_document({"format": 2, "or": rules}), FEATURES) == []
