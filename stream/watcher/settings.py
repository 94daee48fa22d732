"""The series, on top of the settings that every process has."""

from typing import Self

from pydantic import Field, model_validator

from stream.bands.settings import SeriesSettings
from stream.settings import StreamSettings, Topic

MAX_SERIES = 1000


class WatcherSettings(StreamSettings):
    series: dict[Topic, SeriesSettings] = Field({}, max_length=MAX_SERIES)

    @model_validator(mode="after")
    def _series_use_no_secret(self) -> Self:
        for name, series in self.series.items():
            try:
                series.refuse_secrets(self.secrets)
            except ValueError as error:
                raise ValueError(f"series.{name}: {error}") from None
        return self

    def topics_of_series(self, name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.series[name].topics or self.topics))

    @property
    def watched_topics(self) -> tuple[str, ...]:
        named = (topic for name in self.series for topic in self.topics_of_series(name))
        return tuple(dict.fromkeys(named))

    @property
    def event_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.scored_topics + self.watched_topics))

    @property
    def watcher_topics(self) -> tuple[str, ...]:
        return (self.state_topic, self.windows_topic) if self.series else ()
