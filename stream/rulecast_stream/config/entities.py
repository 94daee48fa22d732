"""An `[entities.NAME]` table: who is profiled, and what is measured for each of them."""

from rulecast_stream.config.types import FieldNames, Section
from rulecast_stream.rules.document import FieldName


class EntitySettings(Section):
    field: FieldName | None = None  # None: one of the built-in entities, which roles define.
    distinct: FieldNames = ()
    sums: FieldNames = ()
    firsts: FieldNames = ()

    @property
    def text_fields(self) -> tuple[str, ...]:
        """The fields by whose values activity must be kept apart."""
        return tuple(dict.fromkeys(filter(None, [self.field, *self.distinct, *self.firsts])))
