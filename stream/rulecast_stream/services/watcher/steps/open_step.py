"""The totals that have come for a step that is still open."""

from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.coarsening import MAX_STEP_ROWS, coarsen


class OpenStep:
    def __init__(self) -> None:
        self.rows = self.coarsened_rows = 0
        self._parts: list[Activity] = []
        self._merge_at_rows = MAX_STEP_ROWS

    def add(self, activity: Activity) -> None:
        self._parts.append(activity)
        self.rows += len(activity)
        if self.rows > self._merge_at_rows:
            self._parts = [whole := self.whole()]
            self.rows = len(whole)
            self._merge_at_rows = max(MAX_STEP_ROWS, self.rows + MAX_STEP_ROWS // 4)

    def whole(self) -> Activity:
        """Within the cap on a step's rows."""
        whole = Activity.concatenate(self._parts)
        if len(whole) > MAX_STEP_ROWS:
            whole = whole.merged()
        coarse = coarsen(whole, MAX_STEP_ROWS)
        self.coarsened_rows += len(whole) - len(coarse)
        return coarse
