"""A backtest as one HTML page that runs no script and loads nothing."""

from collections.abc import Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

import orjson

from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.rules.explain import Anomaly
from rulecast_trainer.evaluation.backtest import summary
from rulecast_trainer.evaluation.backtest.distributions import SAMPLED_ROWS, FieldDistribution
from rulecast_trainer.evaluation.backtest.formatting import format_percent, format_rounded, truncate
from rulecast_trainer.evaluation.backtest.hits import RuleHits
from rulecast_trainer.evaluation.backtest.markup import Child, tag
from rulecast_trainer.evaluation.backtest.plots import spread_plot, timeline_plot
from rulecast_trainer.evaluation.backtest.run import Backtest

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_RULES_IN_VIEW = 12
_RULES_LISTED = 2000


def to_html(backtest: Backtest) -> str:
    title = one_line(f"Backtest of {backtest.model}")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        Element("meta", name="generator", content=f"Rulecast report, format {summary.FORMAT}"),
        tag("title", title),
        tag("style", files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
    )
    body = tag(
        "body",
        tag("h1", title),
        tag("p.note", one_line(f"Version {backtest.version} on {backtest.data}")),
        *(tag("p.caution", one_line(caution)) for caution in backtest.cautions),
        tag("div.figures", *_figures(backtest)),
        _over_time(backtest),
        _rules(backtest),
        _fields(backtest),
        _examples(backtest),
    )
    html = tostring(tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!doctype html>\n{html}\n"


def _figures(backtest: Backtest) -> Iterator[Element]:
    def card(name: str, value: str, note: str) -> Element:
        return tag("div", tag("span", name), tag("b", value), tag("span.note", note))

    is_all = backtest.in_scope == backtest.events
    yield card(
        "Events", f"{backtest.events:,}", "" if is_all else f"{backtest.in_scope:,} in scope"
    )
    share = f"{format_percent(backtest.alert_rate)} of {'events' if is_all else 'those'}"
    yield card("Alerts", f"{backtest.alerts:,}", share)
    if (per_day := backtest.timeline.alerts_per_day) is not None:
        yield card("Alerts per day", format_rounded(per_day), summary.describe_duration(backtest))
    if accuracy := backtest.accuracy:
        false_alerts = pluralize(accuracy.false_alerts, "false alert")
        yield card("Precision", format_percent(accuracy.precision), false_alerts)
        missed = f"{accuracy.missed:,} missed"
        yield card("Recall", format_percent(accuracy.recall), missed)
        unlabelled = f". {summary.describe_unlabelled(accuracy)}" if accuracy.unlabelled else ""
        yield card("F1", format_rounded(accuracy.f1), f"against {accuracy.field!r}{unlabelled}")


def _section(title: str, note: Child, *children: Child) -> Element:
    return tag("section", tag("h2", title), tag("p.note", note), *children)


def _key(others: str, words: str) -> Element:
    return tag("span", tag("i.alerts"), "alerts", tag("i.others"), others, tag("span.gap", words))


def _over_time(backtest: Backtest) -> Element:
    if not backtest.timeline:
        return _section("Alerts over time", summary.NO_TIMES)
    bars = backtest.timeline.bars()
    words = f"Per {bars.step_name}, {summary.describe_period(backtest)}."
    if bars.events_outside:
        words += (
            f" Not drawn: {pluralize(bars.events_outside, 'event')} far from the others in time."
        )
    plot = tag("div.wide", timeline_plot(bars))
    return _section("Alerts over time", _key("all events", words), plot)


def _rules(backtest: Backtest) -> Element:
    deciding = [rule for rule in backtest.rules if rule.part != "unless"]
    excepting = backtest.rules[len(deciding) :]
    note = "Hits: the alerts that a rule took part in. Alone: those that would be lost without it."
    if idle := sum(not rule.hits for rule in deciding):
        note += f" {pluralize(idle, 'rule')} of {len(deciding):,} had no hit."
    most = max((rule.hits for rule in deciding), default=0)
    columns = summary.rule_columns(backtest)
    parts: list[Child] = [_rule_table(deciding[:_RULES_IN_VIEW], columns, most)]
    if rest := deciding[_RULES_IN_VIEW:_RULES_LISTED]:
        more = tag("summary", pluralize(len(rest), "more rule"))
        parts.append(tag("details", more, _rule_table(rest, columns, most)))
    if excepting:
        parts.append(tag("p.note", "Exceptions (unless), with the events that each matched."))
        parts.append(_rule_table(excepting[:_RULES_LISTED], ["hits"], 0))
    return _section("Rules by hits", note, *parts)


def _rule_table(rules: list[RuleHits], columns: list[str], most_hits: int) -> Element:
    names = (tag("th.figure", column) for column in columns)
    rows = [tag("tr", tag("th.id", "rule"), tag("th", "matches when"), tag("th.bar"), *names)]
    for rule in rules:
        bar = None
        if rule.hits and most_hits:
            bar = tag("div.alerts", style=f"width:{rule.hits / most_hits:.1%}")
        figures = (tag("td.figure", each) for each in summary.rule_cells(rule, columns))
        words = tag("td", tag("code", rule.words))
        rows.append(tag("tr", tag("td.id", one_line(rule.id)), words, tag("td", bar), *figures))
    return tag("div.wide", tag("table", *rows))


def _fields(backtest: Backtest) -> Element | None:
    if not backtest.spreads:
        return None
    words = (
        f"The alerts that each field took part in, from a random {SAMPLED_ROWS:,} at most. "
        "Dashed lines are the rules' limits."
    )
    plots = tag("div.fields", *map(_field, backtest.spreads))
    return _section("Where the alerts lie", _key("other events", words), plots)


def _field(spread: FieldDistribution) -> Element:
    notes = ["log scale"] if spread.axis and spread.axis.linear_within else []
    if spread.axis and (lacking := 1 - spread.alerts.sum()) > 1e-6:
        notes.append(f"{format_percent(lacking)} of alerts have none")
    caption = tag("figcaption", tag("code", spread.title), tag("span.note", ", ".join(notes)))
    return tag("figure", caption, spread_plot(spread))


def _examples(backtest: Backtest) -> Element | None:
    if not backtest.examples:
        return None
    head = tag("tr", tag("th.place", "event"), tag("th", "reason"), tag("th.id", "rules"))
    rows = (_example(anomaly, backtest.data) for anomaly in backtest.examples)
    table = tag("div.wide", tag("table", head, *rows))
    return _section("Examples", "A few alerts of each of the main rules.", table)


def _example(anomaly: Anomaly, data: str) -> Element:
    time = (anomaly["time"] or "")[:19].replace("T", " ")
    place = tag("div.note", one_line(summary.describe_source(anomaly, data)))
    included = anomaly.get("fields") and truncate(orjson.dumps(anomaly["fields"]).decode(), 400)
    return tag(
        "tr",
        tag("td", time, place),
        tag("td", anomaly["reason"], tag("div.note", included) if included else None),
        tag("td.id", truncate(" ".join(rule["id"] for rule in anomaly["rules"][:5]), 200)),
    )
