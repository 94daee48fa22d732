"""`rulecast rules diff`."""

from rulecast.cli.common.connection import Connection
from rulecast.cli.common.terminal import print_message, progress
from rulecast.cli.rules.versions import VersionLookup
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.core.text import one_line
from rulecast_stream.datasets.source import open_data
from rulecast_stream.kafka.recent import recent_events
from rulecast_stream.kafka.scanned_batch import ScannedBatch
from rulecast_stream.rules.document import Document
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
    _print_changed("No longer flagged", comparison.only_old)
    _print_changed("Newly flagged", comparison.only_new)


def _compare_recent(
    connection: Connection, comparison: VerdictDiff, documents: list[Document], limit: int
) -> None:
    settings = connection.settings
    topics = frozenset(
        topic for each in documents for topic in each.topics or settings.event_topics
    )
    scanner = Scanner([*comparison.fields, *filter(None, [settings.time_field])])
    for batch in recent_events(connection.clients, connection.cluster, topics, limit):
        comparison.add(ScannedBatch(batch, scanner.scan(batch.values), topics, settings.time_field))


def _compare_stored(connection: Connection, comparison: VerdictDiff, data: str) -> None:
    settings = connection.settings
    source = open_data(data, time_field=settings.time_field, on_skip=print_message, s3=settings.s3)
    for batch in source.batches(comparison.fields):
        comparison.add(batch)


def _print_changed(title: str, changed: ChangedVerdicts) -> None:
    print(f"{title}: {changed.count:,}")
    for anomaly in changed.examples:
        source = anomaly["source"]
        position = "{topic}[{partition}]@{offset}" if "topic" in source else "{file} row {row}"
        print(one_line(f"  {position.format_map(source)}  {anomaly['reason']}"))
