"""The `[trainer]` and `[models.NAME]` tables, and the options of one training run."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.values import as_number
from rulecast_stream.config.types import (
    CommaSeparated,
    Duration,
    DurationOrZero,
    FieldNames,
    Section,
    Topics,
)
from rulecast_stream.core.text import shorten, suggestion
from rulecast_stream.core.time import to_ms
from rulecast_stream.rules.document import Condition, FieldName

DEFAULT_ALERT_RATE = 0.001
DEFAULT_MAX_RULES = 12
MAX_LEARNED_RULES = 64
TEACHERS = ("forest", "lof", "knn")


def _check_teacher(name: str) -> str:
    if name not in TEACHERS and not name.lower().endswith(".onnx"):
        raise ValueError(
            f"should be forest, lof, knn or a file that ends in .onnx, got {shorten(name)}"
            f"{suggestion(name.lower(), TEACHERS)}"
        )
    return name


def _parse_rate(raw: object) -> object:
    if isinstance(raw, str) and (percent := as_number(raw.rstrip("% "))) is not None:
        return percent / 100 if "%" in raw else percent
    return raw


def _parse_time_ms(raw: object) -> int:
    if isinstance(raw, date):
        moment = raw if isinstance(raw, datetime) else datetime.combine(raw, time())
        return to_ms(moment)
    if (time_ms := read_time(raw.strip() if isinstance(raw, str) else raw)) is None:
        raise ValueError(f"needs a time such as '2027-01-31T12:00:00Z', got {shorten(raw)}")
    return time_ms


def _parse_period(raw: object) -> tuple[int, int]:
    ends = raw.split("/") if isinstance(raw, str) else raw
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError(
            f"needs a period such as '2027-01-31T12:00Z/2027-01-31T14:30Z', got {shorten(raw)}"
        )
    start_ms, end_ms = map(_parse_time_ms, ends)
    if end_ms <= start_ms:
        raise ValueError(f"a period must end after it starts, got {shorten(raw)}")
    return start_ms, end_ms


# From its start up to, but not including, its end.
IncidentPeriod = Annotated[tuple[int, int], BeforeValidator(_parse_period)]


class TrainingOptions(Section):
    """Shared by `rulecast.train`, `rulecast train` and each `[models.NAME]` table."""

    where: Annotated[tuple[Condition, ...], CommaSeparated] = ()
    fields: FieldNames = ()  # Learn from these alone; empty means all.
    include: FieldNames = ()  # Learn from these even if they look like ids, times or counters.
    exclude: FieldNames = ()
    alert_rate: Annotated[float, Field(gt=0, lt=0.5), BeforeValidator(_parse_rate)] | None = None
    alerts_per_day: float | None = Field(None, gt=0, allow_inf_nan=False)
    incidents: Annotated[tuple[IncidentPeriod, ...], CommaSeparated] = ()
    # None: short rules from a built-in teacher, and `auto` from the user's own.
    form: Literal["auto", "dnf", "scorecard"] | None = None
    max_rules: int | None = Field(None, ge=1, le=MAX_LEARNED_RULES)
    format: Literal[1, 2] | None = None  # The highest to write. None: the live document's, or 2.
    teacher: Annotated[str, AfterValidator(_check_teacher)] = "forest"
    guards: bool = True
    max_rows: int = Field(200_000, ge=1000, le=5_000_000)
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def learns_short_rules(self) -> bool:
        return self.form is None and self.teacher in TEACHERS

    @model_validator(mode="after")
    def _check_one_budget(self) -> Self:
        if self.alert_rate is not None and self.alerts_per_day is not None:
            raise ValueError("give alert_rate or alerts_per_day, not both")
        if self.format == 1 and any(condition.needs_format_2 for condition in self.where):
            raise ValueError("`where` has a condition of format 2, so format cannot be 1")
        return self

    @model_validator(mode="after")
    def _check_max_rules(self) -> Self:
        if self.max_rules is not None and self.form == "scorecard":
            raise ValueError("max_rules limits a DNF, so it cannot go with the form 'scorecard'")
        return self


class GateSettings(Section):
    min_fidelity: float = Field(0.5, ge=0, le=1)
    rate_factor: float = Field(3, gt=1)  # The alert rate may miss its budget by this factor.
    max_data_age: Duration = timedelta(days=1)
    recent: Duration = timedelta(hours=1)  # At least this much of the latest data is replayed.
    # From its opening, unless it is confirmed. Zero: no incident holds a candidate.
    incident_hold: DurationOrZero = timedelta(days=3)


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
