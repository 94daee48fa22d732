"""What training found to be usual for entities. Their limits are rule documents beside it."""

from pydantic import BaseModel, ConfigDict, NonNegativeFloat

from rulecast_stream.detectors.entities.measures import WINDOWS

Figures = dict[str, NonNegativeFloat]  # By the field of a profile.


class FirstValueRates(BaseModel):
    """The chance that an entity that is known brings a new value in one step."""

    model_config = ConfigDict(frozen=True)

    overall: NonNegativeFloat = 0.0
    # The part of it that has one value or comes from one source, by that one's code.
    by_code: dict[int, NonNegativeFloat] = {}


class KindBaseline(BaseModel):
    model_config = ConfigDict(frozen=True)

    usual: Figures = {}  # The most that an ordinary entity reaches.
    own: dict[int, Figures] = {}  # The same for each busy but steady one, by its code.
    unlisted: Figures = {}  # The most that any other steady one can have had.
    regulars: tuple[int, ...] = ()  # The codes of those that come back most often.
    firsts: dict[str, FirstValueRates] = {}  # By measure.


class EntityBaseline(BaseModel):
    model_config = ConfigDict(frozen=True)

    history_ms: int = 0
    busiest_hour: int = 0  # The events of all clients in it.
    common_marks: tuple[str, ...] = ()
    kinds: dict[str, KindBaseline] = {}

    def warming_up(self) -> list[str]:
        waiting = [
            name for name, span_s in WINDOWS.items() if not has_limit(span_s, self.history_ms)
        ]
        return [f"limits for entities over {' and '.join(waiting)}"] if waiting else []


def has_limit(window_s: int, history_ms: int) -> bool:
    """A window needs a history of twice its length."""
    return history_ms >= 2 * 1000 * window_s
