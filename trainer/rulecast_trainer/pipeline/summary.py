"""What `train` prints: how often the rules will alert and on what, the rules, then the fields."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import DAY_MS, to_iso
from rulecast_stream.datasets.scope import ExcludedCount
from rulecast_stream.incidents.record import short_id
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.formatting import plain_number
from rulecast_stream.rules.sentences import document_lines, plain_text
from rulecast_stream.rules.usual import field_in_role
from rulecast_trainer.evaluation.fidelity import MIN_ANOMALIES_TO_MEASURE
from rulecast_trainer.pipeline.budget import percent
from rulecast_trainer.pipeline.report import Report

_READING_LABELS = {
    "number": "as numbers",
    "category": "as categories",
    "number within its route": "as numbers, each within its route",
}
_ROLE_LABELS = {"client": "the client", "url": "the URL", "agent": "the user agent"}
_NAMES_SHOWN = 8
_INCIDENTS_SHOWN = 3
_LINE_CHARS = 90
_MIN_TIES_TO_REPORT = 0.02


def summarize(
    report: Report,
    document: Document,
    examples: Sequence[str],
    lone_clients: Sequence[str],
    secrets: Secrets,
) -> str:
    readings = {
        name: _READING_LABELS.get(reading, f"by {reading}")
        for name, reading in report["features"].items()
    }
    details = {
        "Events": [
            _events_line(report),
            *_excluded_lines(report),
            *_lone_lines(report, lone_clients, secrets),
        ],
        "Roles": _role_lines(document),
        "Learned": group_fields(readings),
        "Left out": group_fields(_left_out_labels(report)),
        "Guarded": _guard_lines(report),
        "Form": [_form_line(report)],
        "Fidelity": [_fidelity_line(report)],
        "Note": report["notes"],
    }
    parts = (
        _titled({"Alerts": _alerts_lines(report), "Examples": examples}),
        document_lines(document, secrets),
        _titled(details),
    )
    return "\n\n".join(map("\n".join, parts))


def group_fields(labels: Mapping[str, str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, label in labels.items():
        groups.setdefault(label, []).append(name)
    return [f"{_list_names(names)} ({label})" for label, names in groups.items()]


def _titled(sections: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for title, lines in sections.items():
        for index, line in enumerate(lines):
            yield f"{'' if index else title:<10}{one_line(line)}"


def _role_lines(document: Document) -> list[str]:
    fields = ((field_in_role(document, role), label) for role, label in _ROLE_LABELS.items())
    roles = ", ".join(f"{field} is {label}" for field, label in fields if field)
    return [roles] if roles else []


def _left_out_labels(report: Report) -> dict[str, str]:
    guarded = set(report["guarded"])
    return {
        name: f"{why}; still guarded" if name in guarded else why
        for name, why in report["left_out"].items()
    }


def _guard_lines(report: Report) -> list[str]:
    names = ", ".join(map(one_line, report["guarded"]))
    lines = textwrap.wrap(names, _LINE_CHARS, break_long_words=False, break_on_hyphens=False)
    if rate := report["guard_alert_rate"]:
        lines.append(f"guards flag {percent(rate)} of the training events, too few to be normal")
    return lines


def _list_names(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def _events_line(report: Report) -> str:
    text = f"{report['rows']:,}"
    if report["first_ms"] is not None:
        first, last = (to_iso(report[end])[:19] + "Z" for end in ("first_ms", "last_ms"))
        text += f" from {first} to {last}"
        text += f" (by {report['time_field']})" if report["time_field"] else ""
        if report["span_ms"] and report["span_ms"] < 0.9 * (report["last_ms"] - report["first_ms"]):
            text += f", {report['span_ms'] / DAY_MS:.3g} days without the gaps"
    if report["sampled_rows"] < report["rows"]:
        text += f", of which {report['sampled_rows']:,} were sampled"
    return text


def _excluded_lines(report: Report) -> list[str]:
    excluded = ExcludedCount(report["excluded_events"], Counter(report["excluded_incidents"]))
    if not excluded.events:
        return []
    largest = excluded.by_incident.most_common(_INCIDENTS_SHOWN)
    parts = ", ".join(f"{events:,} of {short_id(name)}" for name, events in largest)
    more = ", …" * (len(excluded.by_incident) > len(largest))
    return [f"after leaving out {excluded}, so as not to learn them:", parts + more]


def _lone_lines(report: Report, clients: Sequence[str], secrets: Secrets) -> list[str]:
    if not report["lone_events"]:
        return []
    names = _list_names([plain_text(client, secrets) for client in clients])
    return [
        f"after leaving out {pluralize(report['lone_events'], 'event')} of {names},",
        f"whose values hardly any other client sends: {_list_names(report['lone_fields'])}",
    ]


def _form_line(report: Report) -> str:
    form = "a DNF" if report["form"] == "dnf" else "a scorecard"
    rules = pluralize(report["rules"], "rule")
    conditions = pluralize(report["conditions"], "condition")
    return f"{form} of {rules} with {conditions}, and {pluralize(report['guards'], 'guard')}"


def _alerts_lines(report: Report) -> list[str]:
    rows = f"{report['held_out_rows']:,}"
    held_out = f"the latest {rows}" if report["held_out"] == "latest" else f"{rows} random"
    per_day = report["alerts_per_day"]
    daily = f"about {plain_number(float(f'{per_day:.2g}')):,} a day: " if per_day else ""
    lines = [
        f"{daily}{percent(report['alert_rate'])} of {held_out} events, held out; "
        f"the budget is {percent(report['target_alert_rate'])}"
    ]
    expected, alerts = (
        report[rate] * report["held_out_rows"] for rate in ("target_alert_rate", "alert_rate")
    )
    if report["held_out"] == "latest" and alerts > 2 * expected + 3 * expected**0.5 + 2:
        lines.append(
            f"that is {alerts / expected:.0f} times the budget, so the latest events are unlike "
            "the rest: list them as an incident, or train again later"
        )
    if report["lost_to_ties"] >= _MIN_TIES_TO_REPORT:
        lines.append(
            f"{percent(report['lost_to_ties'])} of the budget is unspent, "
            "because events tied at the teacher's cut go unflagged"
        )
    return lines


def _fidelity_line(report: Report) -> str:
    teacher = report["teacher"]
    if report["fidelity"] is None:
        return (
            f"unmeasured: the teacher ({teacher}) flagged "
            f"{pluralize(report['held_out_anomalies'], 'held-out event')}, "
            f"and it takes {MIN_ANOMALIES_TO_MEASURE}"
        )
    return (
        f"{report['fidelity']['f1']:.2f}: how closely the rules copy their teacher ({teacher}), "
        "not how often an alert is right"
    )
