"""The incident as users see it: on its topic, in `detect`'s output and in Python."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

from rulecast_stream.core.time import to_iso, to_ms
from rulecast_stream.detectors.finding import Severity

FORMAT = 1


def short_id(incident_id: str) -> str:
    """For people. Commands take the start of an id."""
    return incident_id[:8]


def _parse_time(raw: object) -> object:
    return to_ms(datetime.fromisoformat(raw)) if isinstance(raw, str) else raw


TimeMs = Annotated[int, BeforeValidator(_parse_time), PlainSerializer(to_iso)]


class _RecordPart(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Offender(_RecordPart):
    kind: str  # "address", "network", "account" or a declared entity's name.
    value: str
    events: int


class EvidenceItem(_RecordPart):
    kind: str
    check: str
    reason: str
    actual: float | None = None  # The figure at its worst,
    seconds: int = 0  # over a window of this length.


class IncidentRecord(_RecordPart):
    """An incident's whole state. A later record with the same id replaces it."""

    format: int = FORMAT
    id: str
    status: Literal["open", "resolved"]
    severity: Severity
    started_ms: TimeMs = Field(alias="started")
    opened_ms: TimeMs = Field(alias="opened")
    updated_ms: TimeMs = Field(alias="updated")
    ended_ms: TimeMs | None = Field(None, alias="ended")
    title: str
    reason: str
    signature: tuple[Mapping[str, Any], ...] = ()  # Valid as a document's `or`.
    offenders: tuple[Offender, ...] = ()
    clients: int = 0
    events: int = 0
    failures: int = 0  # Of those events.
    examples: tuple[Mapping[str, Any], ...] = ()
    evidence: tuple[EvidenceItem, ...] = ()
    is_normal: bool = Field(False, alias="normal")  # It lasted, and training may now learn it.

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> bytes:
        return orjson.dumps(self.to_dict())
