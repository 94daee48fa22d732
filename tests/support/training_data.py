"""Columns, features and teachers from plain lists, for the tests of training."""

import numpy as np

from rulecast_stream.columns.columns import Columns
from rulecast_stream.config.roles import Roles
from rulecast_trainer.features.encoding import encode
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.selection import select_features
from rulecast_trainer.teachers.built_in import BuiltInTeacher
from rulecast_trainer.teachers.teacher import Teacher

ROWS = 3000


def columns_of(**fields):
    """None stands for a missing value."""
    lists = [each.tolist() if isinstance(each, np.ndarray) else each for each in fields.values()]
    events = [dict(zip(fields, row, strict=True)) for row in zip(*lists, strict=True)]
    return Columns.from_events(events, list(fields))


def observe(columns):
    return {field: FieldSample(columns, field) for field in columns.fields}


def select(columns, *, include=(), has_times=True):
    samples = list(observe(columns).values())
    return select_features(samples, include=include, has_times=has_times, roles=Roles())


def fit_teacher(name, columns, seed=0):
    features = tuple(select(columns).features)
    return Teacher(
        features, BuiltInTeacher.fit(name, features, encode(features, columns), seed), 0.5
    )


def normal_fields(seed=0, fields=4):
    random = np.random.default_rng(seed)
    return {f"n{index}": random.normal(size=ROWS) for index in range(fields)}
