"""`rulecast rules diff`, and the parts of it that `rules publish` prints too."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import orjson

from rulecast.cli.common.connection import Connection
from rulecast.cli.common.terminal import print_message, progress
from rulecast.cli.rules.versions import VersionLookup, names_a_file
from rulecast.ruleset import load
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.text import MAX_NAMES_SHOWN, one_line, pluralize
from rulecast_stream.datasets.source import open_data
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.kafka.recent import recent_events
from rulecast_stream.kafka.scanned_batch import ScannedBatch
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.formatting import cut
from rulecast_stream.rules.sentences import plain_text
from rulecast_trainer.release.diff import ChangedVerdicts, VerdictDiff
from rulecast_trainer.release.rule_changes import Change, rule_changes

_JSON_FORMAT = 1
_MAX_CHANGES, _LINE_CHARS = 15, 450
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}


def print_diff(
    connection: Connection,
    name: str,
    old_name: str | None,
    new_name: str | None,
    *,
    data: str | None,
    limit: int,
    examples: int,
    as_json: bool,
) -> None:
    settings = connection.settings
    if names_a_file(name) and old_name:
        old, new = before, after = load(name).document, load(old_name).document
    else:
        versions = VersionLookup(connection, name)
        old, new = versions.pair(old_name, new_name)
        before, after = map(versions.model.with_operator_rules, (old, new))
    comparison = VerdictDiff(before, after, settings.secrets, examples)
    has_events = data is not None or not is_entity_model(new.model)  # Kafka holds no profiles.
    with progress("Comparing verdicts"):
        if data is not None:
            _compare_stored(settings, comparison, data)
        elif has_events:
            topics = compared_topics(comparison.documents, settings)
            recent = recent_events(connection.clients, connection.cluster, topics, limit)
            for _, scanned in scan_batches(recent, comparison, settings):
                comparison.add(scanned)
    if as_json:
        print(_to_json(old, new, comparison, settings.secrets).decode())
    else:
        print_changes(old, new, comparison if has_events else None, settings.secrets)


def print_changes(
    old: Document, new: Document, comparison: VerdictDiff | None, secrets: Secrets
) -> None:
    """The verdicts that change, and then the changed rules that account for most of them."""
    print(one_line(f"Model {new.model}, {old.version} -> {new.version}"))
    if comparison:
        _print_verdict_changes(comparison, secrets)
    _print_rule_changes(rule_changes(old, new, secrets), comparison)


def compared_topics(documents: Iterable[Document], settings: Settings) -> frozenset[str]:
    return frozenset(topic for each in documents for topic in each.topics or settings.event_topics)


def scan_batches(
    batches: Iterable[MessageBatch], comparison: VerdictDiff, settings: Settings
) -> Iterator[tuple[MessageBatch, ScannedBatch]]:
    topics, time_field = compared_topics(comparison.documents, settings), settings.time_field
    scanner = Scanner(list(dict.fromkeys([*comparison.fields, *filter(None, [time_field])])))
    for batch in batches:
        yield batch, ScannedBatch(batch, scanner.scan(batch.values), topics, time_field)


def _compare_stored(settings: Settings, comparison: VerdictDiff, data: str) -> None:
    source = open_data(data, time_field=settings.time_field, on_skip=print_message, s3=settings.s3)
    for batch in source.batches(comparison.fields, lazy_fields=comparison.event_fields):
        comparison.add(batch)


def _print_verdict_changes(comparison: VerdictDiff, secrets: Secrets) -> None:
    print(f"Of {pluralize(comparison.events, 'event')}, both flag {comparison.both:,}.")
    for title, excuse, changed in (
        ("No longer flagged", "by exception", comparison.only_old),
        ("Newly flagged", "was excused by", comparison.only_new),
    ):
        print(f"{title}: {changed.count:,}")
        for label, counts in ("by rule", changed.by_rule), (excuse, changed.by_exception):
            if counts:
                print(f"  {label}: {plain_text(_format_counts(counts), secrets, _LINE_CHARS)}")
        for anomaly in changed.examples(comparison.max_examples):
            source = anomaly["source"]
            position = "{topic}[{partition}]@{offset}" if "topic" in source else "{file} row {row}"
            print(one_line(f"  {position.format_map(source)}  {anomaly['reason']}"))


def _print_rule_changes(changes: Sequence[Change], comparison: VerdictDiff | None) -> None:
    kinds: Counter[str] = Counter(change.kind for change in changes)
    print("Rules:", ", ".join(f"{kinds[kind]:,} {kind}" for kind in _SIGNS))
    verdicts: Counter[str] = Counter()
    for side in (comparison.only_old, comparison.only_new) if comparison else ():
        verdicts += side.by_rule + side.by_exception

    def weight(index: int) -> float:
        """What is not one rule bears on all of them."""
        ids = changes[index].rule_ids
        return sum(verdicts[each] for each in ids) if ids else math.inf

    shown = sorted(heapq.nlargest(_MAX_CHANGES, range(len(changes)), key=weight))
    for change in map(changes.__getitem__, shown):
        name = " -> ".join(change.rule_ids) or change.part
        part = "unless " * (change.part == "unless")
        print(one_line(cut(f"{_SIGNS[change.kind]} {part}{name}: {change.words}", _LINE_CHARS)))
    if more := len(changes) - len(shown):
        print(f"and {more:,} more; 'rulecast rules diff --json' gives them all")


def _to_json(old: Document, new: Document, comparison: VerdictDiff, secrets: Secrets) -> bytes:
    def side(changed: ChangedVerdicts) -> dict[str, object]:
        counts = {"by_rule": changed.by_rule, "by_exception": changed.by_exception}
        return {
            "count": changed.count,
            **{
                key: {secrets.redact(rule): count for rule, count in each.most_common()}
                for key, each in counts.items()
            },
            "examples": changed.examples(comparison.max_examples),
        }

    result = {
        "format": _JSON_FORMAT,
        "model": new.model,
        "old": old.version,
        "new": new.version,
        "events": comparison.events,
        "both_flag": comparison.both,
        "no_longer_flagged": side(comparison.only_old),
        "newly_flagged": side(comparison.only_new),
        "changes": rule_changes(old, new, secrets),
    }
    return orjson.dumps(result, option=orjson.OPT_INDENT_2)


def _format_counts(counts: Counter[str]) -> str:
    shown = ", ".join(f"{name} {count:,}" for name, count in counts.most_common(MAX_NAMES_SHOWN))
    others = len(counts) - MAX_NAMES_SHOWN
    return f"{shown} and {others:,} more" if others > 0 else shown
