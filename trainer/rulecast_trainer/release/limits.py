"""Publishing an entity's limits, as the model `entity.NAME`.

They pass no gate. They are learned without incidents' events, so no attack that was caught can
raise them, and a hold would freeze the limits of a site that grows.
"""

from rulecast_stream.config.entity_models import kept_from_events
from rulecast_stream.core.time import now_ms, to_datetime
from rulecast_stream.kafka.control.models import RULES, ModelRecords
from rulecast_stream.rules.document import Document, content_digest
from rulecast_trainer.release.registry import ActionRefused, ModelRegistry


def publish_limits(
    registry: ModelRegistry, limits: Document, events: int, *, take_over: bool
) -> str | None:
    """Returns why the live limits were left in place of different ones, if they were."""

    def check(model: ModelRecords) -> None:
        if model.state.pinned:
            raise ActionRefused(f"{limits.model} is pinned")
        if (other := registry.other_store(model)) and not take_over:
            raise ActionRefused(
                f"{limits.model} was published from another version store ({other[:8]}), "
                "which --take-over replaces"
            )

    limits, model = kept_from_events(limits), registry.model(limits.model)
    digest = content_digest(limits)
    if model.rules and content_digest(model.rules) == digest and not registry.other_store(model):
        return None
    version = f"{to_datetime(now_ms()):%Y%m%dT%H%M%SZ}-{digest[:6]}"
    try:
        check(model)
        stored = registry.store.save(
            limits.model_copy(update={"version": version}), {"rows": events}
        )
        registry.publish(stored, RULES, check)
    except ActionRefused as refusal:
        return str(refusal)
    return None
