"""`SurgeBaseline`: what is usual for each slice of traffic, and for traffic as a whole."""

from pydantic import BaseModel, ConfigDict


class SurgeBaseline(BaseModel):
    model_config = ConfigDict(frozen=True)

    history_ms: int = 0  # How long a time it was learned from.

    def warming_up(self) -> list[str]:
        """What cannot be judged yet, as short phrases."""
        return []
