"""Reading incident records that were written elsewhere: a file of them, or one from the topic."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from rulecast_stream.core.errors import InvalidData, InvalidDocument
from rulecast_stream.core.validation import describe_error
from rulecast_stream.incidents.exclusions import parse_signature
from rulecast_stream.incidents.record import FORMAT, IncidentRecord


def parse_incident(content: bytes | Mapping[str, Any]) -> IncidentRecord:
    """Raises `InvalidDocument`, also for a signature that is not in the rule format."""
    try:
        fields = orjson.loads(content) if isinstance(content, bytes) else content
    except orjson.JSONDecodeError:
        raise InvalidDocument("it is not JSON") from None
    if not isinstance(fields, Mapping):
        raise InvalidDocument("it is not a JSON object")
    if isinstance(found := fields.get("format"), int) and found > FORMAT:
        raise InvalidDocument(f"it is from a newer release; this one reads format {FORMAT}")
    try:
        record = IncidentRecord.model_validate(fields)
    except ValidationError as error:
        raise InvalidDocument(describe_error(error, IncidentRecord)) from None
    try:
        parse_signature(record.signature)
    except InvalidDocument as error:
        raise InvalidDocument(f"signature: {error}") from None
    return record


def read_incidents(path: Path) -> list[IncidentRecord]:
    """One record a line, as `rulecast detect -o` writes. Of those with one id, the last counts."""
    latest = {}
    with path.expanduser().open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    record = parse_incident(line)
                    latest[record.id] = record
            except InvalidDocument as error:
                raise InvalidData(f"{path}, line {number:,}, is no incident: {error}") from None
    return list(latest.values())
