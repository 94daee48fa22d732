"""Replaying recent events through a document that is about to be published."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from rulecast.cli.common.connection import Connection
from rulecast.cli.rules.diff import compared_topics, scan_batches
from rulecast_stream.columns.field_discovery import find_fields
from rulecast_stream.core.errors import BrokerError
from rulecast_stream.core.text import format_names, pluralize
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.control.models import OPERATOR, ModelRecords
from rulecast_stream.kafka.recent import recent_events
from rulecast_stream.rules.document import Document, Rule
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.findings import EventFindings, RuleProblem
from rulecast_trainer.release.deadline import DeadlinePassed, call_within
from rulecast_trainer.release.diff import VerdictDiff
from rulecast_trainer.release.secret_search import is_learned

_NEWEST_EVENTS, _MAX_EVENTS = 2000, 100_000
_MAX_BYTES = 64 << 20
_READ_SECONDS = 2  # From the first event.
_ANSWER_SECONDS = 10
_EXAMPLES = 3
_MAX_KNOWN_FIELDS = 5000


class Preview(NamedTuple):
    comparison: VerdictDiff | None  # None: there were no events.
    findings: list[RuleProblem]


def documents_in_force(
    model: ModelRecords, document: Document, kind: str
) -> tuple[Document, Document]:
    """What scorers run now, and would run. For a shadow, that is once it is promoted."""
    nothing = Document(model=document.model)
    if kind != OPERATOR:
        old = model.with_operator_rules(model.rules) if model.rules else nothing
        return old, model.with_operator_rules(document)
    base = model.rules or model.shadow or nothing
    return model.with_operator_rules(base), replace(model, operator=document).with_operator_rules(
        base
    )


def preview(connection: Connection, model: ModelRecords, document: Document, kind: str) -> Preview:
    settings, (old, new) = connection.settings, documents_in_force(model, document, kind)
    topics = compared_topics([old, new] if old.rules else [new], settings)
    batches = _read_in_time(connection, topics)
    no_events = RuleProblem(f"no events in {format_names(sorted(topics))} to try the rules on")
    stats = FieldStats(document, is_thorough=True)
    findings = EventFindings(document, stats, settings.secrets)
    if not batches:
        return Preview(None, [no_events, *findings.on_values()])

    comparison = VerdictDiff(old, new, settings.secrets, _EXAMPLES)
    known: dict[str, None] = {}
    has_matched = np.zeros(len(new.rules), np.bool_)
    for messages, batch in scan_batches(batches, comparison, settings):
        verdicts = comparison.add(batch)
        stats.add(batch, verdicts.in_scope)
        has_matched |= (verdicts.matches & verdicts.in_scope).any(axis=1)
        if stats.absent and len(known) < _MAX_KNOWN_FIELDS:
            readable = messages.take(np.flatnonzero(batch.in_topics(None)).tolist())
            known |= dict.fromkeys(map(settings.secrets.root_of, find_fields(readable.values)))
    if not comparison.events:
        return Preview(None, [no_events._replace(message=f"{no_events.message}: none is readable")])

    found = [
        *findings.on_fields(stats.absent, list(known)[:_MAX_KNOWN_FIELDS]),
        *findings.on_values(),
    ]
    # By their conditions, since the merge may have renamed them.
    not_idle = set(map(rule_identity, [*old.rules, *compress(new.rules, has_matched)]))
    idle = [rule.id for rule in document.rules if rule_identity(rule) not in not_idle]
    if not stats.in_scope:
        found.append(
            RuleProblem("no recent event is in the rules' scope (their 'where' and 'topics')")
        )
    elif idle and not is_learned(document):
        names = settings.secrets.redact(format_names(idle))
        found.append(
            RuleProblem(f"none of {pluralize(comparison.events, 'recent event')} matches {names}")
        )
    return Preview(comparison, found)


def rule_identity(rule: Rule) -> bytes:
    """Equal for rules that differ only in their id."""
    return rule.model_dump_json(exclude={"id", "own", "include_own"}).encode()


def _read_in_time(connection: Connection, topics: frozenset[str]) -> list[MessageBatch]:
    """As many of the latest events as come quickly."""
    batches: list[MessageBatch] = []

    def read() -> None:
        size, stop_at = 0, None
        for batch in _newest_first(connection, topics):
            batches.append(batch)
            size += int(batch.sizes.sum())
            stop_at = stop_at or time.monotonic() + _READ_SECONDS
            if size > _MAX_BYTES or time.monotonic() > stop_at:
                return

    with suppress(DeadlinePassed):
        call_within(_ANSWER_SECONDS, read)
        return batches
    if not batches:
        raise BrokerError(f"no recent event came in {_ANSWER_SECONDS} s")
    return list(batches)


def _newest_first(connection: Connection, topics: frozenset[str]) -> Iterator[MessageBatch]:
    """Kafka reads forwards, so one read that is cut short would miss the incident in progress."""
    read = partial(recent_events, connection.clients, connection.cluster, topics)
    seen: set[tuple[str, int, int]] = set()
    for batch in read(_NEWEST_EVENTS):
        seen.update(_positions(batch))
        yield batch
    for batch in read(_MAX_EVENTS) if seen else ():
        if rows := [row for row, each in enumerate(_positions(batch)) if each not in seen]:
            yield batch.take(rows)


def _positions(batch: MessageBatch) -> Iterator[tuple[str, int, int]]:
    return zip(batch.topics, batch.partitions, batch.offsets, strict=True)
