"""The models `entity.NAME`, whose rules judge an entity's profile and no event."""

from rulecast_stream.config.entities import MODEL_PREFIX
from rulecast_stream.rules.document import Condition, Document

# No topic can have this name, so a reader that knows nothing of entities runs them on no event.
_NO_TOPICS = ("(profiles)",)


def is_entity_model(name: str) -> bool:
    return name.startswith(MODEL_PREFIX)


def kept_from_events(document: Document) -> Document:
    """An entity's document as it is published. Any other stays as it is."""
    is_entity = is_entity_model(document.model)
    return document.model_copy(update={"topics": _NO_TOPICS}) if is_entity else document


def switched_off(model: str) -> Document:
    """No profile is in its scope. With no document at all, entities are compared with peers."""
    never = Condition(field="paused", operator="present")
    return Document(model=model, version="paused", where=(never,))
