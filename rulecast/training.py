"""The public training function, `rulecast.train`."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from rulecast.ruleset import AnomalySettings, RuleSet, load
from rulecast_stream.archive.column_names import fields_by_column
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.settings import Settings
from rulecast_stream.config.training import TrainingOptions
from rulecast_stream.core.errors import InvalidDocument, InvalidSettings
from rulecast_stream.core.text import one_line
from rulecast_stream.datasets.engines.engine import open_engine
from rulecast_stream.datasets.readers.frames import to_table
from rulecast_stream.datasets.source import Source, open_data
from rulecast_stream.incidents.exclusions import Exclusions
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.incidents.record_file import parse_incident
from rulecast_stream.rules.document import DEFAULT_MODEL, Document
from rulecast_trainer.pipeline.budget import TooLittleData
from rulecast_trainer.pipeline.training import TrainedModel, train_model
from rulecast_trainer.teachers.detector import FittedDetector, takes_only_numbers
from rulecast_trainer.teachers.frame_detector import ROW_FIELD, FrameDetector
from rulecast_trainer.teachers.frames import column_names, frame_library

__all__ = ["TooLittleData", "TrainedRuleSet", "reading_problems", "train"]


class TrainedRuleSet(RuleSet):
    """A `RuleSet` together with the report of its training."""

    def __init__(self, trained: TrainedModel, secrets: Secrets) -> None:
        super().__init__(trained.document, AnomalySettings(secrets))
        self.report = trained.report
        self._summary = trained.summary()

    def summary(self) -> str:
        """What `rulecast train` prints."""
        return self._summary


def train(
    data: Any,
    *,
    teacher: Any = "forest",
    alert_rate: float | None = None,
    form: Literal["auto", "dnf", "scorecard"] | None = None,
    max_rules: int | None = None,
    format: Literal[1, 2] | None = None,
    previous: RuleSet | str | os.PathLike[str] | None = None,
    exclude: Sequence[str] | None = None,
    seed: int = 0,
    model: str = DEFAULT_MODEL,
    time_field: str | None = None,
    secret_fields: Sequence[str] = (),
    not_secret_fields: Sequence[str] = (),
    engine: Literal["local", "spark"] = "local",
    spark: Mapping[str, str] | None = None,
    **options: Any,
) -> TrainedRuleSet:
    """Learn rules from a file, a folder, an Arrow table or a pandas or Polars frame.

    `teacher` is "forest", "lof", "knn", the path of an ONNX model, or a fitted scikit-learn or
    PyOD detector or pipeline. The last two are given the columns that they name, or else the data's
    columns in order, less `exclude`. A retrain keeps those of the `previous` rules that still hold.
    `alert_rate` is 0.001 unless it or `alerts_per_day` is given. The other `options` are
    `fields`, `include`, `where`, `incidents`, `guards` and `max_rows`. `incidents` holds periods,
    or incidents as `detect` gives them; the events of either are not learned.
    `secret_fields` adds to the fields that are never read, and `not_secret_fields` exempts some.
    The Spark `engine` uses the running SparkContext, or starts one with the `spark` properties.

    Raises `TooLittleData`, `InvalidData` or `InvalidSettings`.
    """
    options |= {"alert_rate": alert_rate, "form": form, "seed": seed}
    options |= {"max_rules": max_rules, "format": format}
    if exclude is not None:
        options["exclude"] = exclude
    is_named = isinstance(teacher, str | os.PathLike)
    if is_named:
        options["teacher"] = os.fspath(teacher)
    records = _take_records(options)
    checked = TrainingOptions.checked(options)
    secrets = Secrets(_as_names(secret_fields), exempt=_as_names(not_secret_fields))
    fitted = None if is_named or teacher is None else _as_teacher(teacher, data, secrets)
    if isinstance(fitted, FrameDetector) and fitted.table is not None:
        data = fitted.table
        checked = checked.model_copy(update={"include": (*checked.include, ROW_FIELD)})
    with open_engine(Settings.checked({"engine": engine, "spark": spark or {}})) as scan_engine:
        source = open_data(data, time_field=time_field, engine=scan_engine)
        try:
            trained = train_model(
                source,
                checked,
                model=model,
                exclusions=Exclusions.of(records, secrets),
                secrets=secrets,
                previous=_as_document(previous),
                teacher=fitted,
                refuse_typos=True,
            )
        finally:
            for problem in reading_problems(source):
                warnings.warn(one_line(problem), stacklevel=2)
    if isinstance(fitted, FrameDetector) and (note := fitted.shortfall(trained.report["fidelity"])):
        trained.report["notes"].append(note)
    for note in trained.report["notes"]:
        warnings.warn(one_line(note), stacklevel=2)
    return TrainedRuleSet(trained, secrets)


def _take_records(options: dict[str, Any]) -> list[IncidentRecord]:
    """Remove the incident records from the option `incidents`, which leaves its periods."""
    given = options.get("incidents", "")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return []
    records, options["incidents"] = [], []
    for each in given:
        if isinstance(each, IncidentRecord):
            records.append(each)
        elif isinstance(each, Mapping):
            try:
                records.append(parse_incident(each))
            except InvalidDocument as error:
                raise InvalidSettings(f"incidents: an item is no incident: {error}") from None
        else:
            options["incidents"].append(each)
    return records


def _as_teacher(fitted: object, data: Any, secrets: Secrets) -> FittedDetector:
    frame = None if isinstance(data, str | os.PathLike) else data
    if takes_only_numbers(fitted):
        detector = FittedDetector(fitted)
        held = fields_by_column([] if frame is None else _column_names(frame))
        # Only a frame has secrets, and the archive's names for fields.
        if not any(f in secrets or held.get(f, [f])[0] != f for f in detector.fields):
            return detector
    return FrameDetector(fitted, frame)


def _column_names(frame: Any) -> list[str]:
    return column_names(frame if frame_library(frame) else to_table(frame))


def _as_document(previous: object) -> Document | None:
    if isinstance(previous, str | os.PathLike):
        previous = load(previous)
    if not isinstance(previous, RuleSet | None):
        raise InvalidSettings(
            f"previous should be a RuleSet or a rule file's path, got {type(previous).__name__}"
        )
    return None if previous is None else previous.document


def _as_names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def reading_problems(source: Source) -> list[str]:
    problems = source.skipped, source.times.problem, *source.skipped.remarks
    return [str(problem) for problem in problems if problem]
