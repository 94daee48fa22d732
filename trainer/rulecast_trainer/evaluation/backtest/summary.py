"""A backtest as text and as JSON, and the phrases that the HTML page shares with the text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import orjson

from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import DAY_MS, to_iso
from rulecast_stream.rules.explain import Anomaly
from rulecast_trainer.evaluation.backtest.formatting import (
    format_percent,
    format_rounded,
    format_time,
    truncate,
)
from rulecast_trainer.evaluation.backtest.hits import RuleHits
from rulecast_trainer.evaluation.backtest.labels import Accuracy
from rulecast_trainer.evaluation.backtest.run import Backtest

FORMAT = 1
NO_TIMES = "No times were found; name their field with --time-field."

_MAX_DAYS = 14
_MAX_RULES = 15
_MAX_EXAMPLES = 5


def to_text(backtest: Backtest) -> str:
    parts = (_overview, _days, _rules, _examples)
    sections = ("\n".join(map(one_line, part(backtest))) for part in parts)
    return "\n\n".join(filter(None, sections))


def to_json(backtest: Backtest) -> bytes:
    timeline, accuracy = backtest.timeline, backtest.accuracy
    names = "model", "version", "data", "events", "in_scope", "alerts", "alert_rate", "time_field"
    result = {"format": FORMAT} | {name: getattr(backtest, name) for name in names}
    result |= {
        "first": to_iso(timeline.first_ms) if timeline else None,
        "last": to_iso(timeline.last_ms) if timeline else None,
        "alerts_per_day": timeline.alerts_per_day,
        "days": [
            {"day": format_time(day_ms, DAY_MS), "events": events, "alerts": alerts}
            for day_ms, events, alerts in timeline.days()
        ],
        "labels": accuracy
        and asdict(accuracy)
        | {"precision": accuracy.precision, "recall": accuracy.recall, "f1": accuracy.f1},
        "rules": backtest.rules,
        "examples": backtest.examples,
        "cautions": backtest.warnings,
    }
    return orjson.dumps(result, option=orjson.OPT_INDENT_2)


def describe_period(backtest: Backtest) -> str:
    timeline = backtest.timeline
    text = f"{format_time(timeline.first_ms)} to {format_time(timeline.last_ms)} UTC"
    if backtest.time_field:
        text += f", by {backtest.time_field!r}"
    if untimed := backtest.events - timeline.events:
        text += f"; {pluralize(untimed, 'event')} had no time"
    return text


def describe_duration(backtest: Backtest) -> str:
    hours = backtest.timeline.covered_ms / DAY_MS * 24
    if hours >= 36:
        return f"over {format_rounded(hours / 24)} days"
    amount, unit = (hours, "hours") if hours >= 1.5 else (hours * 60, "minutes")
    span = f"{format_rounded(amount)} {unit}"
    return f"over {span}" if hours >= 20 else f"at the pace of these {span}"


def describe_unlabelled(accuracy: Accuracy) -> str:
    treatment = "counted as normal" if accuracy.unlabelled_are_normal else "left out"
    return f"{pluralize(accuracy.unlabelled, 'event')} without a label: {treatment}."


def describe_source(anomaly: Anomaly, data: str) -> str:
    source = anomaly["source"]
    if "topic" in source:
        return f"{source['topic']}[{source['partition']}]@{source['offset']}"
    file = source["file"].removeprefix(data).strip("/\\-")
    return f"{file} row {source['row']}".strip()


def rule_columns(backtest: Backtest) -> list[str]:
    has_points = any(rule.points is not None for rule in backtest.rules)
    optional = ["precision"] * bool(backtest.accuracy) + ["points"] * has_points
    return ["share", "hits", "alone", *optional]


def rule_cells(rule: RuleHits, columns: Sequence[str]) -> list[str]:
    cells = {
        "share": format_percent(rule.share),
        "hits": f"{rule.hits:,}",
        "alone": "" if rule.alone is None else f"{rule.alone:,}",
        "precision": "" if rule.precision is None else format_percent(rule.precision),
        "points": "" if rule.points is None else f"{rule.points:+}",
    }
    return [cells[column] for column in columns]


def _overview(backtest: Backtest) -> Iterator[str]:
    yield f"Model {backtest.model}, version {backtest.version}, on {backtest.data}"
    scope = "" if backtest.in_scope == backtest.events else f" ({backtest.in_scope:,} in scope)"
    yield f"  events          {backtest.events:,}{scope}"
    yield f"  alerts          {backtest.alerts:,} ({format_percent(backtest.alert_rate)})"
    if (per_day := backtest.timeline.alerts_per_day) is not None:
        yield f"  alerts per day  {format_rounded(per_day)}, {describe_duration(backtest)}"
    yield f"  period          {describe_period(backtest) if backtest.timeline else NO_TIMES}"
    if accuracy := backtest.accuracy:
        caught = accuracy.caught
        alerts, anomalies = caught + accuracy.false_alerts, caught + accuracy.missed
        precision, recall = format_percent(accuracy.precision), format_percent(accuracy.recall)
        yield f"  precision       {precision} ({caught:,} of {alerts:,} alerts)"
        yield f"  recall          {recall} ({caught:,} of {anomalies:,} anomalies)"
        yield f"  F1              {format_rounded(accuracy.f1)}"
        if accuracy.unlabelled:
            yield f"  {describe_unlabelled(accuracy)}"


def _days(backtest: Backtest) -> Iterator[str]:
    if len(days := backtest.timeline.days()) > 1:
        busiest = sorted(sorted(days, key=lambda day: -day[2])[:_MAX_DAYS])
        partial_title = f"The {_MAX_DAYS} days with most alerts, of {len(days):,}"
        yield "By day" if days == busiest else partial_title
        rows = [
            [f"{alerts:,}", f"{events:,}", format_time(day_ms, DAY_MS)]
            for day_ms, events, alerts in busiest
        ]
        yield from _table([["alerts", "events", "day"], *rows])


def _rules(backtest: Backtest) -> Iterator[str]:
    deciding = [rule for rule in backtest.rules if rule.hits and rule.part != "unless"]
    exceptions = [rule for rule in backtest.rules if rule.hits and rule.part == "unless"]
    if not deciding and not exceptions:
        return
    yield "Hits per rule (share: of events; alone: the alerts that would be lost without it)"
    columns = rule_columns(backtest)
    rows = []
    for rule in deciding[:_MAX_RULES] + exceptions[:_MAX_RULES]:
        conditions = "unless " * (rule.part == "unless") + truncate(rule.words, 200)
        rows.append([*rule_cells(rule, columns), f"{truncate(rule.id, 40)}  {conditions}"])
    yield from _table([[*columns, "rule"], *rows])
    if more := len(deciding) + len(exceptions) - len(rows):
        yield f"  and {pluralize(more, 'more rule')}"
    if without_hits := len(backtest.rules) - len(deciding) - len(exceptions):
        yield f"  {pluralize(without_hits, 'rule')} had no hit"


def _examples(backtest: Backtest) -> Iterator[str]:
    if backtest.examples:
        yield "Examples"
    for anomaly in backtest.examples[:_MAX_EXAMPLES]:
        yield f"  {describe_source(anomaly, backtest.data)}: {anomaly['reason']}"


def _table(rows: list[list[str]]) -> Iterator[str]:
    """Right-align every column but the last, which is text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join([*map(str.rjust, row[:-1], widths), row[-1]])
