"""The `[incidents]` table: how often traffic is judged, and when an incident ends."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from rulecast_stream.config.types import Duration, DurationOrZero, Section, hours_or_days
from rulecast_stream.core.time import MILLISECOND

_MINUTE = timedelta(minutes=1)


class IncidentSettings(Section):
    step: Duration = _MINUTE
    grace: DurationOrZero = timedelta(seconds=10)
    resolve_after: Duration = timedelta(minutes=30)
    shards: int = Field(6, ge=1, le=64)  # The most watchers that can share the judging of entities.
    # None: 30 days, or the longest history that any training reads.
    keep: Annotated[Duration, BeforeValidator(hours_or_days)] | None = None

    @model_validator(mode="after")
    def _check_step(self) -> Self:
        if _MINUTE % self.step or self.step < timedelta(seconds=1):
            raise ValueError("'step' should be at least 1s and divide a minute, such as '15s'")
        return self

    @property
    def step_ms(self) -> int:
        return self.step // MILLISECOND

    @property
    def grace_ms(self) -> int:
        return self.grace // MILLISECOND
