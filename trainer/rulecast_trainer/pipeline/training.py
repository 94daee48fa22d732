"""Training one model: events, features, a teacher, a student, and the document that results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.training import TEACHERS, TrainingOptions
from rulecast_stream.core.errors import InvalidData, InvalidSettings
from rulecast_stream.core.text import shorten
from rulecast_stream.datasets.memory import give_back_memory
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.scans.jobs import Steps, run_alone
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.datasets.source import Source
from rulecast_stream.rules.document import DEFAULT_MODEL, Document
from rulecast_trainer.evaluation.fidelity import AgreementCounter
from rulecast_trainer.features.encoding import encode
from rulecast_trainer.features.field_sample import FieldSample
from rulecast_trainer.features.names import unknown_names
from rulecast_trainer.features.selection import FeatureSelection, given_features, select_features
from rulecast_trainer.features.usual import describe_usual
from rulecast_trainer.pipeline.budget import ScoreThreshold, target_rate
from rulecast_trainer.pipeline.document import write_document
from rulecast_trainer.pipeline.guards import fit_guards, refit_guards
from rulecast_trainer.pipeline.report import build_about, build_report, group_fields, summarize
from rulecast_trainer.pipeline.search import SearchResult, plan_search
from rulecast_trainer.pipeline.window import TrainingWindow, draw_window
from rulecast_trainer.students.form_selection import fit_student
from rulecast_trainer.students.training_set import Form, TrainingSet
from rulecast_trainer.teachers.built_in import BuiltInTeacher
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.onnx_model import OnnxModel
from rulecast_trainer.teachers.surrogate import surrogate_scorer
from rulecast_trainer.teachers.teacher import Model, Teacher


@dataclass(frozen=True)
class TrainedModel:
    document: Document
    report: dict[str, Any]
    teacher: Teacher

    @cached_property
    def teacher_file(self) -> tuple[str, bytes] | None:
        """A name and content for the store; None for a teacher that came from Python."""
        return self.teacher.to_file()

    def summary(self) -> str:
        return summarize(self.report)


def train_model(source: Source, options: TrainingOptions, **details: Any) -> TrainedModel:
    """`training_steps`, with the scans to itself."""
    return run_alone(source, training_steps(source, options, **details))


def training_steps(
    source: Source,
    options: TrainingOptions,
    *,
    model: str = DEFAULT_MODEL,
    topics: Sequence[str] | None = None,
    period: Period = ALL_TIME,
    secrets: Secrets = DEFAULT_SECRETS,
    previous: Document | None = None,
    teacher: object | None = None,
    on_stage: Callable[[str], None] = lambda _: None,
    refuse_typos: bool = False,
) -> Steps[TrainedModel]:
    """Learn rules from the source. `teacher` is a fitted detector.

    Raises `TooLittleData`, `InvalidData` when no field can be learned, and `InvalidSettings`.
    A field that the options name and no event has is noted in the report, as it may yet come;
    with `refuse_typos` it is an error where another field has nearly that name.
    """
    given = _given_teacher(options, teacher)
    on_stage("Reading events")
    scope = Scope(options.where, topics, period, options.incidents)
    window = yield from draw_window(source, scope, options, secrets)
    rate = target_rate(options, window.total_rows, window.span_ms)
    sweep = plan_search(scope, window, rate, options.seed, is_stream=source.is_stream)

    on_stage("Choosing fields")
    sample, held_out = _TrainingSample(window), window.held_out(options.seed)
    fields = sample.columns.fields
    notes = unknown_names(options, fields, window.left_out, refuse_typos=refuse_typos)
    sample.selection = selection = _select(window, sample, options, given)
    notes += selection.notes
    features, guarded = selection.features, selection.watched if options.guards else []
    guards = fit_guards(guarded, sample.observed)

    on_stage("Asking the teacher")
    judge = given or BuiltInTeacher.fit(
        options.teacher, features, sample.rows[~held_out], options.seed
    )
    scores = judge.score(sample.rows)
    if not np.isfinite(scores).all():
        raise InvalidSettings(f"the teacher {judge.name} gives some events no finite score")
    # A teacher fitted elsewhere may know every row already, so all of them place its cut.
    cut, swept = ScoreThreshold.at_rate(scores if given else scores[~held_out], rate), None
    if sweep:
        on_stage("Searching the whole window for anomalies")
        search = sweep.search(features, judge, guards, sample.rows[~held_out], scores[~held_out])
        sample.pack()
        swept = yield from search
        cut = swept.cut(rate)
        if swept.tripping:
            tripping = Columns.concatenate(swept.tripping)
            guards = refit_guards(guards, guarded, sample.observed, tripping)

    on_stage("Learning rules")
    lesson = _lesson(judge, sample.rows[~held_out], scores[~held_out], swept, cut, options.seed)
    sample.pack()
    student = fit_student(lesson, options.form, seed=options.seed, previous_form=_form(previous))
    del lesson, swept
    document = write_document(
        student, features, guards, model=model, topics=topics, where=options.where
    )
    usual = describe_usual(selection.watched, sample.observed, document.fields)

    on_stage("Measuring them")
    tutor = Teacher(tuple(features), judge, cut.score)
    if sweep:
        sample.pack()
        agreement = yield from sweep.agreement(tutor, document)
    else:
        latest = sample.columns.take(np.flatnonzero(held_out))
        # Every sampled row met `where`, whose fields may not have been kept.
        comparison = AgreementCounter(document.model_copy(update={"where": ()}))
        agreement = comparison.agreement(latest, scores[held_out], cut.score)
    report = build_report(document, window, selection, judge, agreement, rate, cut, notes)
    about = build_about(report, usual)
    return TrainedModel(document.model_copy(update={"about": about}), report, tutor)


class _TrainingSample:
    """The window's sample in the forms that training works on, each made when it is asked for."""

    selection: FeatureSelection

    def __init__(self, window: TrainingWindow) -> None:
        self._window = window

    @cached_property
    def columns(self) -> Columns:
        return self._window.unpack()

    @cached_property
    def observed(self) -> dict[str, FieldSample]:
        return {field: FieldSample(self.columns, field) for field in self.columns.fields}

    @cached_property
    def rows(self) -> Floats:
        return encode(self.selection.features, self.columns)

    def pack(self) -> None:
        """Make room: for the student, or for other models that wait for the same scan."""
        for made in ("columns", "observed", "rows"):
            vars(self).pop(made, None)
        give_back_memory()


