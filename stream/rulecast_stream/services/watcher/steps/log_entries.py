"""The entries of the totals log. Their field names and `kind` values are a stored format.

Each is a line of JSON, and then any payload. Applying one twice is harmless.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.detectors.entities.result import EntityResult
from rulecast_stream.incidents.series_findings import SeriesAlert
from rulecast_stream.services.watcher.state_records import PartitionCheckpoint

Incomplete = Literal["partial", "outage", "overflow"]


class PartitionClaim(BaseModel):
    """From here on, only this owner's totals count for these partitions."""

    kind: Literal["claim"] = "claim"
    owner: str
    partitions: list[str]  # The names of their checkpoints.


class PartitionTotals(BaseModel):
    """The payload is the activity of the partition's events since its last checkpoint."""

    kind: Literal["totals"] = "totals"
    owner: str
    sequence: int
    checkpoint: PartitionCheckpoint


class DocumentsChange(BaseModel):
    """Steps that close from here on are judged by these documents."""

    kind: Literal["documents"] = "documents"
    learned: str


class SeriesChange(BaseModel):
    kind: Literal["series"] = "series"
    time_ms: int
    alert: SeriesAlert


class StepsClosed(BaseModel):
    """Closes the steps from `from_ms` to `until_ms`, and skips empty ones up to `next_ms`."""

    kind: Literal["closed"] = "closed"
    from_ms: int
    until_ms: int
    next_ms: int
    incomplete: dict[int, Incomplete] = {}


class ShardResults(BaseModel):
    kind: Literal["results"] = "results"
    shard: int
    results: dict[int, EntityResult]  # By the start of each step.


LogEntry = (
    PartitionClaim | PartitionTotals | DocumentsChange | SeriesChange | StepsClosed | ShardResults
)

_ENTRY = TypeAdapter[LogEntry](Annotated[LogEntry, Field(discriminator="kind")])


def steps_id(settings: IncidentSettings) -> str:
    """Names the entries and the snapshots, so that those of other settings are never used."""
    return f"steps:{settings.step_ms}x{settings.shards}"


def encode_entry(header: BaseModel, payload: bytes = b"") -> bytes:
    return b"\n".join([header.model_dump_json().encode(), payload])


def decode_entry(value: bytes) -> tuple[LogEntry, bytes]:
    """Raises `ValidationError`."""
    header, _, payload = value.partition(b"\n")
    return _ENTRY.validate_json(header), payload
