"""`rulecast rules diff`."""

from functools import partial

from rulecast.cli.common.connection import Connection
from rulecast.cli.common.terminal import print_message, progress
from rulecast.cli.rules.versions import VersionLookup
from rulecast_stream.columns.columns import Mask
from rulecast_stream.columns.scanner import Scanner, ScanResult
from rulecast_stream.columns.values import Event, parse_event
from rulecast_stream.core.text import one_line
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.source import open_data
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.messages import Position
from rulecast_stream.kafka.recent import recent_events
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.explain import Origin
from rulecast_trainer.release.diff import ChangedVerdicts, VerdictDiff, rule_changes


def print_diff(
    connection: Connection,
    name: str,
    old_name: str | None,
    new_name: str | None,
    *,
    data: str | None,
    limit: int,
    examples: int,
) -> None:
    versions = VersionLookup(connection, name)
    old, new = versions.pair(old_name, new_name)
    changes = list(rule_changes(old, new))
    added = sum(line.startswith("+") for line in changes)
    head = f"Model {name}, {old.version} -> {new.version}"
    for line in [f"{head}: {added} added, {len(changes) - added} removed", *changes]:
        print(one_line(line))

    old, new = map(versions.model.with_operator_rules, (old, new))
    comparison = VerdictDiff(old, new, connection.settings.secrets, examples)
    with progress("Comparing verdicts"):
        if data is None:
            _compare_recent(connection, comparison, [old, new], limit)
        else:
            _compare_stored(connection, comparison, data)
    print(f"\nOf {comparison.events:,} events, both flag {comparison.both:,}.")
    _print_side("No longer flagged", comparison.only_old)
    _print_side("Newly flagged", comparison.only_new)


def _compare_recent(
    connection: Connection, comparison: VerdictDiff, documents: list[Document], limit: int
) -> None:
    settings = connection.settings
    topics = {topic for each in documents for topic in each.topics or settings.event_topics}
    scanner = Scanner([*comparison.fields, *filter(None, [settings.time_field])])

    def in_topics(batch: MessageBatch, scan: ScanResult, listed: tuple[str, ...] | None) -> Mask:
        return scan.readable & batch.in_topics(frozenset(listed or topics))

    def event_at(batch: MessageBatch, row: int) -> tuple[Event, Origin]:
        position = Position.of(batch.messages[row])
        return parse_event(batch.values[row]), Origin.of_message(*position, position.kafka_time_ms)

    for batch in recent_events(connection.clients, connection.cluster, topics, limit):
        scan = scanner.scan(batch.values)
        times_ms = batch.times_ms(scan.columns, settings.time_field)
        comparison.add(
            scan.columns, times_ms, partial(in_topics, batch, scan), partial(event_at, batch)
        )


def _compare_stored(connection: Connection, comparison: VerdictDiff, data: str) -> None:
    def event_at(batch: EventBatch, row: int) -> tuple[Event, Origin]:
        return batch.events([row])[0], batch.origins([row])[0]

    settings = connection.settings
    source = open_data(data, time_field=settings.time_field, on_skip=print_message, s3=settings.s3)
    for batch in source.batches(comparison.fields):
        comparison.add(batch.columns, batch.times_ms, batch.in_topics, partial(event_at, batch))


def _print_side(title: str, side: ChangedVerdicts) -> None:
    print(f"{title}: {side.count:,}")
    for origin, reason in side.examples:
        place = "{topic}[{partition}]@{offset}" if "topic" in origin.source else "{file} row {row}"
        print(one_line(f"  {place.format_map(origin.source)}  {reason}"))
