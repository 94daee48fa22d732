"""A surge as a finding: its tests, its title and its reason."""

from collections.abc import Mapping

import numpy as np

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.core.text import one_line
from rulecast_stream.core.time import MINUTE_MS
from rulecast_stream.detectors.bands.alerts import format_duration
from rulecast_stream.detectors.finding import Finding
from rulecast_stream.detectors.surges.kernels import records as r
from rulecast_stream.detectors.surges.slice_tracker import SliceTracker
from rulecast_stream.detectors.surges.step_rows import section_of
from rulecast_stream.detectors.surges.surge import Surge, select_rows, trait_tests
from rulecast_stream.detectors.surges.traits import TRAITS, SliceKey
from rulecast_stream.rules.sentences import format_marks
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import TextTable
from rulecast_stream.windows.dimensions import BUCKET_EDGES, Layout
from rulecast_stream.windows.slices import SliceTest, equal_to

_MAX_SECTION_ROUTES = 300
_MAX_NAME_CHARS = 80
_NEARLY_ALL = 0.85
_LOCAL = 5  # This many clients on one route are not there by chance.
# For each trait: the title, and what its clients did.
_WORDS = {
    r.ERROR: ("Server errors{on}", "got a 5xx status{on}"),
    r.ERROR_STATUS: ("Status {value}{on}", "got status {value}{on}"),
    r.FAILED: ("Failures{on} across many clients", "had a failure{on}"),
    r.FAILED_STATUS: ("Status {value}{on} across many clients", "got status {value}{on}"),
    r.NOT_FOUND: ("Status 404{on} across many clients", "got status 404{on}"),
    r.REDIRECT: ("Redirects{on}", "got status {value}{on}"),
    r.SLOW: ("Slow answers{on}", "had {field} of {value} or more{on}"),
    r.LARGE: ("Large answers{on}", "had {field} of {value} or more{on}"),
    r.SMALL: ("Small answers{on}", "had {field} under {value}{on}"),
    r.MARK: ("Odd punctuation from many clients", "sent {value} in a URL"),
    r.RULE: ("A rule flags many clients", "were flagged for {value}"),
    r.COUNTRY: ("{crowd} from {value}{on}", "came from {value}{on}"),
    r.AGENT: ("{crowd} with agent {value}{on}", "had the agent {value}{on}"),
    r.ANY: ("{crowd}{on}", "called {place}"),
}


def name_of(texts: TextTable, code: int) -> str:
    text = one_line(texts.get(code) or "(unknown)")
    return text if len(text) <= _MAX_NAME_CHARS else text[: _MAX_NAME_CHARS - 1] + "…"


def format_usual(usual: float) -> str:
    return "under 0.1" if usual < 0.1 else f"{usual:.1f}" if usual < 10 else f"{usual:,.0f}"


