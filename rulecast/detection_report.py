"""What `rulecast.detect` gives: the incidents, as data, as text and as a page."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, overload

from rulecast.backtest_report import in_frame
from rulecast.cli.common.incident_text import incident_sections, incident_table, labelled_lines
from rulecast.files import replace_file
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.text import escape_json, one_line, pluralize
from rulecast_stream.core.time import DAY_MS, HOUR_MS, MINUTE_MS
from rulecast_stream.datasets.sorted_events import SortedSpan
from rulecast_stream.detectors.finding import SEVERITIES
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.windows import dimensions as dim
from rulecast_trainer.detection.run import DetectionRun
from rulecast_trainer.evaluation.backtest.formatting import format_percent, format_time
from rulecast_trainer.evaluation.backtest.page import render
from rulecast_trainer.evaluation.backtest.summary import describe_unlabelled

_MAX_PRINTED, _MAX_ON_PAGE = 50, 1000
_PRINTED_OFFENDERS = 3
_MANY_EVENTS = 20  # Too many to lie on whole hours by chance.
_DETAILS = {dim.COUNTRY, dim.AGENT, dim.CARD, dim.LATENCY, dim.SIZE}


class DetectionReport(Sequence[dict[str, Any]]):
    """A sequence of incidents, each a dict, in the order that they opened.

    It prints as the command's text, and shows in a notebook as the page.
    """

    def __init__(self, run: DetectionRun, secrets: Secrets, advise: Callable[[str], str]) -> None:
        self._run, self._secrets = run, secrets
        self.events = sum(span.events for span in run.spans)
        time = {"time": run.time_field} if run.time_field else {}
        roles = run.layout.roles.to_dict()
        self.roles = time | {role: field for role, field in roles.items() if role != "time"}
        self.warming_up = run.learned.warming_up() + [
            f"the series {name} has too little history for a band"
            for name, has_bands in run.series.items()
            if not has_bands
        ]
        self.notes = list(map(advise, _notes(run)))

    @cached_property
    def incidents(self) -> list[dict[str, Any]]:
        return [each.to_dict() for each in self._run.incidents]

    @property
    def accuracy(self) -> dict[str, float | None] | None:
        """Given a label: figures over events, which an incident covers or not."""
        if not (accuracy := self._run.accuracy):
            return None
        names = "precision", "recall", "f1", "false_alert_rate", "caught", "false_alerts", "missed"
        return {name: getattr(accuracy, name) for name in names}

    def __len__(self) -> int:
        return len(self._run.incidents)

    @overload
    def __getitem__(self, index: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: int | slice) -> dict[str, Any] | list[dict[str, Any]]:
        return self.incidents[index]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write each incident's last state as a line of JSON."""
        lines = (each.to_json() + b"\n" for each in self._run.incidents)
        replace_file(path, escape_json(b"".join(lines)))

    def save_learned(self, path: str | os.PathLike[str]) -> None:
        """Write the documents that were in use at the end, for `detect(learned=)`."""
        replace_file(path, self._run.learned.to_json())

    def to_html(self) -> str:
        """A whole page, which runs no script and loads nothing."""
        worst = self._worst(_MAX_ON_PAGE)
        return render(
            "incidents.html",
            run=self._run,
            report=self,
            severities=Counter(each.severity for each in self._run.incidents),
            summary=self._summary(),
            incidents=[(each, incident_sections(each, self._secrets)) for each in worst],
        )

    def __repr__(self) -> str:
        shown = sorted(self._worst(_MAX_PRINTED), key=lambda each: each.opened_ms)
        heading, *rows = incident_table(shown)
        lines = [heading] if rows else []
        for row, incident in zip(rows, shown, strict=True):
            lines += [row, *(f"    {line}" for line in self._brief(incident)), ""]
        if len(shown) < len(self):
            lines += [f"These are the {len(shown)} worst of {len(self):,}.", ""]
        return "\n".join(map(one_line, lines + labelled_lines(self._summary())))

    def _repr_html_(self) -> str:
        return in_frame(self.to_html(), "Incidents")

    def _worst(self, count: int) -> list[IncidentRecord]:
        incidents = self._run.incidents
        return sorted(incidents, key=lambda e: (-SEVERITIES.index(e.severity), -e.events))[:count]

    def _brief(self, incident: IncidentRecord) -> list[str]:
        sections, offenders = incident_sections(incident, self._secrets), defaultdict(list)
        for each in incident.offenders:
            offenders[each.kind].append(f"{each.value} ({each.events:,})")
        listed = [
            f"{kind} {', '.join(values[:_PRINTED_OFFENDERS])}"
            + ", …" * (len(values) > _PRINTED_OFFENDERS)
            for kind, values in offenders.items()
        ]
        brief = {"Why": sections["Why"], "Offenders": listed, "Signature": sections["Signature"]}
        return labelled_lines(brief)

    def _summary(self) -> dict[str, list[str]]:
        run = self._run
        return {
            "Events": [f"{self.events:,} in {run.data}, {_period(run.spans)}"],
            "Roles": [", ".join(f"{role}: {field}" for role, field in self.roles.items())],
            "Incidents": [self._count()],
            "Label": list(_accuracy_lines(run)),
            "Warming up": self.warming_up,
            "Note": self.notes,
        }

    def _count(self) -> str:
        incidents = self._run.incidents
        if not incidents:
            is_partial = self.warming_up or not has_subjects(self._run)
            return "none" + ", but not everything could be judged" * bool(is_partial)
        counts = Counter(each.severity for each in incidents)
        kinds = ", ".join(f"{counts[each]:,} {each}" for each in SEVERITIES[::-1] if counts[each])
        still_open = sum(each.status == "open" for each in incidents)
        return f"{len(incidents):,} ({kinds})" + f"; {still_open:,} still open" * bool(still_open)


