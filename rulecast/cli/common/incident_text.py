"""Incidents for people: a table of them, and one in full. All text from events is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from rulecast.cli.common.tables import aligned, iso_seconds
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.core.text import one_line, pluralize
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.incidents.exclusions import parse_signature
from rulecast_stream.incidents.record import IncidentRecord, short_id
from rulecast_stream.rules.sentences import describe_rule

Sections = Mapping[str, Sequence[str]]

_LABEL_WIDTH = 11


def incident_table(
    records: Iterable[IncidentRecord], verdicts: Mapping[str, str] | None = None
) -> list[str]:
    """A heading, then a line for each. `verdicts` has a word for some of the ids."""
    lines = [["ID", "SEVERITY", "OPENED", "LASTED", "EVENTS", "VERDICT", "TITLE"]]
    for each in records:
        lasted = "open" if each.ended_ms is None else _duration(each.ended_ms - each.started_ms)
        verdict = (verdicts or {}).get(each.id) or ("normal" if each.is_normal else "-")
        figures = iso_seconds(each.opened_ms), lasted, f"{each.events:,}"
        lines.append([short_id(each.id), each.severity, *figures, verdict, each.title])
    has_verdicts = any(line[-2] != "-" for line in lines[1:])
    return aligned(lines if has_verdicts else [[*line[:-2], line[-1]] for line in lines])


def incident_line(record: IncidentRecord) -> str:
    """For a log of changes, where no heading stays in sight."""
    state = record.status + ", now normal" * record.is_normal
    head = (
        f"{iso_seconds(record.updated_ms)}  {short_id(record.id)}  {record.severity:6}  {state:8}"
    )
    return one_line(f"{head}  {record.title}: {record.reason}")


def incident_details(
    record: IncidentRecord, secrets: Secrets = DEFAULT_SECRETS, more: Sections | None = None
) -> list[str]:
    """What happened, who did it and which events are its own; then the caller's sections."""
    sections = {**incident_sections(record, secrets), **(more or {})}
    return [one_line(record.title), *labelled_lines(sections)]


def labelled_lines(sections: Sections) -> list[str]:
    """Each section's label stands before its first line."""
    return [
        one_line(f"{label * (not index):{_LABEL_WIDTH}}{text}")
        for label, texts in sections.items()
        for index, text in enumerate(texts)
    ]


def incident_sections(record: IncidentRecord, secrets: Secrets) -> Sections:
    rules = parse_signature(record.signature).any_of
    return {
        "Incident": [f"{record.id}, {record.severity}, {record.status}"],
        "Why": [record.reason] if record.reason else [],
        "When": [_period(record)],
        "Events": [_size(record)] if record.events else [],
        "Offenders": _offender_lines(record),
        "Signature": [
            "or " * bool(index) + describe_rule(rule, secrets) for index, rule in enumerate(rules)
        ],
        "Evidence": [each.reason for each in record.evidence if each.reason not in record.reason],
        "Examples": [
            ", ".join(f"{key} {value}" for key, value in each.items() if value is not None)
            for each in record.examples
        ],
    }


def _period(record: IncidentRecord) -> str:
    start, raised = iso_seconds(record.started_ms), iso_seconds(record.opened_ms)
    if record.ended_ms is None:
        return f"since {start}; raised at {raised}"
    lasted = _duration(record.ended_ms - record.started_ms)
    return f"{start} to {iso_seconds(record.ended_ms)} ({lasted}); raised at {raised}"


def _size(record: IncidentRecord) -> str:
    clients = f" from {pluralize(record.clients, 'client')}" if record.clients else ""
    failed = f"; {record.failures:,} failed" if record.failures else ""
    return f"{record.events:,}{clients}{failed}"


def _offender_lines(record: IncidentRecord) -> list[str]:
    return aligned(
        [kind * (not index), each.value, pluralize(each.events, "event")]
        for kind, offenders in groupby(record.offenders, lambda each: each.kind)
        for index, each in enumerate(offenders)
    )


def _duration(length_ms: int) -> str:
    if length_ms >= 2 * DAY_MS:
        return f"{length_ms / DAY_MS:.1f} days"
    if length_ms >= 2 * HOUR_MS:
        return f"{length_ms / HOUR_MS:.1f} h"
    return f"{max(round(length_ms / MINUTE_MS), 1)} min"
