"""People's verdicts on an incident, as one record on the control topic for each incident."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.validation import describe_error
from rulecast_stream.incidents.record import TimeMs
from rulecast_stream.kafka.control.topic import ControlEntry

VERDICTS = "verdicts"  # Named by the incident's id.
MAX_NAME_CHARS, MAX_REASON_CHARS = 200, 2000

Decision = Literal["confirmed", "dismissed", "undone"]

_MAX_HISTORY = 50


class IncidentVerdict(BaseModel):
    model_config = ConfigDict(frozen=True)

    verdict: Decision
    by: Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS)]
    at: TimeMs
    reason: Annotated[str, Field(max_length=MAX_REASON_CHARS)] = ""


class VerdictHistory(BaseModel):
    """The latest verdict is in force, unless it is "undone": then none is."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    verdicts: tuple[IncidentVerdict, ...] = ()

    @property
    def in_force(self) -> Decision | None:
        latest = self.verdicts[-1].verdict if self.verdicts else None
        return None if latest == "undone" else latest

    def followed_by(self, verdict: IncidentVerdict) -> "VerdictHistory":
        return VerdictHistory(verdicts=(*self.verdicts, verdict)[-_MAX_HISTORY:])

    def to_json(self) -> bytes:
        return self.model_dump_json().encode()


NO_VERDICTS = VerdictHistory()


def parse_verdicts(entry: ControlEntry | None) -> VerdictHistory:
    """Raises `InvalidDocument`."""
    if entry is None or entry.value is None:
        return NO_VERDICTS
    try:
        return VerdictHistory.model_validate_json(entry.value)
    except ValidationError as error:
        raise InvalidDocument(describe_error(error, VerdictHistory)) from None


def published_verdicts(entries: Iterable[ControlEntry]) -> dict[str, VerdictHistory]:
    """Each incident's last valid record."""
    found = {}
    for entry in entries:
        if entry.kind == VERDICTS:
            with suppress(InvalidDocument):
                found[entry.name] = parse_verdicts(entry)
    return found
