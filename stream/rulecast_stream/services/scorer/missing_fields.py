"""Warning when events have none of a model's fields, since its rules then never match."""

import logging
import time
from collections.abc import Sequence

from rulecast_stream.columns.columns import Columns, Mask

log = logging.getLogger(__name__)

_MIN_EVENTS = 10
# A field that was seen before may only be rare, so the warning waits this long.
_GRACE_SECONDS = 60
_REPEAT_SECONDS = 600
_CHECK_EVERY_SECONDS = 1
_FIELDS_NAMED = 5


class MissingFieldsMonitor:
    def __init__(self, model: str, fields: Sequence[str]) -> None:
        self.check_at = 0.0  # The monotonic time of the next check.
        self._model = model
        self._fields = fields
        self._events_without_fields = 0
        self._next_warning_at = self._seen_at = -float("inf")

    def check(self, columns: Columns, rows: Mask) -> None:
        """`rows` are the readable events of the model's topics."""
        now, slots = time.monotonic(), [columns.slots[field] for field in self._fields]
        if not slots or (columns.kinds[slots].any(axis=0) & rows).any():
            self._events_without_fields, self._seen_at, self.check_at = (
                0,
                now,
                now + _CHECK_EVERY_SECONDS,
            )
            return
        self._events_without_fields += int(rows.sum())
        is_due = now >= max(self._next_warning_at, self._seen_at + _GRACE_SECONDS)
        if is_due and self._events_without_fields >= _MIN_EVENTS:
            self._next_warning_at = now + _REPEAT_SECONDS
            named = ", ".join(self._fields[:_FIELDS_NAMED])
            if (more := len(self._fields) - _FIELDS_NAMED) > 0:
                named += f" and {more} more"
            log.warning(
                "None of the last %d events has any field that model %s reads (%s); "
                "check its topics and the events' field names",
                self._events_without_fields,
                self._model,
                named,
            )
