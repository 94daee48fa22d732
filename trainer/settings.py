"""The settings of the trainer, on top of those that it shares with the online processes."""

from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stream.rules.document import DEFAULT_MODEL, FieldName, Name
from stream.settings import Duration, Section, Topics, flat_properties
from stream.watcher.settings import WatcherSettings
from trainer.options import TrainingOptions

if TYPE_CHECKING:
    from trainer.engines.engine import Engine


def _spark_properties(written: dict[str, str]) -> dict[str, str]:
    properties = {f"spark.{key.removeprefix('spark.')}": value for key, value in written.items()}
    if properties.get("spark.master", "").startswith("sc://"):
        raise ValueError("master needs a master's address; Spark Connect (sc://) is not supported")
    return properties


SparkProperties = Annotated[
    dict[str, str], BeforeValidator(flat_properties), AfterValidator(_spark_properties)
]


class GateSettings(Section):
    min_fidelity: float = Field(0.5, ge=0, le=1)
    rate_factor: float = Field(3, gt=1)  # How many times above or below its budget is too far.
    max_data_age: Duration = timedelta(days=1)
    recent: Duration = timedelta(hours=1)  # At least this much of the latest data is replayed.


class TrainerSettings(Section):
    interval: Duration = timedelta(hours=1)
    retry: Duration = timedelta(minutes=1)  # For a model that has no rules yet, or that failed.


class ModelSettings(TrainingOptions):
    topics: Topics | None = None  # None: the top-level `topics`.
    window: Duration = timedelta(days=7)
    data: str | None = None  # None: our own archive.
    shadow: bool = False
    group_by: FieldName | None = None
    gate: GateSettings = GateSettings()


class Settings(WatcherSettings):
    engine: Literal["local", "spark"] = "local"
    spark: SparkProperties = Field({}, repr=False)
    trainer: TrainerSettings = TrainerSettings()
    models: dict[Name, ModelSettings] = Field({DEFAULT_MODEL: ModelSettings()})

    @model_validator(mode="before")
    @classmethod
    def _no_model_without_a_topic(cls, written: object) -> object:
        """Where only series name topics, the default model would have none to learn from."""
        if not isinstance(written, dict) or written.keys() & {"models", "topics"}:
            return written
        series = written.get("series")
        tables = list(series.values()) if isinstance(series, dict) else []
        if tables and all(isinstance(table, dict) and "topics" in table for table in tables):
            return written | {"models": {}}
        return written

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.models and not self.series:
            raise ValueError("'models' may be empty only if there are series")
        return self

    def open_engine(self) -> "AbstractContextManager[Engine]":
        """Spark starts with the first scan, and gives its executors back when the block ends."""
        from trainer.engines.engine import open_engine

        return open_engine(self.engine, self.spark, self.startup_timeout.total_seconds())

    @property
    def needs_models(self) -> bool:
        """Someone who names only series has not asked for the default model."""
        return "models" in self.model_fields_set or not self.series

    @property
    def group_fields(self) -> set[str]:
        of_models = {model.group_by for model in self.models.values() if model.group_by}
        return super().group_fields | of_models

    def group_field(self, model: str) -> str | None:
        return (self.models[model].group_by if model in self.models else None) or self.group_by

    def topics_of(self, model: str) -> tuple[str, ...]:
        return self.models[model].topics or self.topics

    @property
    def event_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._named_topics + super().event_topics))

    @property
    def scored_topics(self) -> tuple[str, ...]:
        """A topic that a series reads and no model does is left out: no rules would ever come."""
        named = (topic for topic in self._named_topics if topic not in self.watched_topics)
        of_models = [topic for model in self.models for topic in self.topics_of(model)]
        return tuple(dict.fromkeys([*named, *of_models]))

    @property
    def _named_topics(self) -> tuple[str, ...]:
        """The default topic counts only where a model or a series falls back on it."""
        return self.topics if "topics" in self.model_fields_set else ()
