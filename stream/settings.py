"""The settings of the online processes."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Any, Self

import orjson
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from stream.errors import InvalidSettings
from stream.places import Place, s3_address, to_place
from stream.rules.document import FieldName
from stream.rules.secrets import DEFAULT_SECRET_FIELDS, Secrets
from stream.s3.server import TIMEOUT_SECONDS, Server, checked_endpoint, checked_region
from stream.validation import describe, shorten

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d|)")

# A value for any of these would lose events or anomalies, so Rulecast sets them itself.
_OWN_PROPERTIES = {
    "group.id": "set 'name' instead",
    "auto.offset.reset": "use --from",
    "enable.auto.commit": "offsets move only after their outputs are durable",
    "enable.auto.offset.store": "offsets move only after their outputs are durable",
    "enable.partition.eof": "it tells when the control topic is fully read",
    "allow.auto.create.topics": "a control topic made by accident would expire its rules",
    "delivery.report.only.error": "offsets move only after good delivery reports",
    "transactional.id": "it uses no transactions",
}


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


def _folder(written: object) -> object:
    if isinstance(written, str | os.PathLike):
        s3_address(written := os.fspath(written))
    return written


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


def _kafka_properties(written: object) -> dict[str, str]:
    properties = flat_properties(written)
    for name in properties.keys() & _OWN_PROPERTIES.keys():
        raise ValueError(f"Rulecast sets {name!r} itself: {_OWN_PROPERTIES[name]}")
    for name in ("acks", "request.required.acks"):
        if properties.get(name) == "0":
            raise ValueError(f"with {name} = 0 nothing tells whether an anomaly was delivered")
    return properties


Listed = BeforeValidator(_items)
Duration = Annotated[timedelta, BeforeValidator(_duration)]
Topic = Annotated[str, AfterValidator(_topic)]
Topics = Annotated[tuple[Topic, ...], Field(min_length=1), Listed]
FieldNames = Annotated[tuple[FieldName, ...], Listed]


class Section(BaseModel):
    """A group of settings: frozen, and refusing keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def checked(cls, written: Mapping[str, Any]) -> Self:
        """Raises `InvalidSettings`."""
        try:
            return cls.model_validate(written)
        except ValidationError as error:
            raise InvalidSettings(describe(error, cls)) from None


class ArchiveSettings(Section):
    max_file_mb: float = Field(128, gt=0, le=1024)  # Of events as JSON, before compression.
    max_file_age: Duration = timedelta(minutes=1)
    max_columns: int = Field(1000, ge=0, le=10_000)
    keep: Annotated[Duration, BeforeValidator(_with_unit)] | None = None  # None: for ever.


class S3Settings(Section):
    endpoint: Annotated[str, AfterValidator(checked_endpoint)] | None = None
    region: Annotated[str, AfterValidator(checked_region)] | None = None
    timeout: Duration = timedelta(seconds=TIMEOUT_SECONDS)

    def server(self) -> Server:
        return Server.find(self.endpoint, self.region, self.timeout.total_seconds())


class MetricsSettings(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)


class NewTopicSettings(Section):
    automatic: bool = True
    partitions: int = Field(6, ge=1)
    replication_factor: int | None = Field(None, ge=1)  # None: 3, or as many brokers as exist.


class StreamSettings(Section):
    name: Topic = "rulecast"
    brokers: Annotated[tuple[str, ...], Field(min_length=1), Listed] = ("localhost:9092",)
    broker_timeout: Duration = timedelta(seconds=10)
    startup_timeout: Duration = timedelta(minutes=1)
    topics: Topics = ("requests",)
    anomalies_topic: Topic = "anomalies"
    storage: Annotated[str, BeforeValidator(_folder)] = "."
    time_field: FieldName | None = None
    secret_fields: FieldNames = DEFAULT_SECRET_FIELDS
    include_fields: FieldNames = ()
    group_by: FieldName | None = None
    kafka: Annotated[dict[str, str], BeforeValidator(_kafka_properties)] = Field({}, repr=False)
    oauth_hook: str | None = None
    schema_registry: Annotated[dict[str, str], BeforeValidator(flat_properties)] = Field(
        {}, repr=False
    )
    archive: ArchiveSettings = ArchiveSettings()
    s3: S3Settings = S3Settings()
    metrics: MetricsSettings = MetricsSettings()
    new_topics: NewTopicSettings = NewTopicSettings()

    @model_validator(mode="after")
    def _outputs_are_not_inputs(self) -> Any:
        for topic in self.output_topics:
            if topic in self.event_topics:
                raise ValueError(f"Rulecast writes to {topic!r}, so it cannot be an events topic")
        return self

    @model_validator(mode="after")
    def _groups_quote_no_secret(self) -> Any:
        for field in self.group_fields:
            if field in self.secrets:
                raise ValueError(f"group_by: {field!r} is a secret field, which is never quoted")
        return self

    @property
    def group_fields(self) -> set[str]:
        return {self.group_by} if self.group_by else set()

    def group_field(self, model: str) -> str | None:
        return self.group_by

    @property
    def all_topics(self) -> tuple[str, ...]:
        return self.event_topics + self.output_topics

    @property
    def output_topics(self) -> tuple[str, ...]:
        usual = self.anomalies_topic, self.control_topic, self.dead_letter_topic
        return usual + self.watcher_topics

    @property
    def event_topics(self) -> tuple[str, ...]:
        """Those that are archived."""
        return self.scored_topics

    @property
    def scored_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.topics))

    @property
    def watcher_topics(self) -> tuple[str, ...]:
        return ()

    @property
    def control_topic(self) -> str:
        return f"{self.name}-control"

    @property
    def dead_letter_topic(self) -> str:
        return f"{self.name}-dead-letters"

    @property
    def state_topic(self) -> str:
        return f"{self.name}-watcher-state"

    @property
    def windows_topic(self) -> str:
        return f"{self.name}-windows"

    @property
    def archive_folder(self) -> Place:
        return to_place(self.storage, self.s3.server) / f"{self.name}-archive"

    @property
    def versions_folder(self) -> Place:
        return to_place(self.storage, self.s3.server) / f"{self.name}-versions"

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.secret_fields)
