"""An incident's record: its severity, its words, its signature and its offenders."""

from functools import partial
from typing import Any

import numpy as np

from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import DAY_MS, MINUTE_MS
from rulecast_stream.detectors.finding import SEVERITIES, Finding, Severity
from rulecast_stream.incidents.conditions import Conditions, ConditionWriter, written
from rulecast_stream.incidents.evidence import SERVICE_SYMPTOMS
from rulecast_stream.incidents.offenders import drop_bystanders, list_offenders
from rulecast_stream.incidents.recent_activity import RecentActivity
from rulecast_stream.incidents.record import EvidenceItem, IncidentRecord
from rulecast_stream.incidents.sampling import sample
from rulecast_stream.incidents.signature import SignatureSearch
from rulecast_stream.incidents.state import Cause, TrackedIncident
from rulecast_stream.incidents.takeovers import accounts_used, successes
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout

_MANY_CLIENTS = 20  # This many that pass a limit at once are a botnet.
_MANY_ACCOUNTS = 3
_NEARLY_ALL = 0.8
_OTHER_ROWS = 10_000
_MIN_EXPOSURE_MS = 30 * MINUTE_MS  # A young incident's signature must spare ordinary traffic too.
_LISTED_EVIDENCE = 8
_EXAMPLES = 3


def describe(
    incident: TrackedIncident, recent: RecentActivity, layout: Layout, now_ms: int
) -> IncidentRecord:
    """The record of an open incident. It also drops bystanders from the incident's tallies."""
    selected = incident.selection.select(recent.whole)
    drop_bystanders(incident, recent, selected)
    causes = sorted(incident.causes.values(), key=partial(_importance, incident), reverse=True)
    severity, title, reason = _verdict(incident, causes)
    checks = {cause.finding.check: cause.finding for cause in reversed(causes)}
    names = list(dict.fromkeys(cause.finding.check for cause in causes))
    clients = (incident.tallies.get(name) for name in (dim.ADDRESS, dim.ACCOUNT))
    rules, signed = _signature(incident, recent, layout, recent.whole.take(~selected))
    return IncidentRecord(
        id=incident.id,
        status="open",
        severity=severity,
        started_ms=incident.started_ms,
        opened_ms=incident.opened_ms,
        updated_ms=now_ms,
        title=title,
        reason=reason,
        signature=tuple({"and": conditions} for conditions in rules),
        offenders=list_offenders(incident, signed),
        clients=next((tally.distinct for tally in clients if tally and tally.lowest), 0),
        events=incident.events,
        failures=incident.failures,
        examples=_examples(incident.evidence),
        evidence=tuple(_evidence_item(checks[name]) for name in names[:_LISTED_EVIDENCE]),
    )


def _evidence_item(finding: Finding) -> EvidenceItem:
    return EvidenceItem(
        kind=finding.kind,
        check=finding.check,
        reason=finding.reason,
        actual=finding.actual,
        seconds=finding.window_ms // 1000,
    )


def _importance(incident: TrackedIncident, cause: Cause) -> tuple[bool, int, bool, bool]:
    """Of equals the first one found leads, so that a title seldom changes."""
    finding = cause.finding
    # The few guesses that succeed look like takeovers. `_verdict` says whether they were.
    is_minor = incident.is_failing and finding.kind == "entity" and finding.severity == "page"
    # The service is well if only a few attackers get its slow answers or its errors.
    is_minor |= cause.symptom in SERVICE_SYMPTOMS and _is_from_few_clients(incident)
    is_located = cause.symptom not in ("rise", "drop")
    return not is_minor, SEVERITIES.index(finding.severity), is_located, not cause.is_explained


def _is_from_few_clients(incident: TrackedIncident) -> bool:
    """Whether those that passed a limit of their own sent nearly all of its events."""
    for dimension in (dim.ADDRESS, dim.NETWORK):
        named, tally = incident.entities.get(dimension, ()), incident.tallies.get(dimension)
        sent = sum(tally.events.get(code, 0) for code in named) if tally else 0
        if len(named) < _MANY_CLIENTS and sent > _NEARLY_ALL * incident.events:
            return True
    return False


def _verdict(incident: TrackedIncident, causes: list[Cause]) -> tuple[Severity, str, str]:
    lead = causes[0].finding
    severity, title, reason = lead.severity, lead.title, lead.reason.rstrip(".")
    if incident.is_info:
        return severity, title, reason
    if lead.kind == "entity":
        peers = len(incident.entities.get(lead.tests[0].dimension, ()))
        title += f" and {peers - 1:,} more" if peers > 1 else ""
        severity = "page" if incident.most_at_once >= _MANY_CLIENTS else severity
    if taken := _takeover(incident):
        severity, title = "page", f"Likely takeover of {pluralize(taken[0], 'account')}"
        reason += f". {taken[1]}"
    elif incident.is_failing and _spans_accounts(incident):
        entered = len(np.unique(successes(incident.evidence)[dim.ACCOUNT]))
        reason += f". Requests succeeded for {pluralize(entered, 'account')}" * bool(entered)
    if incident.record and incident.record.severity == "page":
        severity = "page"
    return severity, title, reason


def _takeover(incident: TrackedIncident) -> tuple[int, str] | None:
    """How many accounts were taken over, and the sign of it."""
    if _spans_accounts(incident) and (used := accounts_used(incident.evidence)) >= _MANY_ACCOUNTS:
        return used, f"{used:,} accounts were then used with success"
    if (broken := incident.guessed.broken) and not incident.is_regular:
        return broken, f"After many failures, {pluralize(broken, 'account')} had a success"
    return None


def _spans_accounts(incident: TrackedIncident) -> bool:
    """Whether a client had too many accounts, or many accounts were used from a new place."""
    checks = (cause.finding.check for cause in incident.causes.values())
    return any(check.endswith("accounts") or check.startswith("account/new_") for check in checks)


def _signature(
    incident: TrackedIncident, recent: RecentActivity, layout: Layout, others: Activity
) -> tuple[list[Conditions], Mask]:
    if not len(incident.evidence):
        declared = (cause.finding for cause in incident.causes.values())
        rules = (each.conditions for each in declared if each.conditions and not each.is_drop)
        return list(map(written, rules))[:1], np.zeros(0, np.bool_)
    length_ms = incident.counted_ms - incident.started_ms
    exposure = max(length_ms, _MIN_EXPOSURE_MS) / (recent.end_ms - recent.start_ms)
    return SignatureSearch(
        incident.evidence,
        (incident.background, length_ms / DAY_MS),
        (sample(others, _OTHER_ROWS), exposure),
        ConditionWriter(layout, incident.evidence, incident.rules),
    ).find(incident.selection.slices)


def _examples(evidence: Activity) -> tuple[dict[str, Any], ...]:
    places = np.unique(evidence.examples, axis=0)
    spread = np.linspace(0, len(places) - 1, min(_EXAMPLES, len(places)), dtype=int)
    return tuple(
        {"source": evidence.texts.get(source), "partition": partition, "offset": offset}
        for source, partition, offset in places[spread].tolist()
    )
