"""The public function `rulecast.detect`."""

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rulecast.backtest_report import to_labels, with_keywords
from rulecast.cli.rules.entities import profile_findings
from rulecast.detection_report import DetectionReport, has_subjects
from rulecast.ruleset import RuleSet, load
from rulecast.training import reading_problems
from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.loading import load_settings
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData, InvalidDocument, InvalidSettings
from rulecast_stream.core.text import one_line
from rulecast_stream.datasets.source import Source, open_data
from rulecast_stream.detectors.learned import Learned
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.operator_rules import as_operator_rules
from rulecast_trainer.detection.named_fields import with_entities
from rulecast_trainer.detection.run import run_detection
from rulecast_trainer.evaluation.backtest.labels import Labels

__all__ = ["DetectionReport", "detect", "detect_in", "open_events"]

_Path = str | os.PathLike[str]
_Rules = RuleSet | _Path


def detect(
    data: Any,
    *,
    entity: str | Sequence[str] = (),
    rules: _Rules | Sequence[_Rules] = (),
    label: str | None = None,
    anomalous: Any = (),
    normal: Any = (),
    time_field: str | None = None,
    learned: _Path | None = None,
    config: _Path | None = None,
    on_progress: Callable[[str], None] = lambda _: None,
) -> DetectionReport:
    """Find the incidents in a file, a folder, an Arrow table, a frame or a list of dicts.

    It walks forward through the events as the live system would, and retrains as it goes.
    `entity` names more fields whose values are judged like clients. `rules` are your own.
    `label` is a field of true labels, for precision and recall; no detector sees it.
    `learned` is a file from `save_learned`, which then takes the place of all training.
    Settings are read only from `config`.

    Raises `InvalidData`, `InvalidDocument` or `InvalidSettings`.
    """
    settings = Settings() if config is None else load_settings(Path(config).expanduser())
    source = open_events(data, settings, time_field)
    try:
        return detect_in(
            source,
            settings,
            entities=[entity] if isinstance(entity, str) else entity,
            rules=rules if isinstance(rules, list | tuple) else [rules],
            labels=to_labels(label, anomalous, normal),
            learned=learned,
            on_progress=on_progress,
            advise=with_keywords,
        )
    except InvalidData as error:
        raise InvalidData(with_keywords(str(error))) from None
    finally:
        for problem in reading_problems(source):
            warnings.warn(one_line(problem), stacklevel=2)


def open_events(data: Any, settings: Settings, time_field: str | None) -> Source:
    time_field = time_field or settings.time_field or settings.fields.time
    return open_data(data, time_field=time_field, s3=settings.s3)


def detect_in(
    source: Source,
    settings: Settings,
    *,
    entities: Sequence[str],
    rules: Sequence[object],
    labels: Labels | None,
    learned: _Path | None,
    on_progress: Callable[[str], None],
    advise: Callable[[str], str] = str,
) -> DetectionReport:
    """What the command and the function share. `advise` rewords advice that names an option."""
    settings = with_entities(settings, entities)
    run = run_detection(
        source,
        settings,
        rules=[_own_document(each, settings) for each in rules],
        fixed=None if learned is None else _load_learned(learned),
        labels=labels,
        on_progress=on_progress,
    )
    if not (run.incidents or has_subjects(run) or run.learned.surges):
        raise InvalidData(
            f"nothing in {source.name} could be judged: no field looks like a client's address, "
            "an account, a URL or a status, and it is too short to learn its volume; "
            "name who acts with --entity FIELD, or give roles under [fields] in the settings"
        )
    return DetectionReport(run, settings.secrets, advise)


def _own_document(rules: object, settings: Settings) -> Document:
    """Refuses rules that would silently match nothing, or raise an incident at every anomaly."""
    name = os.fspath(rules) if isinstance(rules, str | os.PathLike) else "rules"
    if isinstance(rules, str | os.PathLike):
        rules = load(rules)
    if not isinstance(rules, RuleSet):
        raise InvalidSettings(
            f"rules should be a RuleSet or a rule file's path, got {type(rules).__name__}"
        )
    document = rules.document
    try:
        if "usual" in document.about:
            raise InvalidDocument(
                "training wrote these, and detect learns such rules by itself; "
                "give only your own, of which each hit is an incident"
            )
        if is_entity_model(document.model):
            for finding in profile_findings(document, settings):
                raise InvalidDocument(finding.message)
        as_operator_rules(document)
    except InvalidDocument as error:
        raise InvalidDocument(f"{name}: {error}") from None
    return document


def _load_learned(path: _Path) -> Learned:
    try:
        return Learned.from_json(Path(path).expanduser().read_bytes())
    except InvalidDocument as error:
        raise InvalidDocument(f"{path}: {error}") from None
