"""Training one model: sample events, choose features, fit a teacher, and distil it into rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Floats
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.config.training import TEACHERS, TrainingOptions
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.datasets.projection import ALL_TIME, Period
from rulecast_stream.datasets.scans.jobs import JobSource
from rulecast_stream.datasets.scope import Scope
from rulecast_stream.rules.document import DEFAULT_MODEL, Document
from rulecast_trainer.evaluation.fidelity import AgreementCounter
from rulecast_trainer.evaluation.rule_matches import RuleMatcher
from rulecast_trainer.features.encoding import encode
from rulecast_trainer.features.names import unknown_names
from rulecast_trainer.pipeline.budget import ScoreThreshold, rate_beside_guards, target_rate
from rulecast_trainer.pipeline.document import write_document
from rulecast_trainer.pipeline.fields import select_and_profile, usual_values
from rulecast_trainer.pipeline.guards.fitting import Guards, fit_guards
from rulecast_trainer.pipeline.guards.retraining import keep_limits
from rulecast_trainer.pipeline.learning import events_per_row, fit_teacher, learn_rules
from rulecast_trainer.pipeline.report import build_about, build_report
from rulecast_trainer.pipeline.search import plan_search, run_search
from rulecast_trainer.pipeline.summary import summarize
from rulecast_trainer.pipeline.window import HELD_OUT_SHARE, read_window
from rulecast_trainer.students.training_set import TrainingSet
from rulecast_trainer.teachers.detector import FittedDetector
from rulecast_trainer.teachers.frame_detector import carried_features
from rulecast_trainer.teachers.given import check_scores, no_rules_error
from rulecast_trainer.teachers.onnx_model import OnnxModel
from rulecast_trainer.teachers.surrogate import surrogate_scorer
from rulecast_trainer.teachers.teacher import Teacher


@dataclass(frozen=True)
class TrainedModel:
    document: Document
    report: dict[str, Any]
    teacher: Teacher
    # Reasons of real events. They are for the summary alone, which is neither stored nor logged.
    examples: Sequence[str] = field(default=(), repr=False)
    secrets: Secrets = DEFAULT_SECRETS

    @cached_property
    def teacher_file(self) -> tuple[str, bytes] | None:
        """The file's name and content for the version store; None for a caller's own detector."""
        return self.teacher.to_file()

    def summary(self) -> str:
        return summarize(self.report, self.document, self.examples, self.secrets)


def train_model(
    source: JobSource,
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
) -> TrainedModel:
    """Learn rules from the source. `teacher` is a fitted detector.

    Raises `TooLittleData`, `InvalidData` when no field can be learned, and `InvalidSettings`.
    A field that the options name and no event has gets a note in the report, since it may appear
    later. With `refuse_typos` it is an error if another field has nearly that name.
    """
    given = _given_teacher(options, teacher)
    on_stage("Reading events")
    scope = Scope(options.where, topics, period, options.incidents)
    window = read_window(source, scope, options, secrets, keep_data_keys=given is not None)
    rate = target_rate(options, window.total_rows, window.span_ms)
    search = plan_search(scope, window, rate, options.seed, is_stream=source.is_stream)
    held_out = window.held_out(options.seed)

    # The unpacked sample and its encoded rows are large. They are deleted before each scan, when
    # other models run too, and before the student is fitted; the window can unpack them again.
    on_stage("Choosing fields")
    columns = window.unpack()
    notes = unknown_names(options, columns.fields, window.left_out, refuse_typos=refuse_typos)
    selection, profiles = select_and_profile(
        window, columns, options, given, secrets, rate, previous
    )
    fit = partial(fit_guards, rate=rate, for_given_teacher=given is not None)
    # A burst may fill the held-out period, where the teacher cannot learn of it.
    guards = fit(profiles, window.sampled_rows, burst_span=HELD_OUT_SHARE * window.sampled_rows)
    notes += selection.notes
    features = selection.features + carried_features(given)

    on_stage("Asking the teacher")
    rows = encode(features, columns)
    del columns
    detector = given or fit_teacher(features, rows[~held_out], options, rate)
    all_scores = detector.score(rows)
    if not np.isfinite(all_scores).all():
        raise InvalidSettings(f"the teacher {detector.name} gives some events no finite score")
    rows, scores = rows[~held_out], all_scores[~held_out]
    if given:
        check_scores(given.name, all_scores)
        # A teacher fitted elsewhere may have seen the held-out rows too, so all rows set its cut.
        cut = ScoreThreshold.at_rate(all_scores, rate)
    else:
        cut = _cut(scores, np.flatnonzero(~held_out).astype(np.float64), len(scores), guards, rate)
    numbers, rows_scored = np.flatnonzero(~held_out).astype(np.float64), len(rows)
    if search:
        on_stage("Searching the whole window for anomalies")
        job = search.make_job(features, detector, profiles, rows, scores)
        del rows
        found = run_search(source, job, detector)
        burst_ms = HELD_OUT_SHARE * (window.span_ms or 0) if window.held_out_period else 0
        guards = fit(found.profiles, found.rows_profiled, burst_span=burst_ms)
        if given:
            cut = ScoreThreshold.at_rate(found.scores, rate, found.rows_scored)
        else:
            cut = _cut(found.scores, found.events, found.rows_scored, guards, rate)
        columns = window.unpack()
        rows, scores = found.combine_with_sample(encode(features, columns)[~held_out], scores)
        numbers, rows_scored = found.events, found.rows_scored
        del columns, found

    rows[:, len(selection.features) :] = 0  # No rule may read what was only carried.
    on_stage("Learning rules")
    scorer = surrogate_scorer(detector, rows, scores, options.seed)
    is_guarded = np.isin(numbers, np.append(guards.steady, guards.bursts))
    events = events_per_row(len(rows), is_guarded, rows_scored)
    examples = TrainingSet(rows, scorer, scores, cut.score, events)
    student = learn_rules(
        examples, features, options, previous, options.max_rules, is_given=given is not None
    )
    if given and not student.boxes:
        raise no_rules_error(given.name, scores, cut.score)
    del examples, scorer, rows
    document = write_document(
        student,
        features,
        keep_limits(guards.document, previous),
        model=model,
        topics=topics,
        where=options.where,
    )
    columns = window.unpack()
    usual = usual_values(selection, document, columns, secrets)
    document = document.model_copy(
        update={"about": {"roles": selection.roles.to_dict(), "usual": usual}}
    )

    on_stage("Measuring them")
    fitted = Teacher(tuple(features), detector, cut.score)
    matches = RuleMatcher(document).matches(columns)
    if search:
        del columns
        agreement = search.agreement(source, fitted, document)
        matches = max(matches, agreement.matches, key=lambda each: each.rows)
    else:
        # Every sampled row met `where`, whose fields may not have been kept.
        counter = AgreementCounter(document.model_copy(update={"where": ()}))
        latest = columns.take(np.flatnonzero(held_out))
        agreement = counter.agreement(latest, all_scores[held_out], cut.score)
    report = build_report(
        document, window, selection, detector, agreement, rate, cut, guards.alert_rate, notes
    )
    about = build_about(report, matches.shares(document)) | document.about
    document = document.model_copy(update={"about": about})
    return TrainedModel(document, report, fitted, matches.reasons(document, secrets), secrets)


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
