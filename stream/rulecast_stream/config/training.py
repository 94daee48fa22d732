"""The `[trainer]` and `[models.NAME]` tables, and the options of one training run."""

from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.columns.values import as_number
from rulecast_stream.config.types import CommaSeparated, Duration, FieldNames, Section, Topics
from rulecast_stream.core.text import shorten, suggestion
from rulecast_stream.core.time import to_ms
from rulecast_stream.rules.document import Condition, FieldName

DEFAULT_ALERT_RATE = 0.001
TEACHERS = ("forest", "lof", "knn")


def _teacher(name: str) -> str:
    if name not in TEACHERS and not name.lower().endswith(".onnx"):
        raise ValueError(
            f"should be forest, lof, knn or a file that ends in .onnx, got {shorten(name)}"
            f"{suggestion(name.lower(), TEACHERS)}"
        )
    return name


def _share(written: object) -> object:
    if isinstance(written, str) and (percent := as_number(written.rstrip("% "))) is not None:
        return percent / 100 if "%" in written else percent
    return written


def _moment_ms(written: object) -> int:
    if isinstance(written, date):
        moment = written if isinstance(written, datetime) else datetime.combine(written, time())
        return to_ms(moment)
    if (time_ms := read_time(written.strip() if isinstance(written, str) else written)) is None:
        raise ValueError(f"needs a time such as '2027-01-31T12:00:00Z', got {shorten(written)}")
    return time_ms


def _period(written: object) -> tuple[int, int]:
    ends = written.split("/") if isinstance(written, str) else written
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise ValueError(
            f"needs a period such as '2027-01-31T12:00Z/2027-01-31T14:30Z', got {shorten(written)}"
        )
    start_ms, end_ms = map(_moment_ms, ends)
    if end_ms <= start_ms:
        raise ValueError(f"a period must end after it starts, got {shorten(written)}")
    return start_ms, end_ms


# From its start up to, but not including, its end.
IncidentPeriod = Annotated[tuple[int, int], BeforeValidator(_period)]


class TrainingOptions(Section):
    """Shared by `rulecast.train`, `rulecast train` and each `[models.NAME]` table."""

    where: Annotated[tuple[Condition, ...], CommaSeparated] = ()
    fields: FieldNames = ()  # Learn from these alone; none stands for all.
    include: FieldNames = ()  # Learn from these even if they look like ids, times or counters.
    exclude: FieldNames = ()
    alert_rate: Annotated[float, Field(gt=0, lt=0.5), BeforeValidator(_share)] | None = None
    alerts_per_day: float | None = Field(None, gt=0, allow_inf_nan=False)
    incidents: Annotated[tuple[IncidentPeriod, ...], CommaSeparated] = ()
    form: Literal["auto", "dnf", "scorecard"] = "auto"
    teacher: Annotated[str, AfterValidator(_teacher)] = "forest"
    guards: bool = True
    max_rows: int = Field(200_000, ge=1000, le=5_000_000)
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.alert_rate is not None and self.alerts_per_day is not None:
            raise ValueError("give alert_rate or alerts_per_day, not both")
        return self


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
