"""The training report: as stored JSON, as the document's `about`, and as a printed summary."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import DAY_MS, to_iso
from rulecast_stream.rules.document import GUARD_PREFIX, Document
from rulecast_stream.rules.formatting import plain_number
from rulecast_trainer.evaluation.fidelity import MIN_ANOMALIES_TO_MEASURE, NEAR_CUT, Agreement
from rulecast_trainer.features.selection import FeatureSelection
from rulecast_trainer.pipeline.budget import ScoreThreshold, percent
from rulecast_trainer.pipeline.window import TrainingWindow
from rulecast_trainer.teachers.teacher import TeacherModel

FORMAT = 1

Report = dict[str, Any]

_READING_LABELS = {"number": "as numbers", "category": "as categories", "length": "by length"}
_NAMES_SHOWN = 8
_NAMES_STORED = 500  # For each reason.
_NAME_CHARS = 200
_LINE_CHARS = 90
_MIN_TIES_TO_REPORT = 0.02


def build_report(
    document: Document,
    window: TrainingWindow,
    selection: FeatureSelection,
    teacher: TeacherModel,
    agreement: Agreement,
    rate: float,
    cut: ScoreThreshold,
    guard_rate: float,
    notes: Sequence[str],
) -> Report:
    learned = [rule for rule in document.rules if not rule.id.startswith(GUARD_PREFIX)]
    guards = [rule for rule in document.rules if rule.id.startswith(GUARD_PREFIX)]
    per_day = window.span_ms and agreement.alert_rate * window.total_rows * DAY_MS / window.span_ms
    return {
        "format": FORMAT,
        "model": document.model,
        "version": document.version,
        "rows": window.total_rows,
        "sampled_rows": window.sampled_rows,
        "first_ms": window.first_ms,
        "last_ms": window.last_ms,
        "span_ms": window.span_ms,
        "time_field": window.time_field,
        "features": {feature.field: feature.reading for feature in selection.features},
        "left_out": _bounded(window.left_out | selection.left_out),
        "teacher": teacher.name,
        "form": "scorecard" if document.scorecard else "dnf",
        "rules": len(learned),
        "conditions": sum(len(rule.conditions) for rule in learned),
        "guards": len(guards),
        "guarded": list(dict.fromkeys(rule.conditions[0].field for rule in guards)),
        "guard_alert_rate": guard_rate,
        "target_alert_rate": rate,
        "lost_to_ties": cut.lost_to_ties,
        "held_out": "latest" if window.has_times else "random",
        "held_out_from_ms": window.held_out_period.since_ms if window.held_out_period else None,
        "held_out_rows": agreement.rows,
        "held_out_anomalies": agreement.by_teacher,
        "alert_rate": agreement.alert_rate,
        "alerts_per_day": per_day if window.has_times else None,
        "fidelity": agreement.fidelity,
        "near_cut": agreement.near_cut if teacher.is_forest and agreement.fidelity else None,
        "notes": list(notes),
    }


def build_about(report: Report, usual: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "teacher": report["teacher"],
        "rows": report["rows"],
        "time_field": report["time_field"],
        "fidelity": report["fidelity"],
        "near_cut": report["near_cut"],
        "target_alert_rate": report["target_alert_rate"],
        "expected_alert_rate": round(report["alert_rate"], 9),
        "usual": usual,
    }


def summarize(report: Report) -> str:
    sections = {
        "Events": [_events_line(report)],
        "Learned": group_fields(
            {name: _READING_LABELS[reading] for name, reading in report["features"].items()}
        ),
        "Left out": group_fields(_left_out_labels(report)),
        "Guarded": _guard_lines(report),
        "Rules": [_rules_line(report)],
        "Alerts": _alerts_lines(report),
        "Fidelity": _fidelity_lines(report),
        "Note": report["notes"],
    }
    return "\n".join(
        f"{'' if index else title:<10}{one_line(line)}"
        for title, lines in sections.items()
        for index, line in enumerate(lines)
    )


def group_fields(labels: Mapping[str, str]) -> list[str]:
    groups: dict[str, list[str]] = {}
    for name, label in labels.items():
        groups.setdefault(label, []).append(name)
    return [f"{_list_names(names)} ({label})" for label, names in groups.items()]


def _bounded(left_out: Mapping[str, str]) -> dict[str, str]:
    """Events choose their own keys. Where a reason has too many, their objects stand for them."""
    per_reason = Counter(left_out.values())
    stored: dict[str, dict[str, str]] = {}
    for field, why in left_out.items():
        parent = field.rpartition(".")[0]
        name = f"{parent}.*" if parent and per_reason[why] > _NAMES_STORED else field
        names = stored.setdefault(why, {})
        if len(names) < _NAMES_STORED:
            names[name[:_NAME_CHARS]] = why
    return {name: why for names in stored.values() for name, why in names.items()}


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


def _rules_line(report: Report) -> str:
    form = "a DNF" if report["form"] == "dnf" else "a scorecard"
    rules = pluralize(report["rules"], "rule")
    conditions = pluralize(report["conditions"], "condition")
    return f"{form} of {rules} with {conditions}, and {pluralize(report['guards'], 'guard')}"


def _alerts_lines(report: Report) -> list[str]:
    rows = f"{report['held_out_rows']:,}"
    held_out = f"the latest {rows}" if report["held_out"] == "latest" else f"{rows} random"
    per_day = report["alerts_per_day"]
    daily = f", about {plain_number(float(f'{per_day:.2g}')):,} a day" if per_day else ""
    lines = [
        f"{percent(report['alert_rate'])} of {held_out} events, held out{daily}; "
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


def _fidelity_lines(report: Report) -> list[str]:
    anomalies, metrics, near = report["held_out_anomalies"], report["fidelity"], report["near_cut"]
    if metrics is None:
        return [
            f"unmeasured: the teacher ({report['teacher']}) flagged "
            f"{pluralize(anomalies, 'held-out event')}, and it takes {MIN_ANOMALIES_TO_MEASURE}"
        ]
    lines = [
        "precision {precision:.2f}, recall {recall:.2f}, F1 {f1:.2f}".format(**metrics)
        + f" against the teacher ({report['teacher']}), which flagged {anomalies:,} held-out events"
    ]
    if near and near["rules"] is not None:
        lines.append(
            f"{near['rules']:.0%} of disagreements are within {NEAR_CUT} of the cut "
            f"({near['flagging_nothing']:.0%} for flagging nothing)"
        )
    return lines
