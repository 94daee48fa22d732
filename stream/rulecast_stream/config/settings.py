"""The root of the settings tree, and its small tables. Every process and command reads it."""

import os
from datetime import timedelta
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    model_validator,
)

from rulecast_stream.columns.addresses import block_of
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.config.credentials import resolve
from rulecast_stream.config.entities import Entities
from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.incidents import IncidentSettings
from rulecast_stream.config.roles import Roles
from rulecast_stream.config.series import SeriesSettings
from rulecast_stream.config.training import ModelSettings, TrainerSettings
from rulecast_stream.config.types import (
    CommaSeparated,
    Duration,
    FieldNames,
    Section,
    Topic,
    Topics,
    flat_properties,
    hours_or_days,
)
from rulecast_stream.core.errors import InvalidSettings
from rulecast_stream.rules.document import DEFAULT_MODEL, FieldName, Name
from rulecast_stream.storage.locations import Location, s3_address, to_location
from rulecast_stream.storage.s3.server import (
    TIMEOUT_SECONDS,
    S3Server,
    checked_endpoint,
    checked_region,
)

MAX_SERIES = 1000
_MIN_HASH_KEY_CHARS = 16

# A value for any of these would lose events or anomalies, so Rulecast sets them itself.
_RESERVED_PROPERTIES = {
    "group.id": "set 'name' instead",
    "auto.offset.reset": "use --from",
    "enable.auto.commit": "offsets move only after their outputs are durable",
    "enable.auto.offset.store": "offsets move only after their outputs are durable",
    "enable.partition.eof": "it tells when the control topic is fully read",
    "allow.auto.create.topics": "a control topic made by accident would expire its rules",
    "delivery.report.only.error": "offsets move only after good delivery reports",
    "transactional.id": "it uses no transactions",
}


def _check_storage(raw: object) -> object:
    if isinstance(raw, str | os.PathLike):
        s3_address(raw := os.fspath(raw))
    return raw


def _check_block(block: str) -> str:
    block_of(block)
    return block


def _kafka_properties(raw: object) -> dict[str, str]:
    properties = flat_properties(raw)
    for name in properties.keys() & _RESERVED_PROPERTIES.keys():
        raise ValueError(f"Rulecast sets {name!r} itself: {_RESERVED_PROPERTIES[name]}")
    for name in ("acks", "request.required.acks"):
        if properties.get(name) == "0":
            raise ValueError(f"with {name} = 0 nothing tells whether an anomaly was delivered")
    return properties


def _spark_properties(raw: dict[str, str]) -> dict[str, str]:
    properties = {f"spark.{key.removeprefix('spark.')}": value for key, value in raw.items()}
    if properties.get("spark.master", "").startswith("sc://"):
        raise ValueError("master needs a master's address; Spark Connect (sc://) is not supported")
    return properties


SparkProperties = Annotated[
    dict[str, str], BeforeValidator(flat_properties), AfterValidator(_spark_properties)
]


class ArchiveSettings(Section):
    max_file_mb: float = Field(128, gt=0, le=1024)  # Of events as JSON, before compression.
    max_file_age: Duration = timedelta(minutes=1)
    max_columns: int = Field(1000, ge=0, le=10_000)
    keep: Annotated[Duration, BeforeValidator(hours_or_days)] | None = None  # None: for ever.


class S3Settings(Section):
    endpoint: Annotated[str, AfterValidator(checked_endpoint)] | None = None
    region: Annotated[str, AfterValidator(checked_region)] | None = None
    timeout: Duration = timedelta(seconds=TIMEOUT_SECONDS)

    def server(self) -> S3Server:
        return S3Server.find(self.endpoint, self.region, self.timeout.total_seconds())


class MetricsSettings(Section):
    host: str = "127.0.0.1"
    port: int | None = Field(None, ge=0, le=65535)


class NewTopicSettings(Section):
    automatic: bool = True
    partitions: int = Field(6, ge=1)
    replication_factor: int | None = Field(None, ge=1)  # None: 3, or as many brokers as exist.


