"""`rulecast rules diff`."""

from functools import partial

from rulecast.connection import Connection
from rulecast.terminal import progress, say
from rulecast.versions import Versions
from stream.kafka.batch import Batch
from stream.kafka.messages import Position
from stream.kafka.recent import recent_events
from stream.rules.columns import Mask
from stream.rules.document import Document
from stream.rules.explain import Origin
from stream.rules.reasons import one_line
from stream.rules.scanner import Scan, Scanner
from stream.rules.values import Event, parse_event
from trainer import data as stored
from trainer.release.diff import Comparison, Side, rule_changes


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
    versions = Versions(connection, name)
    old, new = versions.pair(old_name, new_name)
    changes = list(rule_changes(old, new))
    added = sum(line.startswith("+") for line in changes)
    head = f"Model {name}, {old.version} -> {new.version}"
    for line in [f"{head}: {added} added, {len(changes) - added} removed", *changes]:
        print(one_line(line))

    old, new = map(versions.model.with_operator_rules, (old, new))
    comparison = Comparison(old, new, connection.settings.secrets, examples)
    with progress("Comparing verdicts"):
        if data is None:
            _compare_recent(connection, comparison, [old, new], limit)
        else:
            _compare_stored(connection, comparison, data)
    print(f"\nOf {comparison.events:,} events, both flag {comparison.both:,}.")
    _print_side("No longer flagged", comparison.only_old)
    _print_side("Newly flagged", comparison.only_new)


def _compare_recent(
    connection: Connection, comparison: Comparison, documents: list[Document], limit: int
) -> None:
    settings = connection.settings
    topics = {topic for each in documents for topic in each.topics or settings.event_topics}
    scanner = Scanner([*comparison.fields, *filter(None, [settings.time_field])])

    def in_topics(batch: Batch, scan: Scan, listed: tuple[str, ...] | None) -> Mask:
        return scan.readable & batch.in_topics(frozenset(listed or topics))

    def event_at(batch: Batch, row: int) -> tuple[Event, Origin]:
        position = Position.of(batch.messages[row])
        return parse_event(batch.values[row]), Origin.of_message(*position, position.kafka_time_ms)

    for batch in recent_events(connection.clients, connection.cluster, topics, limit):
        scan = scanner.scan(batch.values)
        times_ms = batch.times_ms(scan.columns, settings.time_field)
        comparison.add(
            scan.columns, times_ms, partial(in_topics, batch, scan), partial(event_at, batch)
        )


def _compare_stored(connection: Connection, comparison: Comparison, data: str) -> None:
    def event_at(batch: stored.Batch, row: int) -> tuple[Event, Origin]:
        return batch.events([row])[0], batch.origins([row])[0]

    settings = connection.settings
    source = stored.open_data(data, time_field=settings.time_field, on_skip=say, s3=settings.s3)
    for batch in source.batches(comparison.fields):
        comparison.add(batch.columns, batch.times_ms, batch.in_topics, partial(event_at, batch))


def _print_side(title: str, side: Side) -> None:
    print(f"{title}: {side.count:,}")
    for origin, reason in side.examples:
        place = "{topic}[{partition}]@{offset}" if "topic" in origin.source else "{file} row {row}"
        print(one_line(f"  {place.format_map(origin.source)}  {reason}"))
