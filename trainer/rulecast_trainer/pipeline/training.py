"""Training one model: sample events, choose features, fit a teacher, and distil it into rules."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rulecast_stream.columns.columns import Floats, Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.roles import NO_ROLES, Roles
from rulecast_stream.config.training import TEACHERS, TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.incidents.exclusions import NO_EXCLUSIONS, Exclusions
from rulecast_stream.rules.document import DEFAULT_MODEL, Document
from rulecast_trainer.evaluation.fidelity import AgreementCounter
from rulecast_trainer.evaluation.rule_matches import RuleMatcher
from rulecast_trainer.features.encoding import Feature, encode
from rulecast_trainer.features.names import unknown_names
from rulecast_trainer.features.selection import FeatureSelection
from rulecast_trainer.pipeline.budget import (
    ScoreThreshold,
    rate_beside_guards,
    rows_needed,
    target_rate,
)
from rulecast_trainer.pipeline.document import write_document
from rulecast_trainer.pipeline.fields import select_fields, usual_values
from rulecast_trainer.pipeline.guards.fitting import Guards, fit_guards, profile_fields
from rulecast_trainer.pipeline.guards.profile import Profile
from rulecast_trainer.pipeline.guards.retraining import keep_limits
from rulecast_trainer.pipeline.learning import events_per_row, fit_teacher, learn_rules
from rulecast_trainer.pipeline.lone_values import LoneValues, find_lone_values
from rulecast_trainer.pipeline.report import build_about, build_report
from rulecast_trainer.pipeline.search import SearchResult, WindowSearch, plan_search, run_search
from rulecast_trainer.pipeline.summary import summarize
from rulecast_trainer.pipeline.window import HELD_OUT_SHARE, TrainingWindow, read_window
from rulecast_trainer.students.training_set import Student, TrainingSet
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.frame_detector import carried_features
from rulecast_trainer.teachers.given import check_scores, no_rules_error
from rulecast_trainer.teachers.onnx_model import OnnxModel
from rulecast_trainer.teachers.surrogate import surrogate_scorer
from rulecast_trainer.teachers.teacher import Teacher, TeacherModel


@dataclass(frozen=True)
class TrainedModel:
    document: Document
    report: dict[str, Any]
    teacher: Teacher
    # Reasons of real events. They are for the summary alone, which is neither stored nor logged.
    examples: Sequence[str] = field(default=(), repr=False)
    secrets: Secrets = DEFAULT_SECRETS
    scope: Scope = field(default_factory=Scope)  # The events that it was learned from.
    lone_clients: Sequence[str] = field(default=(), repr=False)  # For the summary alone, too.

    @cached_property
    def teacher_file(self) -> tuple[str, bytes] | None:
        """The file's name and content for the version store; None for a caller's own detector."""
        return self.teacher.to_file()

    def summary(self) -> str:
        return summarize(self.report, self.document, self.examples, self.lone_clients, self.secrets)


def train_model(
    source: JobSource,
    options: TrainingOptions,
    *,
    model: str = DEFAULT_MODEL,
    topics: Sequence[str] | None = None,
    period: Period = ALL_TIME,
    exclusions: Exclusions = NO_EXCLUSIONS,
    ordinary_clients: Collection[str] = (),
    secrets: Secrets = DEFAULT_SECRETS,
    roles: Roles = NO_ROLES,
    previous: Document | None = None,
    teacher: object | None = None,
    on_stage: Callable[[str], None] = lambda _: None,
    refuse_typos: bool = False,
) -> TrainedModel:
    """Learn rules from the source. `teacher` is a fitted detector.

    Values that one client alone sends are not learned, unless it is among `ordinary_clients`.

    Raises `TooLittleData`, `InvalidData` when no field can be learned, and `InvalidSettings`.
    A field that the options name and no event has gets a note in the report, since it may appear
    later. With `refuse_typos` it is an error if another field has nearly that name.
    """
    given = _given_teacher(options, teacher)
    on_stage("Reading events")
    scope = Scope(options.where, topics, period, options.incidents, exclusions.within(*period))
    window = read_window(source, scope, options, secrets, keep_data_keys=given is not None)
    rate = target_rate(options, window.total_rows, window.span_ms, window.excluded)
    training = _Training(source, window, options, rate, given, previous, secrets, roles)

    # The unpacked sample and its encoded rows are large. No step keeps them through a scan, when
    # other models run too, or while the student is fitted; the window can unpack them again.
    on_stage("Choosing fields")
    fields = training.choose_fields(refuse_typos=refuse_typos, ordinary_clients=ordinary_clients)
    if fields.lone:
        training = replace(training, window=window.without(fields.lone))
        fields = training.choose_fields(refuse_typos=refuse_typos)
    search = training.search
    on_stage("Asking the teacher")
    scored = training.score_sample(fields)
    if search:
        on_stage("Searching the whole window for anomalies")
        scored = training.search_window(search, fields, scored)
    on_stage("Learning rules")
    student = training.fit_student(fields, scored)
    guards = keep_limits(scored.guards.document, previous)
    document = write_document(
        student, fields.features, guards, model=model, topics=topics, where=options.where
    )
    on_stage("Measuring them")
    return training.measure(document, fields, scored)


class _Fields(NamedTuple):
    selection: FeatureSelection
    features: list[Feature]  # The selected ones, then any that are only carried to the teacher.
    profiles: list[Profile]
    notes: list[str]
    lone: LoneValues | None  # If so, the fields must be chosen again without those events.


class _Scored(NamedTuple):
    """What the teacher and the guards make of the training events."""

    teacher: TeacherModel
    cut: ScoreThreshold
    guards: Guards
    sample_scores: Floats  # Of held-out rows too.
    found: SearchResult | None = None


@dataclass(frozen=True)
class _Training:
    """The steps of `train_model`, in order."""

    source: JobSource
    window: TrainingWindow
    options: TrainingOptions
    rate: float
    given: FittedDetector | OnnxModel | None
    previous: Document | None
    secrets: Secrets
    roles: Roles  # Those that the settings choose.

    @cached_property
    def search(self) -> WindowSearch | None:
        window, is_stream = self.window, self.source.is_stream
        return plan_search(window.scope, window, self.rate, self.options.seed, is_stream=is_stream)

    def choose_fields(
        self, *, refuse_typos: bool, ordinary_clients: Collection[str] = ()
    ) -> _Fields:
        window, options, columns = self.window, self.options, self.window.unpack()
        notes = unknown_names(options, columns.fields, window.left_out, refuse_typos=refuse_typos)
        selection, samples = select_fields(
            window, columns, options, self.given, self.secrets, self.previous, self.roles
        )
        lone = None
        if options.guards and not (self.given or window.lone):
            lone = find_lone_values(
                selection, samples, self.roles, window.span_ms, ordinary_clients
            )
        if lone and window.total_rows * (1 - lone.events / columns.rows) < rows_needed(self.rate):
            lone = None
        is_profiled = options.guards and not lone
        profiles = profile_fields(selection, samples, self.rate) if is_profiled else []
        features = selection.features + carried_features(self.given)
        return _Fields(selection, features, profiles, notes + selection.notes, lone)

    def score_sample(self, fields: _Fields) -> _Scored:
        rows, is_training = encode(fields.features, self.window.unpack()), ~self._held_out
        teacher = self.given or fit_teacher(
            fields.features, rows[is_training], self.options, self.rate
        )
        scores = teacher.score(rows)
        if not np.isfinite(scores).all():
            raise InvalidSettings(f"the teacher {teacher.name} gives some events no finite score")
        # A burst may fill the held-out period, where the teacher cannot learn of it.
        guards = self._fit_guards(fields.profiles, len(rows), HELD_OUT_SHARE * len(rows))
        if self.given:
            check_scores(teacher.name, scores)
            # A teacher fitted elsewhere may have seen the held-out rows too, so all set its cut.
            cut = ScoreThreshold.at_rate(scores, self.rate)
        else:
            events = self._training_events
            cut = _cut(scores[is_training], events, len(events), guards, self.rate)
        return _Scored(teacher, cut, guards, scores)

    def search_window(self, search: WindowSearch, fields: _Fields, sample: _Scored) -> _Scored:
        """The cut and the guards again, from more events than the sample has."""
        job = search.make_job(
            fields.features, sample.teacher, fields.profiles, *self._training_rows(fields, sample)
        )
        found = run_search(self.source, job, sample.teacher)
        burst_ms = HELD_OUT_SHARE * (self.window.span_ms or 0) if self.window.held_out_period else 0
        guards = self._fit_guards(found.profiles, found.rows_profiled, burst_ms)
        if self.given:
            cut = ScoreThreshold.at_rate(found.scores, self.rate, found.rows_scored)
        else:
            cut = _cut(found.scores, found.events, found.rows_scored, guards, self.rate)
        return sample._replace(cut=cut, guards=guards, found=found)

    def fit_student(self, fields: _Fields, scored: _Scored) -> Student:
        teacher, cut, guards, _, found = scored
        rows, scores = self._training_rows(fields, scored)
        events, total = self._training_events, len(rows)
        if found:
            rows, scores = found.combine_with_sample(rows, scores)
            events, total = found.events, found.rows_scored
        rows[:, len(fields.selection.features) :] = 0  # No rule may read what was only carried.
        scorer = surrogate_scorer(teacher, rows, scores, self.options.seed)
        is_guarded = np.isin(events, np.append(guards.steady, guards.bursts))
        weights = events_per_row(len(rows), is_guarded, total)
        examples = TrainingSet(rows, scorer, scores, cut.score, weights)
        are_requests = fields.selection.route is not None
        student = learn_rules(
            examples,
            fields.features,
            teacher,
            self.options,
            self.previous,
            are_requests=are_requests,
        )
        if self.given and not student.boxes:
            raise no_rules_error(teacher.name, scores, cut.score)
        return student

    def measure(self, document: Document, fields: _Fields, scored: _Scored) -> TrainedModel:
        """The model with its report, and with its document's `about`."""
        window, secrets, selection = self.window, self.secrets, fields.selection
        model, cut, guards, sample_scores, _ = scored
        teacher, columns = Teacher(tuple(fields.features), model, cut.score), window.unpack()
        usual = usual_values(selection, document, columns, secrets)
        about = {"roles": selection.roles.to_dict(), "usual": usual}
        document = document.model_copy(update={"about": about})
        matches = RuleMatcher(document).matches(columns)
        if self.search:
            del columns
            agreement = self.search.agreement(self.source, teacher, document)
            matches = max(matches, agreement.matches, key=lambda each: each.rows)
        else:
            # Every sampled row met `where`, whose fields may not have been kept.
            counter = AgreementCounter(document.model_copy(update={"where": ()}))
            latest = columns.take(np.flatnonzero(self._held_out))
            agreement = counter.agreement(latest, sample_scores[self._held_out], cut.score)
        report = build_report(
            document,
            window,
            selection,
            model,
            agreement,
            self.rate,
            cut,
            guards.alert_rate,
            fields.notes,
        )
        about = build_about(report, matches.shares(document)) | about
        document = document.model_copy(update={"about": about})
        examples = matches.reasons(document, secrets)
        clients = window.lone.clients if window.lone else ()
        return TrainedModel(document, report, teacher, examples, secrets, window.scope, clients)

    @cached_property
    def _held_out(self) -> Mask:
        return self.window.held_out(self.options.seed)

    @property
    def _training_events(self) -> Floats:
        """The numbers by which the guards know the sample's training rows."""
        return np.flatnonzero(~self._held_out).astype(np.float64)

    def _training_rows(self, fields: _Fields, scored: _Scored) -> tuple[Floats, Floats]:
        """The sample's training rows, encoded, and their scores."""
        rows = encode(fields.features, self.window.unpack())
        return rows[~self._held_out], scored.sample_scores[~self._held_out]

    def _fit_guards(self, profiles: Sequence[Profile], events: int, burst_span: float) -> Guards:
        is_given = self.given is not None
        return fit_guards(
            profiles, events, self.rate, burst_span=burst_span, for_given_teacher=is_given
        )


def _given_teacher(
    options: TrainingOptions, fitted: object | None
) -> FittedDetector | OnnxModel | None:
    if fitted is not None:
        return fitted if isinstance(fitted, FittedDetector) else FittedDetector(fitted)
    if options.teacher in TEACHERS:
        return None
    path = Path(options.teacher).expanduser()
    try:
        return OnnxModel(path.read_bytes(), path.name)
    except OSError as error:
        raise InvalidSettings(f"the teacher {path} cannot be read: {error.strerror}") from None


def _cut(scores: Floats, events: Floats, rows: int, guards: Guards, rate: float) -> ScoreThreshold:
    """The cut of a built-in teacher, which leaves the guards their part of the budget."""
    # A burst would take the whole budget, and leave the rules blind to all else.
    counted = ~np.isin(events, guards.bursts)
    scores, is_guarded = scores[counted], np.isin(events[counted], guards.steady)
    rate = rate_beside_guards(scores, is_guarded, len(guards.steady) / guards.profiled, rate, rows)
    return ScoreThreshold.near_rate(scores, rate, rows)