class Settings(Section):
    name: Topic = "rulecast"
    brokers: Annotated[tuple[str, ...], Field(min_length=1), CommaSeparated] = ("localhost:9092",)
    broker_timeout: Duration = timedelta(seconds=10)
    startup_timeout: Duration = timedelta(minutes=1)
    topics: Topics = ("requests",)
    anomalies_topic: Topic = "anomalies"
    storage: Annotated[str, BeforeValidator(_check_storage)] = "."
    time_field: FieldName | None = None
    fields: Roles = Roles()
    trusted_proxies: Annotated[
        tuple[Annotated[str, AfterValidator(_check_block)], ...], CommaSeparated
    ] = ()
    secret_fields: FieldNames = ()
    hashed_fields: FieldNames = ()
    not_secret_fields: FieldNames = ()
    hash_key: str | None = Field(None, repr=False)
    include_fields: FieldNames = ()
    group_by: FieldName | None = None
    json_parser: Literal["fast", "orjson"] = "fast"  # `load_settings` puts it into effect.
    kafka: Annotated[dict[str, str], BeforeValidator(_kafka_properties)] = Field({}, repr=False)
    oauth_hook: str | None = None
    schema_registry: Annotated[dict[str, str], BeforeValidator(flat_properties)] = Field(
        {}, repr=False
    )
    archive: ArchiveSettings = ArchiveSettings()
    s3: S3Settings = S3Settings()
    metrics: MetricsSettings = MetricsSettings()
    new_topics: NewTopicSettings = NewTopicSettings()
    series: dict[Topic, SeriesSettings] = Field({}, max_length=MAX_SERIES)
    entities: Entities = Field({})
    incidents: IncidentSettings = IncidentSettings()
    engine: Literal["local", "spark"] = "local"
    spark: SparkProperties = Field({}, repr=False)
    trainer: TrainerSettings = TrainerSettings()
    models: dict[Name, ModelSettings] = Field({DEFAULT_MODEL: ModelSettings()})

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_default_model(cls, raw: object) -> object:
        """Where only series name topics, the default model would have none to learn from."""
        if not isinstance(raw, dict) or raw.keys() & {"models", "topics"}:
            return raw
        series = raw.get("series")
        tables = list(series.values()) if isinstance(series, dict) else []
        if tables and all(isinstance(table, dict) and "topics" in table for table in tables):
            return raw | {"models": {}}
        return raw

    @model_validator(mode="before")
    @classmethod
    def _take_time_from_fields(cls, raw: object) -> object:
        """`fields.time` is another name for `time_field`, so that all processes agree on it."""
        fields = raw.get("fields") if isinstance(raw, dict) else None
        if not isinstance(raw, dict) or not isinstance(fields, dict):
            return raw
        if not isinstance(time := fields.get("time"), str) or time in ("", "false"):
            return raw
        if raw.get("time_field") not in (None, time):
            raise ValueError("'time_field' and 'fields.time' name different fields; keep one")
        return raw | {"time_field": time}

    @model_validator(mode="after")
    def _check_outputs_are_not_inputs(self) -> Self:
        for topic in self.output_topics:
            if topic in self.event_topics:
                raise ValueError(f"Rulecast writes to {topic!r}, so it cannot be an events topic")
        return self

    @model_validator(mode="after")
    def _check_no_secret_is_quoted(self) -> Self:
        for field in (self.group_by, *(model.group_by for model in self.models.values())):
            if field and self.secrets.is_dropped(field):
                raise ValueError(
                    f"group_by: {field!r} is a secret field, which is never quoted; "
                    "list it in hashed_fields to use its keyed hash"
                )
        for name, entity in self.entities.items():
            dropped = filter(self.secrets.is_dropped, entity.text_fields)
            for field in (*dropped, *(each for each in entity.sums if each in self.secrets)):
                raise ValueError(
                    f"entities.{name}: {field!r} is a secret field, which is never counted; "
                    "list it in hashed_fields to count its keyed hash, or in not_secret_fields"
                )
        for name, series in self.series.items():
            try:
                series.refuse_secrets(self.secrets)
            except ValueError as error:
                raise ValueError(f"series.{name}: {error}") from None
        return self

    @model_validator(mode="after")
    def _check_no_model_is_an_entity(self) -> Self:
        for name in filter(is_entity_model, self.models):
            raise ValueError(f"models: a name such as {name!r} is kept for an entity's limits")
        return self

    @model_validator(mode="after")
    def _check_has_models_or_series(self) -> Self:
        if not self.models and not self.series:
            raise ValueError("'models' may be empty only if there are series")
        return self

    @property
    def needs_models(self) -> bool:
        """False if the settings name series and no models: the default model is then optional."""
        return "models" in self.model_fields_set or not self.series

    def group_field(self, model: str) -> str | None:
        return (self.models[model].group_by if model in self.models else None) or self.group_by

    def topics_of(self, model: str) -> tuple[str, ...]:
        return self.models[model].topics or self.topics

    def topics_of_series(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.series[name].topics or self.topics))

    @property
    def all_topics(self) -> tuple[str, ...]:
        return self.event_topics + self.output_topics

    @property
    def output_topics(self) -> tuple[str, ...]:
        always = self.anomalies_topic, self.control_topic, self.dead_letter_topic
        return always + self.watcher_topics

    @property
    def event_topics(self) -> tuple[str, ...]:
        """Every input topic. All of them are archived and watched."""
        return tuple(dict.fromkeys(self._named_topics + self.scored_topics + self.series_topics))

    @property
    def scored_topics(self) -> tuple[str, ...]:
        """A topic that a series reads and no model does is left out: no rules would ever come."""
        named = (topic for topic in self._named_topics if topic not in self.series_topics)
        of_models = [topic for model in self.models for topic in self.topics_of(model)]
        return tuple(dict.fromkeys([*named, *of_models]))

    @property
    def series_topics(self) -> tuple[str, ...]:
        named = (topic for name in self.series for topic in self.topics_of_series(name))
        return tuple(dict.fromkeys(named))

    @property
    def _named_topics(self) -> tuple[str, ...]:
        """The default topic counts only where a model or a series falls back on it."""
        return self.topics if "topics" in self.model_fields_set else ()

    @property
    def watcher_topics(self) -> tuple[str, ...]:
        """The topics that only the watcher writes."""
        always = self.incidents_topic, self.state_topic, self.totals_topic, self.snapshots_topic
        return (*always, self.windows_topic) if self.series else always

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
    def incidents_topic(self) -> str:
        return f"{self.name}-incidents"

    @property
    def totals_topic(self) -> str:
        return f"{self.name}-totals"

    @property
    def snapshots_topic(self) -> str:
        return f"{self.name}-snapshots"

    @property
    def windows_topic(self) -> str:
        return f"{self.name}-windows"

    @property
    def archive_folder(self) -> Location:
        return to_location(self.storage, self.s3.server) / f"{self.name}-archive"

    @property
    def versions_folder(self) -> Location:
        return to_location(self.storage, self.s3.server) / f"{self.name}-versions"

    @property
    def keys_folder(self) -> Location:
        return to_location(self.storage, self.s3.server) / f"{self.name}-keys"

    @cached_property
    def secrets(self) -> Secrets:
        secrets = Secrets(self.secret_fields, self.hashed_fields, self.not_secret_fields)
        if self.hash_key:
            key = resolve({"hash_key": self.hash_key}, "settings")["hash_key"].strip()
            if len(key) < _MIN_HASH_KEY_CHARS:
                raise InvalidSettings(f"hash_key needs {_MIN_HASH_KEY_CHARS} or more characters")
            secrets.keyed_hash.use_key(key.encode())
        return secrets
