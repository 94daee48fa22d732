"""Publishing an entity's limits, as the model `entity.NAME`.

They pass no gate. They are learned without incidents' events, so no attack that was caught can
raise them, and a hold would freeze the limits of a site that grows. Only a confirmed incident
keeps a limit from rising.
"""

from collections.abc import Iterable

from rulecast_stream.config.entity_models import kept_from_events
from rulecast_stream.core.time import now_ms, to_datetime
from rulecast_stream.kafka.control.models import RULES, ModelRecords
from rulecast_stream.rules.document import Document, content_digest
from rulecast_trainer.release.kept_limits import keep_catching
from rulecast_trainer.release.known_incidents import KnownIncident
from rulecast_trainer.release.registry import ActionRefused, ModelRegistry


def publish_limits(
    registry: ModelRegistry,
    limits: Document,
    events: int,
    incidents: Iterable[KnownIncident],
    *,
    take_over: bool,
) -> str | None:
    """Returns why live limits were left in place of different ones, if any were."""

    def check(model: ModelRecords) -> None:
        if model.state.pinned:
            raise ActionRefused(f"{limits.model} is pinned")
        if (other := registry.other_store(model)) and not take_over:
            raise ActionRefused(
                f"{limits.model} was published from another version store ({other[:8]}), "
                "which --take-over replaces"
            )

    limits, model = kept_from_events(limits), registry.model(limits.model)
    note = None
    if model.rules:
        limits, needing = keep_catching(limits, model.rules, incidents)
        if needing:
            note = f"{limits.model} keeps the limits that catch incident {', '.join(needing[-5:])}"
    digest = content_digest(limits)
    if model.rules and content_digest(model.rules) == digest and not registry.other_store(model):
        return note
    version = f"{to_datetime(now_ms()):%Y%m%dT%H%M%SZ}-{digest[:6]}"
    try:
        check(model)
        stored = registry.store.save(
            limits.model_copy(update={"version": version}), {"rows": events}
        )
        registry.publish(stored, RULES, check)
    except ActionRefused as refusal:
        return str(refusal)
    return note
