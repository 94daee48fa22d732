"""The training report, as stored JSON and as the document's `about`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rulecast_stream.core.text import format_names
from rulecast_stream.core.time import DAY_MS
from rulecast_stream.rules.document import GUARD_PREFIX, Document
from rulecast_trainer.evaluation.fidelity import Agreement
from rulecast_trainer.features.selection import FeatureSelection
from rulecast_trainer.pipeline.budget import ScoreThreshold
from rulecast_trainer.pipeline.window import TrainingWindow
from rulecast_trainer.teachers.teacher import TeacherModel

FORMAT = 1

Report = dict[str, Any]

_NAMES_STORED = 500  # For each reason.
_NAME_CHARS = 200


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
        "excluded_events": window.excluded.events,
        "excluded_incidents": dict(sorted(window.excluded.by_incident.items())),
        "lone_events": window.lone.events if window.lone else 0,
        "lone_clients": len(window.lone.clients) if window.lone else 0,
        "lone_fields": list(window.lone.subjects) if window.lone else [],
        "first_ms": window.first_ms,
        "last_ms": window.last_ms,
        "span_ms": window.span_ms,
        "time_field": window.time_field,
        "features": selection.readings,
        "left_out": _bounded(window.left_out | selection.left_out),
        "teacher": teacher.name,
        "form": "scorecard" if document.scorecard else "dnf",
        "rules": len(learned),
        "conditions": sum(len(rule.conditions) for rule in learned),
        "guards": len(guards),
        "guarded": list(dict.fromkeys(rule.conditions[-1].field for rule in guards)),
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
        "notes": [*notes, *_exclusion_notes(window)],
    }


def build_about(report: Report, rule_shares: Mapping[str, float]) -> dict[str, Any]:
    return {
        "teacher": report["teacher"],
        "rows": report["rows"],
        "sampled_rows": report["sampled_rows"],
        "time_field": report["time_field"],
        "fidelity": report["fidelity"],
        "near_cut": report["near_cut"],
        "target_alert_rate": report["target_alert_rate"],
        "expected_alert_rate": round(report["alert_rate"], 9),
        "rule_shares": rule_shares,
    }


def _exclusion_notes(window: TrainingWindow) -> Iterator[str]:
    signed, excluded = window.scope.exclusions.signed, window.excluded
    if window.first_ms is None or window.last_ms is None:
        if signed:
            yield "no incident's events were left out, since events have no times; name their field"
        return
    if excluded.events > window.total_rows:
        yield f"most events were left out ({excluded}); dismiss any that is ordinary traffic"
    inside = signed.within(window.first_ms, window.last_ms + 1)
    missed = [each.id for each in inside if each.id not in excluded.by_incident and each.has_hashes]
    if missed and not signed.secrets.keyed_hash.is_final:
        yield (
            f"no event of incident {format_names(missed)} was left out: its signature holds "
            "keyed hashes, so detection and training need the same hash_key"
        )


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
