"""Fitting the teacher and the student that the options ask for."""

from collections.abc import Sequence

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.config.training import DEFAULT_MAX_RULES, MAX_LEARNED_RULES, TrainingOptions
from rulecast_stream.rules.document import Document
from rulecast_trainer.features.encoding import CategoricalFeature, Feature
from rulecast_trainer.pipeline.document import read_boxes
from rulecast_trainer.students.form_selection import fit_student
from rulecast_trainer.students.short_dnf import fit_short_dnf
from rulecast_trainer.students.short_grid import MAX_EXCLUDED, FeatureLimits
from rulecast_trainer.students.training_set import Form, Student, TrainingSet
from rulecast_trainer.teachers.built_in import BuiltInTeacher
from rulecast_trainer.teachers.teacher import TeacherModel


def fit_teacher(
    features: Sequence[Feature], rows: Floats, options: TrainingOptions, rate: float
) -> BuiltInTeacher:
    if options.form:  # Balancing puts steps in the scores, which makes them harder to copy.
        return BuiltInTeacher.fit(options.teacher, features, rows, options.seed)
    # Short rules cannot say "none of these many values", so the budget is not spent on that.
    ignored = [
        index
        for index, feature in enumerate(features)
        if isinstance(feature, CategoricalFeature) and len(feature.values) > MAX_EXCLUDED
    ]
    return BuiltInTeacher.fit(
        options.teacher, features, rows, options.seed, rate=rate, ignore_unlisted=ignored
    )


def learn_rules(
    examples: TrainingSet,
    features: Sequence[Feature],
    teacher: TeacherModel,
    options: TrainingOptions,
    previous: Document | None,
    *,
    are_requests: bool,
) -> Student:
    """Short rules, or a close copy of the teacher if it is given or the options name a form."""
    if options.form is None and isinstance(teacher, BuiltInTeacher):
        return fit_short_dnf(
            examples,
            list(map(_limits, features, teacher.space.rarities)),
            options.max_rules or DEFAULT_MAX_RULES,
            read_boxes(previous, features) if previous else [],
            options.seed,
            # Or customers from a small country would be flagged for logging in.
            drops_coincidences=are_requests,
        )
    previous_form: Form | None = None
    if previous:
        previous_form = "scorecard" if previous.scorecard else "dnf"
    # A scorecard would not keep to a number of rules.
    form = "dnf" if options.max_rules else options.form or "auto"
    return fit_student(
        examples,
        form,
        seed=options.seed,
        previous_form=previous_form,
        max_rules=options.max_rules or MAX_LEARNED_RULES,
    )


def events_per_row(rows: int, is_guarded: Mask, events: int) -> Floats:
    """How many of `events` each row stands for; none if a guard flags it, and no rule need.

    `is_guarded` covers the last rows, which are the highest-scoring events. Any before them are a
    sample of the rest.
    """
    sampled = rows - len(is_guarded)
    each = max(events - len(is_guarded), sampled) / max(sampled, 1)
    return np.append(np.full(sampled, each), ~is_guarded)


def _limits(feature: Feature, rarities: Floats) -> FeatureLimits:
    if isinstance(feature, CategoricalFeature):
        *listed, _, no_text = feature.ranks
        nameable = listed + [no_text] * (feature.gaps != "none")
        # Among values that the teacher cannot tell apart, a list would only fit chance.
        is_flat = len(nameable) > 1 and len(set(rarities[nameable])) == 1
        return FeatureLimits(nameable=() if is_flat else tuple(nameable))
    return FeatureLimits(only_high=feature.only_high)
