"""How a model's latest training run ended. It is on the control topic so that anyone can ask."""

from contextlib import suppress
from typing import Literal, NamedTuple, Self

import orjson

from rulecast_stream.kafka.control.topic import ControlEntry

STATUS, SERIES_STATUS = "training", "forecasting"

Result = Literal["published", "shadowed", "unchanged", "held", "waiting", "failed"]


class TrainingStatus(NamedTuple):
    result: Result
    detail: str

    @classmethod
    def of(cls, entry: ControlEntry) -> Self | None:
        with suppress(ValueError, LookupError, TypeError):
            written = orjson.loads(entry.value or b"")
            return cls(written["result"], str(written["detail"]))
        return None

    def to_entry(self, name: str, kind: str = STATUS) -> ControlEntry:
        return ControlEntry(kind, name, orjson.dumps({"format": 1} | self._asdict()))
