"""`rulecast rules publish`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from threading import Timer

from rulecast.cli.common.connection import (
    SWITCH_WAIT_SECONDS,
    VERSION_WAIT_SECONDS,
    Connection,
    exit_past_hung_calls,
)
from rulecast.cli.common.terminal import print_message, print_warning
from rulecast.cli.rules.diff import print_changes
from rulecast.cli.rules.entities import profile_findings
from rulecast.cli.rules.preview import Preview, documents_in_force, preview, rule_identity
from rulecast.ruleset import load
from rulecast_stream.config.entity_models import is_entity_model, kept_from_events
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import format_names, one_line, pluralize
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.control.models import (
    OPERATOR,
    RULES,
    SHADOW,
    ModelRecords,
    PublishedModels,
    parse_entry,
)
from rulecast_stream.kafka.control.scorers import check_scorers_can_read
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.rules.coverage import Coverage
from rulecast_stream.rules.document import Condition, Document, Rule, content_digest
from rulecast_stream.rules.operator_rules import as_operator_rules
from rulecast_trainer.evaluation.findings import MAX_FINDINGS_SHOWN, RuleProblem, document_findings
from rulecast_trainer.evaluation.near_names import FieldIndex
from rulecast_trainer.release.deadline import DeadlinePassed, call_within

# The first is long enough to compile the kernels, which happens once on a machine.
_PREVIEW_SECONDS, _FORCED_PREVIEW_SECONDS = 90, 5
_SLOW_NOTICE = (
    "Still trying it on recent events; a first run on a machine compiles. "
    f"With --force, this takes {_FORCED_PREVIEW_SECONDS} s at most"
)
_NEW_FORMAT_NOTE = (
    "this is in format 2, and what is live is in format 1. Scorers of release 0.2, and other "
    "readers of the control topic that know only format 1, will not read it; upgrade them first"
)
_KIND_NAMES = {RULES: "version", SHADOW: "shadow version", OPERATOR: "operator rules"}


def publish_file(
    file: Path,
    model_name: str | None,
    kind: str,
    config: Path | None,
    *,
    force: bool,
    dry_run: bool,
) -> None:
    document = load(file, model=model_name).document
    parse_entry(ControlEntry(kind, document.model, document.to_json()))
    if document.unless == document.rules != () and kind != OPERATOR:
        raise InvalidDocument(
            f"{file} holds only exceptions; --operator adds them to the live rules"
        )
    if kind == SHADOW and is_entity_model(document.model):
        raise InvalidDocument(
            "the watcher runs no shadow for an entity; try the rules with 'rulecast detect'"
        )
    document = document if kind == OPERATOR else kept_from_events(document)
    connection = Connection(config)
    if not is_entity_model(document.model):
        check_scorers_can_read(document, connection.clients)
    models = PublishedModels()
    models.apply(connection.control_entries())
    if kind == OPERATOR:
        document = _with_own_version(document, models.get(document.model, ModelRecords()).operator)
    with exit_past_hung_calls():
        mistakes = _review(connection, models, document, kind, force=force)
        for mistake in mistakes:
            print_warning(mistake)
        if mistakes and not force:
            raise InvalidDocument(
                f"{file} was not published: correct {'these' if mistakes[1:] else 'this'}, "
                "or pass --force if it is meant so"
            )
        if dry_run:
            print_message("Nothing was published (--dry-run)")
        else:
            _send(connection, document, kind)


def _with_own_version(document: Document, replaced: Document | None) -> Document:
    """A file from `rules show` keeps its version when it is edited, which would hide the change."""
    digest = content_digest(as_operator_rules(document))
    if replaced and replaced.version == document.version and content_digest(replaced) != digest:
        return document.model_copy(update={"version": digest[:12]})
    return document


def _review(
    connection: Connection, models: PublishedModels, document: Document, kind: str, *, force: bool
) -> list[str]:
    """Print what would change, and the remarks. Return the evident mistakes."""
    secrets = connection.settings.secrets
    model = models.get(document.model, ModelRecords())
    replaced: Document | None = getattr(model, kind) or (model.rules if kind == SHADOW else None)
    if is_entity_model(document.model):
        comparison, findings = None, list(profile_findings(document, connection.settings))
    else:
        comparison, findings = _preview_in_time(connection, model, document, kind, force=force)
        findings += _misspelt_names(connection, models, document, kind)
    beside = (model.rules, model.shadow) if kind == OPERATOR else (model.operator,)
    findings += document_findings(document, now_ms(), secrets, list(filter(None, beside)))
    in_force = None if is_entity_model(document.model) else replaced or model.rules
    if in_force and document.format > in_force.format:
        findings.insert(0, RuleProblem(_NEW_FORMAT_NOTE))

    before = model.rules if kind == SHADOW else replaced
    print_changes(before or Document(version="none"), document, comparison, secrets)
    for line in islice(_describe_exceptions(model, document, kind), MAX_FINDINGS_SHOWN):
        print(one_line(secrets.redact(line)))
    print(end="", flush=True)

    # A publish replaces the whole set, so what was in it before must not block an addition.
    parts: list[Rule | Condition] = [*replaced.rules, *replaced.conditions] if replaced else []
    published = set(map(_identity, parts))
    mistakes: dict[str, None] = {}
    notes: dict[str, None] = {}
    for each in findings:
        is_new = not each.parts or not published.issuperset(map(_identity, each.parts))
        (mistakes if each.is_evident and is_new else notes)[each.message] = None
    for note in list(notes)[:MAX_FINDINGS_SHOWN]:
        print_message(f"Note: {note}")
    return list(mistakes)[:MAX_FINDINGS_SHOWN]


def _preview_in_time(
    connection: Connection, model: ModelRecords, document: Document, kind: str, *, force: bool
) -> Preview:
    seconds = _FORCED_PREVIEW_SECONDS if force else _PREVIEW_SECONDS
    notice = Timer(_FORCED_PREVIEW_SECONDS + 1, print_message, [_SLOW_NOTICE])
    notice.start()
    try:
        return call_within(seconds, lambda: preview(connection, model, document, kind))
    except DeadlinePassed:
        cause = f"it took over {seconds} s"
    except Exception as error:  # Whatever it is, it must not keep an exception from going out.
        cause = str(error)
    finally:
        notice.cancel()
    return Preview(None, [RuleProblem(f"the rules were not tried on recent events: {cause}")])


def _misspelt_names(
    connection: Connection, models: PublishedModels, document: Document, kind: str
) -> Iterator[RuleProblem]:
    read = connection.settings.event_topics
    for topic in document.topics or ():
        is_known = topic in read or connection.cluster.has(topic)
        if not is_known and (meant := FieldIndex(read).meant_by(topic)):
            yield RuleProblem(f"there is no topic {topic!r}; did you mean {meant!r}?", True)
    running = [name for name, model in models.items() if model.rules or model.shadow]
    running = [name for name in running if not is_entity_model(name)]
    name = document.model
    if kind == OPERATOR and running and name not in (*running, *connection.settings.models):
        if meant := FieldIndex(running).meant_by(name):
            yield RuleProblem(f"there is no model {name!r}; did you mean {meant!r}?", True)
        elif name == "default":
            yield RuleProblem(
                f"there is no model {name!r}; give --model: {format_names(running)}", True
            )


def _describe_exceptions(model: ModelRecords, document: Document, kind: str) -> Iterator[str]:
    merged = documents_in_force(model, document, kind)[1]
    if document.format == 1:
        if document.unless and (kind == OPERATOR or (model.operator and model.operator.any_of)):
            yield (
                "An exception in format 1 silences every rule, the operator's own too; "
                'with "format": 2 it spares those, and can name rules or fields'
            )
        return
    coverage, count = Coverage(merged), len(document.unless)
    exceptions = merged.unless[len(merged.unless) - count :] if kind == OPERATOR else merged.unless
    total = pluralize(len(merged.rules) - len(merged.unless), "rule")
    for exception in exceptions[:count]:
        covered = [merged.rules[index] for index in coverage.covered_by(exception)]
        own = sum(getattr(rule, "own", False) for rule in covered)
        share = f"{len(covered):,} of {total}"
        yield f"Exception {exception.id} covers {share}, {own or 'none'} of your own"


def _identity(part: Rule | Condition) -> bytes:
    return part.identity() if isinstance(part, Condition) else rule_identity(part)


def _send(connection: Connection, document: Document, kind: str) -> None:
    wait_seconds = SWITCH_WAIT_SECONDS if kind == OPERATOR else VERSION_WAIT_SECONDS
    with connection.registry(wait_seconds) as registry:
        other = registry.other_store(registry.model(document.model))
        document = registry.publish(document, kind)
        published = registry.model(document.model)
        print_message(f"Published {_KIND_NAMES[kind]} {document.version} of model {document.model}")
        is_judged = published.rules or published.shadow or is_entity_model(document.model)
        if kind == OPERATOR and not is_judged:
            print_message("The model has no rules of its own yet; these apply once it has")
        if published.state.paused:
            print_message("The model is paused; 'rulecast rules resume' switches it on")
        if other and not registry.other_store(published):
            print_message(
                f"Its trainer uses another store ({other[:8]}), "
                "and now needs --take-over to replace it"
            )
