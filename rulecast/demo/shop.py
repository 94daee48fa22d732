"""The demo on made-up traffic: learn what is usual, then catch planted attacks and faults."""

from rulecast.demo.narrator import Narrator
from rulecast.demo.scenarios import ODD_REQUESTS, SCENARIOS, Scenario
from rulecast.demo.services import demo_services
from rulecast.demo.shop_clock import SPEED, ShopClock
from rulecast.demo.traffic import Request, Shop
from rulecast_stream.core.text import pluralize
from rulecast_stream.core.time import HOUR_MS, MINUTE_MS
from rulecast_stream.runtime.stop import StopFlag

_HISTORY_HOURS = 2
_SCENARIO_MS, _PAUSE_MS = 10 * MINUTE_MS, 5 * MINUTE_MS
# The times are short, and the watcher is told of no field, route or limit.
_SETTINGS = {
    "include_fields": ["request_id"],
    "archive": {"max_file_age": "1s"},
    "trainer": {"interval": "15s"},
    "models": {"default": {"alert_rate": 0.002}},
    "incidents": {"step": "10s", "resolve_after": "5m"},
}


def run(stop: StopFlag) -> None:
    shop = Shop(seed=1)
    with demo_services(_SETTINGS) as services:
        narrator, clock = Narrator(services, stop), ShopClock(shop, services)
        history = clock.requests_for(_HISTORY_HOURS * HOUR_MS)
        narrator.start_services(len(history), lambda: clock.send(history))
        narrator.wait_until("the first rules", narrator.has_rules)
        odd_results = [
            _plant(narrator, clock, name, make(shop), len(history))
            for name, make in ODD_REQUESTS.items()
        ]
        narrator.send_due_events = clock.send_due
        narrator.start_watcher()
        _wait_for_steps(narrator, clock, 0)
        narrator.report("demo", f"Live traffic runs at {SPEED} times the speed of life", "bold")
        results = [_play(narrator, clock, scenario) for scenario in SCENARIOS]
        hours = (clock.judged_until_ms - history[0][1]) / HOUR_MS
        services.stop("trainer", "watcher")
        narrator.send_due_events = None
        narrator.catch_up(len(history))
        narrator.print_summary(
            *odd_results,
            *results,
            f"{pluralize(len(narrator.incidents), 'incident')} in all, in {hours:.1f} hours",
        )


def _plant(narrator: Narrator, clock: ShopClock, name: str, request: Request, unscored: int) -> str:
    narrator.report("demo", f"Planting {name}, in a single request", "bold")
    clock.send([(request, clock.now_ms)])
    narrator.catch_up(unscored)
    for anomaly in narrator.anomalies:
        if anomaly["fields"]["request_id"] == request["request_id"]:
            narrator.report("ANOMALY", anomaly["reason"], "red")
            return f"{name}: flagged by a rule"
    return f"{name}: missed"


def _play(narrator: Narrator, clock: ShopClock, scenario: Scenario) -> str:
    """Play it, wait until all incidents have resolved, and say which of them opened meanwhile."""
    narrator.report("demo", f"Planting {scenario.name}", "bold")
    start_ms = clock.now_ms
    clock.play(scenario, _SCENARIO_MS)
    _wait_for_steps(narrator, clock, _SCENARIO_MS + _PAUSE_MS)
    narrator.wait_until("the incidents to resolve", lambda: not narrator.has_open_incident)
    opened = [
        f"{each.severity} after {(each.opened_ms - start_ms) / MINUTE_MS:.1f} min"
        for each in narrator.incidents.values()
        if start_ms < each.opened_ms <= start_ms + _SCENARIO_MS + _PAUSE_MS
    ]
    return f"{scenario.name}: {', '.join(opened) or 'missed'}"


def _wait_for_steps(narrator: Narrator, clock: ShopClock, length_ms: int) -> None:
    until_ms = clock.now_ms + length_ms
    narrator.wait_until("the watcher", lambda: clock.judged_until_ms >= until_ms)
