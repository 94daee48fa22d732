"""`Finding`: one piece of evidence from a detector. Incidents are made of these."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from rulecast_stream.rules.document import Condition
from rulecast_stream.windows.slices import SliceTest

Severity = Literal["info", "ticket", "page"]
SEVERITIES: tuple[Severity, ...] = ("info", "ticket", "page")


class Finding(BaseModel):
    """A detector repeats it at each step in which the cause is active and past its limit."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["entity", "surge", "rule", "band"]
    # What was checked, such as "address/failures". With `tests` it identifies the finding.
    check: str
    severity: Severity
    title: str  # A few words, such as "Failed requests from 198.18.4.7".
    reason: str  # The figures beside what is usual.
    window_ms: int  # The figures cover this long, up to the end of the step.
    actual: float
    usual: float  # What ordinary traffic would have given.
    # The events that it is about. An entity's first test names the entity.
    tests: tuple[SliceTest, ...] = ()
    conditions: tuple[Condition, ...] = ()  # The same for a declared series, which has no tests.
    is_drop: bool = False  # Events are missing, so it selects none. `tests` may say where.
