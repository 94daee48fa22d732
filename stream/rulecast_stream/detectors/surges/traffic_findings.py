"""Findings about the volume of traffic, which say where a change lies if it lies somewhere."""

from collections.abc import Sequence

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.bands.alerts import format_duration
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.main_parts import MissingPart
from rulecast_stream.detectors.surges.step_rows import section_of
from rulecast_stream.detectors.surges.surge import count_clients, select_rows, trait_tests
from rulecast_stream.detectors.surges.surge_findings import name_of
from rulecast_stream.detectors.surges.traffic_tracker import TrafficChange
from rulecast_stream.detectors.surges.traits import SliceKey
from rulecast_stream.windows.activity import TextTable
from rulecast_stream.windows.slices import SliceTest, equal_to

_NARROW_SHARE = 0.7
_ANONYMOUS_FLOOD = 10  # With no clients to follow, only its size tells a flood from a crowd.


class TrafficWriter:
    """`names` holds those of the main parts, since a step that lacks one lacks its text too."""

    def __init__(self, place: str, names: dict[int, str]) -> None:
        self._place, self.names = place, names

    def name_parts(self, keys: Sequence[SliceKey], rows: Indexes, texts: TextTable) -> None:
        names = {}
        for key in keys:
            if name := self.names.get(_code(key)):
                names[_code(key)] = name
            elif len(routes := rows[r.ROUTE_OF, select_rows(key, rows)]):
                is_section = key.place == r.SECTION
                name = name_of(texts, int(routes.min()) if is_section else key.code or key.value)
                names[_code(key)] = f"{section_of(name)}/*" if is_section else name
        self.names = names

    def drop(self, change: TrafficChange, end_ms: int, part: MissingPart | None) -> Finding:
        if part and change.events and (where := self._where(part.key)):
            remark, tests = f". What is missing is the traffic {where}", self._tests(part.key)
            return _finding(change, end_ms, f"Traffic dropped {where}", remark, tests)
        return _finding(change, end_ms, "Traffic dropped" if change.events else "No traffic")

    def gone(self, part: MissingPart, end_ms: int) -> Finding | None:
        if not (where := self._where(part.key)):
            return None
        window_ms = end_ms - round(part.start * MINUTE_MS)
        return Finding(
            kind="band",
            check="traffic/gone",
            severity="page",
            title=f"Traffic dropped {where}",
            reason=f"Traffic {where} has been {part.clients / part.expected:.0%} of the usual for "
            f"{format_duration(window_ms)}, while the rest goes on",
            window_ms=window_ms,
            actual=part.clients,
            usual=part.expected,
            tests=self._tests(part.key),
            is_drop=True,
        )

    def _where(self, key: SliceKey) -> str | None:
        name = self.names.get(_code(key))
        return name and {r.COUNTRY: "from ", r.AGENT: "with agent "}.get(key.trait, "on ") + name

    def _tests(self, key: SliceKey) -> tuple[SliceTest, ...]:
        return (equal_to(self._place, key.code),) if key.place == r.ROUTE else trait_tests(key)


def _code(key: SliceKey) -> int:
    """A section and a route can have the same text."""
    return (key.code or key.value) ^ key.kind


def rise_finding(change: TrafficChange, end_ms: int, rows: Indexes) -> Finding:
    sampled = rows[r.WEIGHT_OF] > 0
    everyone, narrow, anonymous = (
        count_clients(rows, sampled & chosen)[0]
        for chosen in (sampled, rows[r.NARROW_OF] > 0, rows[r.CLIENT_OF] < 0)
    )
    if 2 * anonymous > everyone and change.events >= _ANONYMOUS_FLOOD * change.usual_events:
        return _finding(change, end_ms, "Flood of traffic")
    if narrow >= _NARROW_SHARE * everyone:
        return _finding(change, end_ms, "Flood of traffic", ". Most clients call only one thing")
    return _finding(change, end_ms, "More traffic").model_copy(update={"severity": "info"})


def _finding(
    change: TrafficChange,
    end_ms: int,
    title: str,
    remark: str = "",
    tests: tuple[SliceTest, ...] = (),
) -> Finding:
    window_ms = end_ms - change.start_ms
    return Finding(
        kind="band",
        check="traffic/drop" if change.is_drop else "traffic/rise",
        severity="page",
        title=title,
        reason=f"{pluralize(round(change.events), 'event')} in {format_duration(window_ms)}; "
        f"about {change.usual_events:,.0f} expected{remark}",
        window_ms=window_ms,
        actual=change.events,
        usual=change.usual_events,
        tests=tests,
        is_drop=change.is_drop,
    )
