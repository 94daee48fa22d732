"""Checking the live rules against the events that are arriving."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter

import numpy as np

from rulecast.cli.common.connection import Connection
from rulecast.cli.doctor.baseline import check_baseline
from rulecast.cli.doctor.result import FAIL, OK, WARN, CheckResult
from rulecast.cli.doctor.secrets import check_secrets
from rulecast.cli.rules.entities import profile_findings
from rulecast_stream.columns.field_discovery import find_fields
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import as_number
from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidDocument, InvalidEvent
from rulecast_stream.core.text import suggestion
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.clients import Clients
from rulecast_stream.kafka.control.models import ModelRecords, PublishedModels
from rulecast_stream.kafka.control.scorers import check_scorers_can_read
from rulecast_stream.kafka.recent import recent_events
from rulecast_stream.kafka.scanned_batch import ScannedBatch
from rulecast_stream.kafka.schema_registry import rejection_cause
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.rules.usual import usual_entry
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.findings import (
    MAX_FINDINGS_SHOWN,
    MIN_EXPECTED_EVENTS,
    EventFindings,
    document_findings,
)
from rulecast_trainer.evaluation.near_names import FieldIndex
from rulecast_trainer.release.status import STATUS, TrainingStatus

_RECENT_EVENTS = 2000


def check_rules(connection: Connection) -> Iterator[CheckResult]:
    settings, entries, models = connection.settings, connection.control_entries(), PublishedModels()
    models.apply(entries)
    runs = {
        entry.name: TrainingStatus.from_entry(entry) for entry in entries if entry.kind == STATUS
    }
    clients, cluster = connection.clients, connection.cluster
    recent = {
        topic: MessageBatch.join(recent_events(clients, cluster, [topic], _RECENT_EVENTS))
        for topic in filter(cluster.has, settings.event_topics)
    }
    for topic, batch in recent.items():
        yield _check_readable(topic, batch)
    yield from check_baseline(settings, entries, MessageBatch.join(recent.values()))
    for name in sorted(filter(is_entity_model, models)):
        yield from _check_entity(name, models.pop(name), settings)
    published = {name: model for name, model in models.items() if model.rules or model.problems}
    configured = settings.models if "models" in settings.model_fields_set or not published else ()
    for name in sorted({*published, *configured}):
        model = models.get(name, ModelRecords())
        for result in _check_state(name, model, runs.get(name)):
            yield result._replace(what=settings.secrets.redact(result.what))
        if model.rules:
            document = model.with_operator_rules(model.rules)
            yield from _check_scorers(model, clients)
            batch = MessageBatch.join(
                recent[topic] for topic in filter(document.applies_to, recent)
            )
            if not any(map(document.applies_to, settings.event_topics)):
                what = f"Model {name} is for {', '.join(document.topics or ())}, which is not read"
                yield CheckResult(WARN, what, "add that topic to 'topics'")
            elif batch:
                yield from _check_fields(document, batch, settings.secrets)
            yield from _check_mistakes(document, batch, settings.secrets)
    yield from check_secrets(settings, entries)


def _check_readable(topic: str, batch: MessageBatch) -> CheckResult:
    if not batch:
        return CheckResult(
            WARN, f"Topic {topic} holds no events", "check 'topics' and the producers"
        )
    rejected = Scanner([]).scan(batch.values).rejected
    if not rejected:
        return CheckResult(OK, f"The latest {len(batch):,} events of {topic} are JSON objects")
    causes: dict[str, InvalidEvent] = {}
    counts: Counter[str] = Counter()
    for row, error in rejected.items():
        error = rejection_cause(batch, row, error)
        counts[causes.setdefault(error.cause, error).cause] += 1
    commonest = causes[counts.most_common(1)[0][0]]
    return CheckResult(
        FAIL if len(rejected) > len(batch) / 2 else WARN,
        f"{len(rejected):,} of the latest {len(batch):,} events of {topic} are unreadable: "
        f"{commonest}",
        "read the dead-letter topic, whose headers give each event's origin and cause",
    )


def _check_state(
    name: str, model: ModelRecords, run: TrainingStatus | None
) -> Iterator[CheckResult]:
    for kind, problem in model.problems.items():
        fix = "publish a valid one, or run 'rulecast topics create' to restore the stored one"
        yield CheckResult(
            FAIL, f"The newest {kind} record of model {name} is invalid: {problem}", fix
        )
    if model.state.paused:
        yield CheckResult(WARN, f"Model {name} is paused", "run 'rulecast rules resume' for it")
    if model.rules:
        yield CheckResult(OK, f"Model {name} is at version {model.rules.version}")
    elif not (model.problems or is_entity_model(name)):
        fix = "run 'rulecast run trainer', or 'rulecast rules publish FILE'"
        yield CheckResult(WARN, f"Model {name} has no live rules", fix)
    if run and run.result in ("held", "waiting", "failed"):
        yield CheckResult(WARN, f"Model {name}: {run.detail}", "see the trainer's log")


def _check_entity(name: str, model: ModelRecords, settings: Settings) -> Iterator[CheckResult]:
    for result in _check_state(name, model, None):
        yield result._replace(what=settings.secrets.redact(result.what))
    for finding in profile_findings(model.operator, settings) if model.operator else ():
        what, _, advice = settings.secrets.redact(finding.message).partition("; ")
        yield CheckResult(FAIL, f"Your rules for {name}: {what}", advice)


def _check_scorers(model: ModelRecords, clients: Clients) -> Iterator[CheckResult]:
    """A trainer publishes format 2 without asking which scorers run."""
    newest = max(filter(None, (model.rules, model.operator)), key=attrgetter("format"))
    try:
        check_scorers_can_read(newest, clients)
    except InvalidDocument as error:
        what, _, advice = str(error).partition("; ")
        yield CheckResult(FAIL, f"Model {newest.model}: {what}", advice)


def _check_fields(
    document: Document, batch: MessageBatch, secrets: Secrets
) -> Iterator[CheckResult]:
    scan, name = Scanner(document.fields).scan(batch.values), document.model
    in_scope = Evaluator(document).evaluate(scan.columns).in_scope & scan.readable
    scoping = {condition.field for condition in document.where}
    named = {each.field for each in document.conditions if each.operator != "missing"}
    absent = []
    for field in sorted(named):
        rows = scan.readable if field in scoping else in_scope
        usual_share = as_number(usual_entry(document, field).get("present"))
        expected = rows.sum() * (1 if usual_share is None else usual_share)
        found = int((scan.columns.present(field) & rows).sum())
        is_lost = found < expected / 10 if usual_share else not found
        if is_lost and expected >= (MIN_EXPECTED_EVENTS if usual_share else 1):
            absent.append((field, found, int(rows.sum())))
    for field, found, of in absent:
        readable = np.flatnonzero(scan.readable).tolist()
        fields = map(secrets.root_of, find_fields([batch.values[row] for row in readable]))
        others = set(map(secrets.redact, fields)) - named
        meant = FieldIndex(sorted(others)).meant_by(field)
        hint = f"; did you mean {meant!r}?" if meant else suggestion(field, others)
        yield CheckResult(
            FAIL,
            f"Model {name} reads {secrets.redact(field)!r}, "
            f"which {found:,} of {of:,} recent events have{hint}",
            "if the field was renamed or dropped, retrain or correct the rules",
        )
    if scan.readable.any() and not in_scope.any():
        what = f"No recent event meets the 'where' of model {name}"
        yield CheckResult(WARN, what, "compare it with the events: 'rulecast rules show'")
    elif not absent:
        yield CheckResult(OK, f"Recent events carry the fields that model {name} reads")


def _check_mistakes(
    document: Document, batch: MessageBatch, secrets: Secrets
) -> Iterator[CheckResult]:
    stats = FieldStats(document, is_thorough=True)
    if batch:
        scan = Scanner(document.fields).scan(batch.values)
        in_scope = Evaluator(document).evaluate(scan.columns).in_scope & scan.readable
        stats.add(ScannedBatch(batch, scan, frozenset(batch.topics), None), in_scope)
    on_values = (
        each for each in EventFindings(document, stats, secrets).on_values() if each.is_evident
    )
    findings = chain(on_values, document_findings(document, now_ms(), secrets))
    for finding in islice(findings, MAX_FINDINGS_SHOWN):
        what, _, advice = finding.message.partition("; ")
        yield CheckResult(WARN, f"Model {document.model}: {what}", advice or "correct the rules")
