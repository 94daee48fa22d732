"""The past of one kind of entity: its peaks by period, and what is usual by those."""

from collections import Counter
from collections.abc import Mapping
from itertools import groupby, product

import numpy as np

from rulecast_stream.columns.columns import Floats, Indexes
from rulecast_stream.detectors.entities.baseline import FirstValueRates, KindBaseline, has_limit
from rulecast_stream.detectors.entities.limits import ORDINARY_FAILURES, OWN_FACTOR, limit_of
from rulecast_stream.detectors.entities.measures import EVENTS, FAILURES, HOUR, REFUSALS, WINDOWS
from rulecast_stream.detectors.entities.peaks import Peaks
from rulecast_stream.detectors.entities.profiler import Profiler
from rulecast_stream.detectors.entities.result import sighting_codes
from rulecast_stream.windows.activity import Activity

_PERIODS = 24  # With more, periods double in length.
_MAX_PERIOD_HOURS = 8
_CROWD = 2
_MAX_OWN = 300
_MAX_OWN_RATIO = 3  # A single peak counts for at most this many times the next.
_MAX_RATES = 100
_REGULAR = 4  # Periods.
_RANK = 4  # So many entities, less one, may be attackers and change nothing.
# However many they are, they raise the usual most to at most this many times that of a lower rank.
_LOWER_RANK, _MAX_RATIO = 30, 4