def has_subjects(run: DetectionRun) -> bool:
    """Whether more than the volume of traffic can be judged."""
    has_dimensions = bool(run.layout.field_of.keys() - _DETAILS)
    return has_dimensions or any(run.series.values()) or bool(run.learned.rules)


def _notes(run: DetectionRun) -> Iterator[str]:
    yield from run.learned.notes
    roles = run.layout.roles.to_dict().values() if run.learned.notes else ()
    yield from (note for field, note in run.absent.items() if field not in roles)
    if not run.has_entities:
        yield (
            "no client or account was judged; name who acts with --entity FIELD, "
            "or as client or account under [fields] in the settings"
        )
    if not run.resolution_ms % HOUR_MS and sum(span.events for span in run.spans) >= _MANY_EVENTS:
        unit = "hour" if run.resolution_ms % DAY_MS else "day"
        yield (
            f"every time is a whole {unit}, so each {unit}'s events count as one minute's; "
            "name a field with finer times with --time-field"
        )
    if len(run.spans) > 1:
        gaps = pluralize(len(run.spans) - 1, "gap")
        yield f"learning began anew after {gaps} of over a week with no event"
    if run.strays:
        count = pluralize(sum(span.events for span in run.strays), "event")
        times = ", ".join(format_time(span.first_ms, MINUTE_MS) for span in run.strays[:3])
        yield f"left out {count} far from the others in time, at {times}"
    if run.without_time:
        yield f"left out {pluralize(run.without_time, 'event')} with no time"


def _period(spans: Sequence[SortedSpan]) -> str:
    first, last = (format_time(ms, MINUTE_MS) for ms in (spans[0].first_ms, spans[-1].last_ms))
    return f"{first} to {last} UTC"


def _accuracy_lines(run: DetectionRun) -> Iterator[str]:
    if not (accuracy := run.accuracy):
        return
    caught, false = accuracy.caught, accuracy.false_alerts
    recall, precision = format_percent(accuracy.recall), format_percent(accuracy.precision)
    yield f"recall {recall}: incidents cover {caught:,} of {caught + accuracy.missed:,} anomalies"
    yield (
        f"precision {precision}: they also cover {false:,} of {accuracy.normal:,} normal events "
        f"({format_percent(accuracy.false_alert_rate)})"
    )
    if accuracy.unlabelled:
        yield describe_unlabelled(accuracy)
