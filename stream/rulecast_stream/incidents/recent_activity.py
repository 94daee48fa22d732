"""The last steps of all traffic, in which an incident's start, events and signature are found."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from pydantic import BaseModel, PrivateAttr

from rulecast_stream.columns.columns import Mask
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.incidents.sampling import StoredActivity, sample
from rulecast_stream.windows.activity import NO_TEXTS, Activity, TextTable

HORIZON_MS = 90 * MINUTE_MS
_ROWS_A_MINUTE = 2000  # Past this, steps are kept as samples.
_MIN_STEP_ROWS = 200
_PRESENT_MS, _CALM_MS = 5 * MINUTE_MS, 10 * MINUTE_MS
_SURE_CALM = 12  # So many missing events are no chance.


class RecentActivity(BaseModel):
    step_ms: int
    first_ms: int = 0  # Of the first step ever seen.
    end_ms: int = 0
    steps: list[tuple[int, StoredActivity]] = []
    _whole: Activity | None = PrivateAttr(None)
    _strata: tuple[Activity, ...] = PrivateAttr(())

    def add(self, start_ms: int, activity: Activity, focus: Callable[[Activity], Mask]) -> None:
        """Of a busy step, only the rows that `focus` selects stay whole, until `sample_latest`."""
        self.first_ms = self.first_ms if self.end_ms else start_ms
        self.end_ms, self._whole = start_ms + self.step_ms, None
        if len(activity) > self._step_rows:
            rows = focus(activity)
            others = sample(activity.take(~rows) if rows.any() else activity, self._step_rows)
            self._strata = activity.take(rows).trimmed(), others.trimmed()
            activity = Activity.concatenate(self._strata)
        steps = self.steps
        steps.append((start_ms, activity))
        while steps[0][0] < self.end_ms - HORIZON_MS:
            del steps[0]

    def sample_latest(self) -> None:
        """Call once the latest step has been judged."""
        if self._strata:
            sampled = Activity.concatenate(sample(each, self._step_rows) for each in self._strata)
            self.steps[-1], self._whole, self._strata = (self.steps[-1][0], sampled), None, ()

    @property
    def _step_rows(self) -> int:
        return max(_ROWS_A_MINUTE * self.step_ms // MINUTE_MS, _MIN_STEP_ROWS)

    @property
    def start_ms(self) -> int:
        return max(self.first_ms, self.end_ms - HORIZON_MS)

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
        """When these rows of `whole` last rose to their present rate, or else the window's start.

        This is a cumulative sum of Poisson log-likelihood ratios, taken backwards.
        """
        size = (self.end_ms - self.start_ms) // self.step_ms
        ages = (self.end_ms - 1 - self.whole.starts_ms[rows]) // self.step_ms
        counts = np.bincount(ages, self.whole.events[rows], size)
        present = counts[: max(min(window_ms, _PRESENT_MS) // self.step_ms, 1)].mean()
        if present:
            usual = np.clip(np.median(counts), present / 1000, present / 4)
            sums = (counts * np.log(present / usual) - present + usual).cumsum().round(6)
            # A long calm ends the search, however large an earlier burst was.
            calm = max(present * _CALM_MS / self.step_ms, _SURE_CALM)
            sums[np.logical_or.accumulate(np.maximum.accumulate(sums) - sums > calm)] = -np.inf
            if (steps := int(sums.argmax()) + 1) < size:
                return self.end_ms - steps * self.step_ms
        return self.window_start(window_ms)

    def window_start(self, window_ms: int) -> int:
        return max(self.first_ms, self.end_ms - max(window_ms, self.step_ms))
