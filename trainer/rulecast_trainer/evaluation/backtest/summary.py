"""A backtest for the terminal, and for other programs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import orjson

from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import DAY_MS, to_iso
from rulecast_stream.rules.explain import Anomaly
from rulecast_trainer.evaluation.backtest.formatting import cut, figure, moment, percent
from rulecast_trainer.evaluation.backtest.hits import RuleHits
from rulecast_trainer.evaluation.backtest.labels import Accuracy
from rulecast_trainer.evaluation.backtest.run import Backtest

FORMAT = 1
NO_TIMES = "No times were found; name their field with --time-field."

_DAYS = 14
_RULES = 15
_EXAMPLES = 5


def to_text(backtest: Backtest) -> str:
    parts = (_overview, _days, _rules, _examples)
    sections = ("\n".join(map(one_line, part(backtest))) for part in parts)
    return "\n\n".join(filter(None, sections))


def to_json(backtest: Backtest) -> bytes:
    timeline, accuracy = backtest.timeline, backtest.accuracy
    names = "model", "version", "data", "events", "in_scope", "alerts", "alert_rate", "time_field"
    figures = {"format": FORMAT} | {name: getattr(backtest, name) for name in names}
    figures |= {
        "first": to_iso(timeline.first_ms) if timeline else None,
        "last": to_iso(timeline.last_ms) if timeline else None,
        "alerts_per_day": timeline.alerts_per_day,
        "days": [
            {"day": moment(day_ms, DAY_MS), "events": events, "alerts": alerts}
            for day_ms, events, alerts in timeline.days()
        ],
        "labels": accuracy
        and asdict(accuracy)
        | {"precision": accuracy.precision, "recall": accuracy.recall, "f1": accuracy.f1},
        "rules": backtest.rules,
        "examples": backtest.examples,
        "cautions": backtest.cautions,
    }
    return orjson.dumps(figures, option=orjson.OPT_INDENT_2)


def period_words(backtest: Backtest) -> str:
    timeline = backtest.timeline
    words = f"{moment(timeline.first_ms)} to {moment(timeline.last_ms)} UTC"
    if backtest.time_field:
        words += f", by {backtest.time_field!r}"
    if untimed := backtest.events - timeline.events:
        words += f"; {pluralize(untimed, 'event')} had no time"
    return words


def pace_words(backtest: Backtest) -> str:
    hours = backtest.timeline.covered_ms / DAY_MS * 24
    if hours >= 36:
        return f"over {figure(hours / 24)} days"
    span = f"{figure(hours)} hours" if hours >= 1.5 else f"{figure(hours * 60)} minutes"
    return f"over {span}" if hours >= 20 else f"at the pace of these {span}"


def unlabelled_words(accuracy: Accuracy) -> str:
    fate = "counted as normal" if accuracy.unlabelled_are_normal else "left out"
    return f"{pluralize(accuracy.unlabelled, 'event')} without a label: {fate}."


def place_words(anomaly: Anomaly, data: str) -> str:
    source = anomaly["source"]
    if "topic" in source:
        return f"{source['topic']}[{source['partition']}]@{source['offset']}"
    file = source["file"].removeprefix(data).strip("/\\-")
    return f"{file} row {source['row']}".strip()


def rule_columns(backtest: Backtest) -> list[str]:
    has_points = any(rule.points is not None for rule in backtest.rules)
    return ["hits", "alone", *["precision"] * bool(backtest.accuracy), *["points"] * has_points]


def rule_figures(rule: RuleHits, columns: Sequence[str]) -> list[str]:
    figures = {
        "hits": f"{rule.hits:,}",
        "alone": "" if rule.alone is None else f"{rule.alone:,}",
        "precision": "" if rule.precision is None else percent(rule.precision),
        "points": "" if rule.points is None else f"{rule.points:+}",
    }
    return [figures[column] for column in columns]


def _overview(backtest: Backtest) -> Iterator[str]:
    yield f"Model {backtest.model}, version {backtest.version}, on {backtest.data}"
    scope = "" if backtest.in_scope == backtest.events else f" ({backtest.in_scope:,} in scope)"
    yield f"  events          {backtest.events:,}{scope}"
    yield f"  alerts          {backtest.alerts:,} ({percent(backtest.alert_rate)})"
    if (per_day := backtest.timeline.alerts_per_day) is not None:
        yield f"  alerts per day  {figure(per_day)}, {pace_words(backtest)}"
    yield f"  period          {period_words(backtest) if backtest.timeline else NO_TIMES}"
    if accuracy := backtest.accuracy:
        caught = accuracy.caught
        alerts, true = caught + accuracy.false_alerts, caught + accuracy.missed
        yield f"  precision       {percent(accuracy.precision)} ({caught:,} of {alerts:,} alerts)"
        yield f"  recall          {percent(accuracy.recall)} ({caught:,} of {true:,} anomalies)"
        yield f"  F1              {figure(accuracy.f1)}"
        if accuracy.unlabelled:
            yield f"  {unlabelled_words(accuracy)}"


def _days(backtest: Backtest) -> Iterator[str]:
    if len(days := backtest.timeline.days()) > 1:
        busiest = sorted(sorted(days, key=lambda day: -day[2])[:_DAYS])
        yield (
            "By day" if days == busiest else f"The {_DAYS} days with most alerts, of {len(days):,}"
        )
        rows = [
            [f"{alerts:,}", f"{events:,}", moment(day_ms, DAY_MS)]
            for day_ms, events, alerts in busiest
        ]
        yield from _table([["alerts", "events", "day"], *rows])


def _rules(backtest: Backtest) -> Iterator[str]:
    busy = [rule for rule in backtest.rules if rule.hits and rule.part != "unless"]
    excepting = [rule for rule in backtest.rules if rule.hits and rule.part == "unless"]
    if not busy and not excepting:
        return
    yield "Hits per rule (alone: the alerts that would be lost without it)"
    columns = rule_columns(backtest)
    rows = [
        [
            *rule_figures(rule, columns),
            f"{cut(rule.id, 40)}  {'unless ' * (rule.part == 'unless')}{cut(rule.words, 120)}",
        ]
        for rule in busy[:_RULES] + excepting[:_RULES]
    ]
    yield from _table([[*columns, "rule"], *rows])
    if more := len(busy) + len(excepting) - len(rows):
        yield f"  and {pluralize(more, 'more rule')}"
    if idle := len(backtest.rules) - len(busy) - len(excepting):
        yield f"  {pluralize(idle, 'rule')} had no hit"


def _examples(backtest: Backtest) -> Iterator[str]:
    if backtest.examples:
        yield "Examples"
    for anomaly in backtest.examples[:_EXAMPLES]:
        yield f"  {place_words(anomaly, backtest.data)}: {anomaly['reason']}"


def _table(rows: list[list[str]]) -> Iterator[str]:
    """Figures stand to the right, and the last column is text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join([*map(str.rjust, row[:-1], widths), row[-1]])
