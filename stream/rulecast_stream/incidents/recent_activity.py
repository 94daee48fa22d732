"""The last steps of all traffic, in which an incident's start, events and signature are found."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, PrivateAttr

from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.incidents.sampling import StoredActivity, sample
from rulecast_stream.windows.activity import NO_TEXTS, Activity, TextTable

HORIZON_MS = 90 * MINUTE_MS
_ROWS_A_MINUTE = 2000  # Past this, earlier steps are kept as samples.
_MIN_CHANGE = 4.0  # The log-likelihood ratio from which a rate has visibly changed.


class RecentActivity(BaseModel):
    step_ms: int
    first_ms: int | None = None  # Of the first step ever seen.
    end_ms: int = 0
    steps: list[tuple[int, StoredActivity]] = []
    _whole: Activity | None = PrivateAttr(None)

    def add(self, start_ms: int, activity: Activity) -> None:
        self.end_ms, self._whole = start_ms + self.step_ms, None
        if self.first_ms is None:
            self.first_ms = start_ms
        steps = self.steps
        steps.append((start_ms, activity))
        while steps[0][0] < self.end_ms - HORIZON_MS:
            del steps[0]

    def sample_latest(self) -> None:
        """Call once the latest step has been judged in full."""
        start_ms, activity = self.steps[-1]
        if len(activity) > (size := _ROWS_A_MINUTE * self.step_ms // MINUTE_MS):
            self.steps[-1], self._whole = (start_ms, sample(activity, size)), None

    @property
    def start_ms(self) -> int:
        return max(self.first_ms or 0, self.end_ms - HORIZON_MS)

    @property
    def latest(self) -> Activity:
        return self.steps[-1][1]

    @property
    def whole(self) -> Activity:
        """Every step, with no texts: merging their tables would cost more than all else."""
        if self._whole is None:
            parts = (replace(activity, texts=NO_TEXTS, sums={}) for _, activity in self.steps)
            self._whole = Activity.concatenate(parts)
        return self._whole

    def with_texts(self, rows: Activity) -> Activity:
        """Give rows of `whole` their texts."""
        first_ms = rows.starts_ms.min(initial=self.end_ms)
        tables = {id(each.texts): each.texts for ms, each in self.steps if ms >= first_ms}
        used = [replace(rows, texts=table).trimmed().texts for table in tables.values()]
        return replace(rows, texts=TextTable.merge(used))

    def text_of(self, code: int) -> str | None:
        found = (activity.texts.get(code) for _, activity in reversed(self.steps))
        return next((text for text in found if text is not None), None)

    def onset(self, rows: Mask, window_ms: int) -> int:
        """When these rows of `whole` became more frequent, or else when the window began."""
        size = (self.end_ms - self.start_ms) // self.step_ms
        steps = (self.whole.starts_ms[rows] - self.start_ms) // self.step_ms
        counts = np.bincount(steps, self.whole.events[rows], size)
        total, earlier = counts.sum(), counts.cumsum()[:-1]
        if total and size > 1:
            lengths = np.arange(1, size)
            before, after = earlier / lengths, (total - earlier) / (size - lengths)
            fit = earlier * np.log(before + 1e-12) + (total - earlier) * np.log(after + 1e-12)
            gain = np.where(after > before, fit - total * np.log(total / size), 0)
            if gain.max() >= _MIN_CHANGE:
                return self.start_ms + (int(gain.argmax()) + 1) * self.step_ms
        return self.window_start(window_ms)

    def window_start(self, window_ms: int) -> int:
        return max(self.first_ms or 0, self.end_ms - max(window_ms, self.step_ms))
