"""Columns and features from plain lists, for the tests of training."""

import numpy as np

from rulecast_stream.columns.columns import Columns
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.selection import select_features


def columns_of(**fields):
    """None stands for a missing value."""
    lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in fields.values()]
    events = [dict(zip(fields, row, strict=True)) for row in zip(*lists, strict=True)]
    return Columns.from_events(events, list(fields))


def observe(columns):
    return {field: FieldSample(columns, field) for field in columns.fields}


def select(columns, *, include=(), has_times=True):
    return select_features(list(observe(columns).values()), include=include, has_times=has_times)
