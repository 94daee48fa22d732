"""Keeping an entity's live limit where a new one would miss a confirmed incident.

An incident that nobody confirmed keeps none. Its events are left out of learning, so a limit can
pass it only if other clients came near it, and then it was more likely ordinary.
"""

from collections.abc import Iterable

import numpy as np

from rulecast_stream.columns.columns import Columns, Mask
from rulecast_stream.config.entities import MODEL_PREFIX
from rulecast_stream.detectors.entities.measures import WINDOWS
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_trainer.release.known_incidents import KnownIncident


def keep_catching(
    limits: Document, live: Document, incidents: Iterable[KnownIncident]
) -> tuple[Document, list[str]]:
    """The new limits with the live rules that they need, and the incidents that need those."""
    needing = []
    for record in (each.record for each in incidents if each.is_confirmed):
        profiles = _profiles(record, limits.model)
        if not profiles or _flags(limits, profiles).any():
            continue
        catching = [
            rule
            for rule in live.any_of
            if _flags(live.model_copy(update={"any_of": (rule,)}), profiles).any()
        ]
        if catching:
            others = (rule for rule in limits.any_of if rule.id != catching[0].id)
            rules = sorted([*others, catching[0]], key=lambda rule: rule.id)
            limits = limits.model_copy(update={"any_of": tuple(rules)})
            needing.append(record.id)
    return limits, needing


def _profiles(record: IncidentRecord, model: str) -> list[dict[str, float]]:
    """What is known of its entities at their worst. A longer window holds at least as much."""
    profiles = []
    for each in record.evidence:
        entity, _, measure = each.check.partition("/")
        if each.kind == "entity" and MODEL_PREFIX + entity == model and each.actual is not None:
            windows = (name for name, seconds in WINDOWS.items() if seconds >= each.seconds)
            profiles.append({f"{measure}_{window}": each.actual for window in windows})
    return profiles


def _flags(document: Document, profiles: list[dict[str, float]]) -> Mask:
    if not document.rules:
        return np.zeros(len(profiles), np.bool_)
    return Evaluator(document).evaluate(Columns.from_events(profiles, document.fields)).flagged
