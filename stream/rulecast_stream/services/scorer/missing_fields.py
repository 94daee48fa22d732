"""Saying so when events have none of a model's fields, which would otherwise look like calm."""

import logging
import time
from collections.abc import Sequence

from rulecast_stream.columns.columns import Columns, Mask

log = logging.getLogger(__name__)

_TELLING_EVENTS = 10
# Once a field has been seen, it may be one that few events have.
_PATIENCE_SECONDS = 60
_REPEAT_SECONDS = 600
_LOOK_EVERY_SECONDS = 1
_FIELDS_NAMED = 5


class MissingFieldsMonitor:
    def __init__(self, model: str, fields: Sequence[str]) -> None:
        self.look_at = 0.0  # On the monotonic clock. Batches before then need not be shown.
        self._model = model
        self._fields = fields
        self._bare_events = 0
        self._quiet_until = self._seen_at = -float("inf")

    def look(self, columns: Columns, rows: Mask) -> None:
        """`rows` are the readable events of the model's topics."""
        now, slots = time.monotonic(), [columns.slots[field] for field in self._fields]
        if not slots or (columns.kinds[slots].any(axis=0) & rows).any():
            self._bare_events, self._seen_at, self.look_at = 0, now, now + _LOOK_EVERY_SECONDS
            return
        self._bare_events += int(rows.sum())
        is_due = now >= max(self._quiet_until, self._seen_at + _PATIENCE_SECONDS)
        if is_due and self._bare_events >= _TELLING_EVENTS:
            self._quiet_until = now + _REPEAT_SECONDS
            named = ", ".join(self._fields[:_FIELDS_NAMED])
            if (more := len(self._fields) - _FIELDS_NAMED) > 0:
                named += f" and {more} more"
            log.warning(
                "None of the last %d events has any field that model %s reads (%s); "
                "check its topics and the events' field names",
                self._bare_events,
                self._model,
                named,
            )
