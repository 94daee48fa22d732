"""What training makes of the sample's fields: features and usual values."""

from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.roles import Roles
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.rules.document import Document
from rulecast_trainer.features.encoding import CategoricalFeature
from rulecast_trainer.features.field_sample import FieldSample, TextReading
from rulecast_trainer.features.given_features import features_for_fitted_teacher
from rulecast_trainer.features.roles.choice import EVENT_RULE_ROLES, find_roles
from rulecast_trainer.features.selection import (
    FeatureSelection,
    judge_within_routes,
    select_features,
)
from rulecast_trainer.features.usual import describe_numbers, describe_punctuation, describe_usual
from rulecast_trainer.pipeline.guards.profile import rows_meeting
from rulecast_trainer.pipeline.summary import group_fields
from rulecast_trainer.pipeline.window import TrainingWindow
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.frame_detector import FrameDetector
from rulecast_trainer.teachers.onnx_model import OnnxModel


def select_fields(
    window: TrainingWindow,
    columns: Columns,
    options: TrainingOptions,
    given: FittedDetector | OnnxModel | None,
    secrets: Secrets,
    previous: Document | None,
    chosen_roles: Roles,
) -> tuple[FeatureSelection, dict[str, FieldSample]]:
    """The features to learn and to guard, and each field's sample as they read it."""
    samples = {field: FieldSample(columns, field, secrets) for field in columns.fields}
    roles = find_roles(samples.values(), chosen_roles, only=EVENT_RULE_ROLES)
    if isinstance(given, FrameDetector):
        selection = given.select_features(samples)
    elif given:
        fields = given.choose_fields(list(samples))
        selection = features_for_fitted_teacher(columns, fields, given.name)
    else:
        # A scorer that reads only format 1 would be left without new rules.
        reads_requests = (options.format or (previous.format if previous else 2)) == 2
        readings = _readings(roles) if reads_requests else {}
        for field in readings.keys() & samples.keys():
            samples[field] = FieldSample(columns, field, secrets, readings[field])
        selection = select_features(
            list(samples.values()), include=options.include, has_times=window.has_times, roles=roles
        )
        if not selection.features:
            reasons = "; ".join(group_fields(window.left_out | selection.left_out))
            raise InvalidData(f"no field to learn from: {reasons or 'the events are empty'}")
        if options.guards and options.learns_short_rules:
            judge_within_routes(selection, samples)
        if not (reads_requests or options.format) and (unread := " and ".join(_readings(roles))):
            selection.notes.append(
                f"the model stays in format 1, which cannot read the route, punctuation or family "
                f"of {unread}; once every scorer and follower reads format 2, set format = 2"
            )
    selection.roles = roles
    return selection, samples


def usual_values(
    selection: FeatureSelection, document: Document, columns: Columns, secrets: Secrets
) -> dict[str, Any]:
    """The document's `about.usual`."""
    usual = {}
    lists = [each for each in document.conditions if each.operator == "in" and each.of != "route"]
    in_rules = [each for each in selection.guarded if each.field in document.fields]
    for feature in in_rules + selection.volatile:
        of = feature.of if isinstance(feature, CategoricalFeature) else None
        sample = FieldSample(columns, feature.field, secrets, of)
        named = {text for each in lists if each.field == feature.field for text in each.texts}
        usual[feature.field] = describe_usual(feature, sample, named)
        if (feature.field, "punctuation") in document.readings:
            usual[feature.field]["punctuation"] = describe_punctuation(sample)
    routed = {number.feature.field: number for number in selection.routed}
    for rule in document.any_of:
        *within, limit = rule.conditions
        if limit.operator == ">" and (number := routed.get(limit.field)):
            highest = number.route.among("in", number.groups[-1].routes)
            values = columns.as_numbers(limit.field)
            values = values[rows_meeting(within or [highest], columns) & ~np.isnan(values)]
            if len(values):
                usual[limit.field].setdefault("rules", {})[rule.id] = describe_numbers(values)
    return usual


def _readings(roles: Roles) -> dict[str, TextReading]:
    readings: dict[str | None, TextReading] = {roles.url: "route", roles.agent: "family"}
    return {field: of for field, of in readings.items() if field}
