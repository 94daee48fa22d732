"""The base class of every settings table, and the value types that tables share."""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Self

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.core.text import shorten
from rulecast_stream.core.validation import describe_error
from rulecast_stream.rules.document import FieldName

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|)")


def _duration(written: object) -> object:
    if isinstance(written, timedelta):
        return written
    if not (found := _DURATION.fullmatch(str(written))) or not float(found[1]):
        raise ValueError(f"needs a duration such as '30s', '10m' or '7d', got {shorten(written)}")
    return timedelta(seconds=float(found[1]) * _SECONDS_PER_UNIT[found[2]])


def _with_unit(written: object) -> object:
    """Where a mistake deletes data, 30 is not taken for 30 seconds."""
    if not isinstance(written, timedelta) and not str(written).endswith(("h", "d")):
        raise ValueError(f"needs hours or days, such as '36h' or '90d', got {shorten(written)}")
    return written


def _items(written: object) -> object:
    """A variable holds a list as JSON or with commas between its items."""
    if not isinstance(written, str):
        return written
    if written.lstrip().startswith("["):
        return orjson.loads(written)
    return [item.strip() for item in written.split(",") if item.strip()]


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name) or not name.strip("."):
        raise ValueError(f"may hold only letters, digits, '.', '_' and '-', got {shorten(name)}")
    return name


def flat_properties(written: object, prefix: str = "") -> dict[str, str]:
    """TOML reads an unquoted `sasl.username` as a table, which is put back together here."""
    if not isinstance(written, Mapping):
        raise ValueError("should be a table of client properties")
    properties: dict[str, str] = {}
    for key, value in written.items():
        if isinstance(value, Mapping):
            properties |= flat_properties(value, f"{prefix}{key}.")
        else:
            properties[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return properties


CommaSeparated = BeforeValidator(_items)
Duration = Annotated[timedelta, BeforeValidator(_duration)]
Topic = Annotated[str, AfterValidator(_topic)]
Topics = Annotated[tuple[Topic, ...], Field(min_length=1), CommaSeparated]
FieldNames = Annotated[tuple[FieldName, ...], CommaSeparated]


class Section(BaseModel):
    """A group of settings: frozen, and refusing keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def checked(cls, written: Mapping[str, Any]) -> Self:
        """Raises `InvalidSettings`."""
        try:
            return cls.model_validate(written)
        except ValidationError as error:
            raise InvalidSettings(describe_error(error, cls)) from None
