"""An `[entities.NAME]` table: who is profiled, and what is measured for each of them."""

from typing import Annotated

from pydantic import AfterValidator, Field

from rulecast_stream.config.types import FieldNames, Section, Topic
from rulecast_stream.core.text import shorten
from rulecast_stream.rules.document import MAX_NAME_CHARS, FieldName

BUILT_IN_ENTITIES = ("address", "network", "account")
MODEL_PREFIX = "entity."  # The limits of the entity NAME are the rules of the model `entity.NAME`.


class EntitySettings(Section):
    field: FieldName | None = None  # None: one of the built-in entities, which roles define.
    distinct: FieldNames = Field((), max_length=16)
    sums: FieldNames = Field((), max_length=16)
    firsts: FieldNames = Field((), max_length=4)
    max_tracked: int = Field(2_000_000, ge=100, le=100_000_000)

    @property
    def text_fields(self) -> tuple[str, ...]:
        """The fields by whose values activity must be kept apart."""
        return tuple(dict.fromkeys(filter(None, [self.field, *self.distinct, *self.firsts])))


def _check_names(entities: dict[str, EntitySettings]) -> dict[str, EntitySettings]:
    for name, entity in entities.items():
        if len(MODEL_PREFIX + name) > MAX_NAME_CHARS:
            raise ValueError(f"the name {shorten(name)} is too long")
        if entity.field is None and name not in BUILT_IN_ENTITIES:
            raise ValueError(
                f"{shorten(name)} needs a 'field', the one that names each of them; "
                "only 'address', 'network' and 'account' are built in"
            )
    return entities


Entities = Annotated[
    dict[Topic, EntitySettings], Field(max_length=10), AfterValidator(_check_names)
]