def _lesson(
    teacher: Model,
    rows: Floats,
    scores: Floats,
    swept: SearchResult | None,
    cut: ScoreThreshold,
    seed: int,
) -> TrainingSet:
    if swept:
        rows, scores = swept.joined_with(rows, scores)
    return TrainingSet(rows, surrogate_scorer(teacher, rows, scores, seed), scores, cut.score)


def _given_teacher(
    options: TrainingOptions, fitted: object | None
) -> FittedDetector | OnnxModel | None:
    if fitted is not None:
        return FittedDetector(fitted)
    if options.teacher in TEACHERS:
        return None
    path = Path(options.teacher).expanduser()
    try:
        return OnnxModel(path.read_bytes(), path.name)
    except OSError as error:
        raise InvalidSettings(f"the teacher {path} cannot be read: {error.strerror}") from None


def _select(
    window: TrainingWindow,
    sample: _TrainingSample,
    options: TrainingOptions,
    given: FittedDetector | OnnxModel | None,
) -> FeatureSelection:
    observed = sample.observed
    if given:
        are_named = given.fields and observed.keys() >= set(given.fields)
        fields = given.fields if are_named else list(observed)
        if given.width not in (None, len(fields)) or not fields:
            raise InvalidSettings(
                f"the teacher {given.name} takes {given.width} columns, and the data has "
                f"{len(fields)}: {shorten(fields)}; exclude those that it was not fitted on"
            )
        return given_features(sample.columns, fields, given.name)
    selection = select_features(
        list(observed.values()), include=options.include, has_times=window.has_times
    )
    if not selection.features:
        reasons = "; ".join(group_fields(window.left_out | selection.left_out))
        raise InvalidData(f"no field to learn from: {reasons or 'the events are empty'}")
    return selection


def _form(document: Document | None) -> Form | None:
    if document is None:
        return None
    return "scorecard" if document.scorecard else "dnf"
