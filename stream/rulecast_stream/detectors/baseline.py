"""The baseline document: the fields' roles, and what is usual for entities and for traffic."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from rulecast_stream.config.roles import Roles
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import to_iso
from rulecast_stream.core.validation import describe_error
from rulecast_stream.detectors.bands.document import Milliseconds
from rulecast_stream.detectors.entities.baseline import EntityBaseline
from rulecast_stream.detectors.surges.baseline import SurgeBaseline


class BaselineDocument(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    roles: Roles
    chosen: tuple[str, ...] = ()  # The roles that the trainer's settings gave.
    # What it was learned from.
    since_ms: Milliseconds = 0
    until_ms: Milliseconds = 0
    events: int = 0
    entities: EntityBaseline | None = None
    surges: SurgeBaseline | None = None
    notes: tuple[str, ...] = ()  # What the operator should know about the roles.
    warming_up: tuple[str, ...] = ()  # What cannot be judged in full yet, and when it can.

    @property
    def found_roles(self) -> Roles:
        """Less the chosen ones, which must not outlast their setting."""
        return Roles.model_validate(self.roles.model_dump(exclude=set(self.chosen)))

    @property
    def events_per_ms(self) -> float:
        return self.events / max(self.until_ms - self.since_ms, 1)

    def describe(self) -> str:
        if not self.events:
            return "the roles alone"
        since, until = (f"{to_iso(each)[:16]}Z" for each in (self.since_ms, self.until_ms))
        return f"a baseline of {pluralize(self.events, 'event')} from {since} to {until}"

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()


def parse_baseline(source: bytes) -> BaselineDocument:
    """Validate a baseline document, or raise `InvalidDocument`."""
    try:
        return BaselineDocument.model_validate_json(source)
    except ValidationError as error:
        raise InvalidDocument(describe_error(error, BaselineDocument)) from None
