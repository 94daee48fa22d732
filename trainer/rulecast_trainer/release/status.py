"""The result of a model's latest training run, as a record on the control topic."""

from contextlib import suppress
from typing import Literal, NamedTuple, Self

import orjson

from rulecast_stream.kafka.control.topic import ControlEntry

STATUS, SERIES_STATUS, BASELINE_STATUS = "training", "forecasting", "learning"

Result = Literal["published", "shadowed", "unchanged", "held", "waiting", "failed"]


class TrainingStatus(NamedTuple):
    result: Result
    detail: str

    @classmethod
    def from_entry(cls, entry: ControlEntry) -> Self | None:
        with suppress(ValueError, LookupError, TypeError):
            content = orjson.loads(entry.value or b"")
            return cls(content["result"], str(content["detail"]))
        return None

    def to_entry(self, name: str, kind: str = STATUS) -> ControlEntry:
        return ControlEntry(kind, name, orjson.dumps({"format": 1} | self._asdict()))