class EntityHistory:
    def __init__(self, profiler: Profiler) -> None:
        self.kind, self._profiler = profiler.kind, profiler
        self._period_hours = 1
        self._peaks: dict[int, Peaks] = {}  # By the number of the period.
        # By measure and day: the events of known entities, and the new values by code and in all.
        self._firsts: dict[tuple[str, int], Counter[int | str]] = {}

    def add(self, hour: int, activity: Activity, table: Indexes) -> None:
        """Rows of one hour, in time order."""
        kind, codes = self.kind, activity[self.kind.dimension]
        for found in self._profiler.mark_firsts(activity, codes >= 0, table):
            counts = self._firsts.setdefault((found.measure.name, hour // 24), Counter())
            sightings = sighting_codes(kind, found, activity)
            counts.update(sightings[:, 1:3].ravel().tolist(), known=found.known, all=len(sightings))
        period = hour // self._period_hours
        peaks = self._peaks.get(period) or Peaks.empty(len(kind.fields))
        gates = peaks.floors.copy()
        for listed in self._profiler.store.add(codes, codes >= 0, table, gates):
            peaks = peaks.with_profiles(*listed)
            gates[:] = peaks.floors
        self._peaks[period] = peaks
        self._profiler.tidy(hour * 3600)

    def forget(self, before_hour: int) -> None:
        first = before_hour // self._period_hours
        self._peaks = {period: each for period, each in self._peaks.items() if period >= first}
        if len(self._peaks) > _PERIODS and self._period_hours < _MAX_PERIOD_HOURS:
            pairs = groupby(self._peaks.items(), lambda item: item[0] // 2)
            self._peaks = {at: Peaks.merge([each for _, each in pair]) for at, pair in pairs}
            self._period_hours *= 2
        self._firsts = {
            key: Counter(dict(_most_common(counts, 10 * _MAX_RATES)))
            for key, counts in self._firsts.items()
            if key[1] >= before_hour // 24
        }

    def learn(self, history_ms: int, caution: float) -> KindBaseline | None:
        kind, parts = self.kind, list(self._peaks.values())
        if not any(len(each.codes) or each.floors.any() for each in parts):
            return None
        codes, entities = np.unique(np.concatenate([p.codes for p in parts]), return_inverse=True)
        periods = np.repeat(list(self._peaks), [len(each.codes) for each in parts])
        values = np.concatenate([each.values for each in parts])
        floors = np.quantile([each.floors for each in parts], 0.75, axis=0, method="higher")
        windows = [
            at for at, span_s in enumerate(WINDOWS.values()) if has_limit(span_s, history_ms)
        ]
        # A single peak of volume was a job or a crawl, with the few failures that those bring.
        is_job = np.ones(len(codes), np.bool_)
        events, failures = (values[:, kind.column(each, HOUR)] for each in (EVENTS, FAILURES))
        is_job[entities[failures > ORDINARY_FAILURES * events]] = False
        usual, own = {}, np.zeros((len(codes), len(kind.fields)))
        nearness = np.zeros_like(own)  # Of an entity's own past to the common limit.
        for measure, window in product(kind.limited, windows):
            column = kind.column(measure, window)
            highest, again = _two_peaks(entities, periods, values[:, column], len(codes))
            most = usual[kind.fields[column]] = max(_usual_most(highest, again), floors[column])
            counts_failures = measure in (FAILURES, REFUSALS)
            supported = np.minimum(highest, _MAX_OWN_RATIO * again)
            own[:, column] = np.where(
                measure.is_volume | is_job & counts_failures, highest, supported
            )
            nearness[:, column] = own[:, column] / limit_of(measure, window, most, caution)
        by_measure = nearness.reshape(len(codes), len(kind.measures), len(WINDOWS)).max(axis=2)
        # One that is nearly always there is shared by many, and will grow with a crowd.
        visits = np.bincount(entities)
        by_measure *= OWN_FACTOR * np.where(2 * visits > len(parts), _CROWD, 1)[:, None]
        own *= (by_measure > 1).repeat(len(WINDOWS), axis=1) & (own > floors)
        return KindBaseline(
            usual=usual,
            own={
                int(codes[row]): {kind.fields[at]: own[row, at] for at in np.flatnonzero(own[row])}
                for row in _highest(by_measure.max(axis=1), 1)
            },
            unlisted={f: n for f, n in zip(kind.fields, floors, strict=True) if n and f in usual},
            regulars=tuple(codes[_highest(visits, _REGULAR - 1)].tolist()),
            firsts={each.name: self._rates(each.name) for each in kind.firsts},
        )

    def _rates(self, measure: str) -> FirstValueRates:
        total: Counter[int | str] = Counter()
        for (name, _), counts in self._firsts.items():
            if name == measure:
                total.update(counts)
        known, new = max(total.pop("known", 0), 1), total.pop("all", 0)
        common = _most_common(total, _MAX_RATES)
        by_code = {int(code): _short(count / known) for code, count in common if count > 1}
        return FirstValueRates(overall=_short(new / known), by_code=by_code)


def _highest(scores: Floats | Indexes, above: float) -> Indexes:
    return np.argsort(-scores, kind="stable")[: min(int((scores > above).sum()), _MAX_OWN)]


def _two_peaks(
    entities: Indexes, periods: Indexes, values: Floats, count: int
) -> tuple[Floats, Floats]:
    """By entity: its highest peak, and its highest in a period that is not next to that one."""
    rows = np.flatnonzero(values)
    rows = rows[np.argsort(values[rows], kind="stable")]
    highest, again, when = np.zeros(count), np.zeros(count), np.zeros(count, np.int64)
    # Of several assignments to one item the last holds, and that is the highest.
    highest[entities[rows]], when[entities[rows]] = values[rows], periods[rows]
    rows = rows[np.abs(periods[rows] - when[entities[rows]]) > 1]
    again[entities[rows]] = values[rows]
    return highest, again


def _usual_most(highest: Floats, again: Floats) -> float:
    """Peaks that an entity's own past explains do not count, so that giants hide nobody."""
    ranked = np.concatenate([-np.sort(-highest[highest > 2 * again]), np.zeros(_LOWER_RANK)])
    lower_rank = min(max(len(highest) // 20, _RANK), _LOWER_RANK)
    most = min(ranked[_RANK - 1], _MAX_RATIO * max(ranked[lower_rank - 1], 1))
    # Where most entities are steady, a newcomer is compared with them.
    return float(max(most, np.sort(highest)[(len(highest) - 1) // 2] if len(highest) else 0))


def _most_common(counts: Mapping[int | str, int], limit: int) -> list[tuple[int | str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], isinstance(item[0], int), item[0]))[
        :limit
    ]


def _short(rate: float) -> float:
    return float(f"{rate:.3g}")