class SurgeWriter:
    """`rules` has the sentence of each learned rule, by its code."""

    def __init__(
        self, layout: Layout, place: str, tracker: SliceTracker, rules: Mapping[int, str]
    ) -> None:
        self._layout, self._place, self._tracker, self._rules = layout, place, tracker, rules
        self._noun = "clients" if dim.ADDRESS in layout.field_of else "events"
        if self._noun == "events" and dim.ACCOUNT in layout.field_of:
            self._noun = "accounts or events"

    def write(self, surge: Surge, rows: Indexes, texts: TextTable) -> Finding:
        key, tracker = surge.key, self._tracker
        routes = np.unique(rows[r.ROUTE_OF, select_rows(key, rows)])
        place = name_of(texts, key.code) if key.place == r.ROUTE else ""
        if key.place == r.SECTION:
            place = f"{section_of(name_of(texts, int(routes[0])))}/*"
        is_most = 2 * surge.counted >= surge.trials and key.trait == r.ANY
        crowd = ("Flood" if is_most else "Surge") if surge.is_harmful else "More visitors"
        words = {
            "place": place,
            "on": place and f" on {place}",
            "crowd": crowd,
            "field": self._layout.field_of.get(dim.LATENCY if key.trait == r.SLOW else dim.SIZE),
            "value": self._value(key, texts),
        }
        title, action = (each.format_map(words) for each in _WORDS[key.trait])
        main_route = self._main_route(surge, routes) if key.place == r.SITE else None
        if main_route is not None:
            words["on"] = f" on {name_of(texts, main_route)}"
            title = _WORDS[key.trait][0].format_map(words)
        if key.trait == r.ANY and surge.is_new and not surge.is_harmful:
            title = f"New route {place}"
        if not surge.is_countable:
            surge = _in_latest_step(surge, tracker)
        window_ms = round((tracker.now - surge.start) * MINUTE_MS) + self._layout.step_ms
        reason = (
            f"{surge.clients:,.0f} {self._noun} {action} in {format_duration(window_ms)}; "
            f"{format_usual(surge.usual)} expected"
        )
        if key.trait != r.ANY and TRAITS[key.trait].is_fault:
            reason += f". That is {surge.counted / surge.trials:.0%} of "
            reason += "those that called it" if place else "all"
        elif self._noun == "clients" and self._place in self._layout.field_of:
            reason += ". Most of them do " + (
                "little else" if surge.is_harmful else "other things too"
            )
        return Finding(
            kind="rule" if key.trait == r.RULE else "surge",
            check=self._check(key, place),
            severity="page" if surge.is_harmful else "info",
            title=title,
            reason=reason,
            window_ms=window_ms,
            actual=surge.clients,
            usual=surge.usual * min(surge.clients / surge.counted, 1),
            tests=(
                *self._place_tests(surge, routes),
                *trait_tests(key, has_status=dim.STATUS in self._layout.field_of),
            ),
        )

    def _main_route(self, surge: Surge, seen: Indexes) -> int | None:
        """The one that holds nearly all of a surge, though it has not passed its own limit."""
        if surge.clients < _LOCAL or len(seen) > _LOCAL:
            return None
        for route in seen.tolist():
            key = SliceKey(r.ROUTE << r.TRAIT_BITS | surge.key.trait, route, surge.key.value)
            if (slot := self._tracker.slot_of(key)) >= 0:
                runs = self._tracker.runs[slot]
                held = runs["clients"][(runs["start"] >= surge.start) & (runs["sampled"] > 0)]
                if held.max(initial=0) >= _NEARLY_ALL * surge.counted:
                    return int(route)
        return None

    def _value(self, key: SliceKey, texts: TextTable) -> str:
        if key.trait in (r.SLOW, r.LARGE, r.SMALL):
            edge = BUCKET_EDGES[min(key.value + (key.trait == r.SMALL), len(BUCKET_EDGES) - 1)]
            return f"{edge:,f}".rstrip("0").rstrip(".")
        if key.trait == r.MARK:
            return format_marks([MARKS[key.value.bit_length() - 1]])
        if key.trait in (r.COUNTRY, r.AGENT, r.RULE):
            return self._rules.get(key.value) or name_of(texts, key.value)
        return str(key.value)

    def _check(self, key: SliceKey, place: str) -> str:
        """It names what the tests of two findings may not tell apart."""
        check = f"surge/{TRAITS[key.trait].name}"
        if key.trait == r.MARK:
            return f"{check}/{key.value.bit_length() - 1}"
        return f"{check}{place}" if key.place == r.SECTION else check

    def _place_tests(self, surge: Surge, seen: Indexes) -> tuple[SliceTest, ...]:
        key, tracker = surge.key, self._tracker
        if key.place != r.SECTION:
            return (equal_to(self._place, key.code),) * (key.place == r.ROUTE)
        # No list holds all of a section's routes, so do without one where the trait is enough.
        anywhere = tracker.slot_of(SliceKey(key.trait, 0, key.value))
        if key.trait != r.ANY and anywhere >= 0:
            usual_rate = tracker.runs[anywhere, r.STEP]["rate"]
            if usual_rate * (tracker.now + 1 - surge.start) < (1 - _NEARLY_ALL) * surge.counted:
                return ()
        kinds, codes, _ = tracker.index.keys
        inside = (kinds == r.ROUTE << r.TRAIT_BITS) & (tracker.known["section"] == key.code)
        busiest = codes[inside][np.lexsort((codes[inside], -tracker.known["total"][inside]))]
        listed = np.union1d(busiest[:_MAX_SECTION_ROUTES], seen[:_MAX_SECTION_ROUTES])
        return (SliceTest(self._place, "in", tuple(listed.tolist())),)


def _in_latest_step(surge: Surge, tracker: SliceTracker) -> Surge:
    slots = tracker.slot_of(surge.key), tracker.slot_of(surge.key.parent)
    clients, trials = (float(tracker.runs[slot, r.STEP]["clients"]) for slot in slots)
    return surge._replace(start=tracker.now, clients=clients, counted=clients, trials=trials)
