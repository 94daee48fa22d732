"""Activity as the table that the profile kernels read."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.detectors.entities import measures as m
from rulecast_stream.detectors.entities.kernels import profiles as kernels
from rulecast_stream.detectors.entities.kinds import EntityKind
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity
from rulecast_stream.windows.dimensions import Layout

_EVENTS = 2  # The column after the time and the flags.
_TOTALS = {"count": kernels.COUNT, "distinct": kernels.DISTINCT, "sum": kernels.SUM}
_FLAG_DIMENSIONS = dim.FAILED, dim.STATUS, dim.MARKS, dim.RULE
_MAX_SUM = 1e14  # Of one row.


class RowEncoder:
    """All kinds share one table, with a row's numbers side by side for the CPU's cache."""

    def __init__(self, kinds: Sequence[EntityKind], layout: Layout) -> None:
        read = dict.fromkeys((each.total, each.source) for kind in kinds for each in kind.measures)
        self._dimensions = [n for total, n in read if total == "distinct" and n in layout.field_of]
        self._sums = [name for total, name in read if total == "sum"]
        sources = [("count", "")]
        sources += [("distinct", name) for name in self._dimensions]
        sources += [("sum", name) for name in self._sums]
        self._columns = {source: column for column, source in enumerate(sources, _EVENTS)}
        self._read = {*self._dimensions, *_FLAG_DIMENSIONS, *(kind.dimension for kind in kinds)}

    def take(self, activity: Activity, rows: Indexes) -> Activity:
        """Some rows, with only the dimensions that entities read."""
        codes = {name: each for name, each in activity.codes.items() if name in self._read}
        return replace(activity, codes=codes, examples=activity.examples[:, :0]).take(rows)

    def plan(self, kind: EntityKind, ruled_fields: Collection[str] = ()) -> Indexes:
        """Where each of its measures is read. Routes take most room, so only a rule gets them."""
        plan = np.array(
            [
                (self._columns.get((each.total, each.source), -1), each.flag, _TOTALS[each.total])
                for each in kind.measures
            ]
        )
        first = kind.column(m.ROUTES)
        if not any(field in ruled_fields for field in kind.fields[first : first + len(m.WINDOWS)]):
            plan[kind.measures.index(m.ROUTES), kernels.COLUMN] = -1
        return plan

    def encode(self, activity: Activity, rare_marks: int) -> Indexes:
        codes = activity.codes
        table = np.empty((len(activity), _EVENTS + len(self._columns)), np.int64)
        table[:, kernels.TIME_S] = activity.starts_ms // 1000
        table[:, _EVENTS] = activity.events
        table[:, kernels.FLAGS] = _flags(activity, rare_marks)
        for name in self._dimensions:
            table[:, self._columns["distinct", name]] = codes.get(name, dim.ABSENT)
        for name in self._sums:
            sums = np.clip(np.nan_to_num(activity.sums.get(name, 0.0)), -_MAX_SUM, _MAX_SUM)
            table[:, self._columns["sum", name]] = np.rint(sums * kernels.SUM_SCALE)
        return table


def _flags(activity: Activity, rare_marks: int) -> Indexes:
    failures = np.where(activity[dim.STATUS] == 404, m.FAILED | m.NOT_FOUND, m.FAILED | m.REFUSED)
    flags: Indexes = failures * (activity[dim.FAILED] == 1)
    flags[np.maximum(activity[dim.MARKS], 0) & rare_marks != 0] |= m.ODD
    flags[activity[dim.RULE] >= 0] |= m.FLAGGED
    return flags
