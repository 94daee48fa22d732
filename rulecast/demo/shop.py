"""The demo on made-up traffic: learn, catch planted incidents, and swap in a retrain."""

import random
import time
from collections.abc import Callable

import orjson

from rulecast.demo.narrator import Narrator
from rulecast.demo.services import demo_services
from rulecast.demo.traffic import (
    FAILURE_JUMP,
    ORDINARY,
    TRAFFIC_DROP,
    Request,
    SeriesIncident,
    Shop,
)
from rulecast_stream.core.time import HOUR_MS, now_ms, to_iso
from rulecast_stream.kafka.paced_producer import PacedProducer
from rulecast_stream.runtime.stop import StopFlag
from rulecast_stream.services.watcher.service import load_kernels, run_watcher

_HISTORY_EVENTS = 12_000
_EVENTS_PER_SECOND = 20  # By the simulated clock.
_SPEED = 25
_INCIDENT_MS = 30_000
_INCIDENT_REQUESTS = 4
_REASONS_SHOWN = 2
_WINDOWS = {"interval": "10s", "grace": "20s", "recovery": 2}
_FAILED = [{"field": "status", "operator": ">=", "value": 500}]
_SETTINGS = {
    "include_fields": ["request_id"],
    "group_by": "client.address",
    "archive": {"max_file_age": "1s"},
    "trainer": {"interval": "2s"},
    "models": {"default": {"alert_rate": 0.002}},
    "series": {
        "traffic": _WINDOWS,
        "failures": _WINDOWS | {"measure": "share", "matching": _FAILED, "direction": "up"},
    },
}


class _ShopTraffic:
    """Sends requests on a simulated clock, which starts hours ago and stops while none are sent.

    So minutes pass in seconds, and a busy machine makes no event late.
    """

    def __init__(self, shop: Shop, sender: PacedProducer) -> None:
        self.clock_ms: float = now_ms() - 6 * HOUR_MS
        self._shop = shop
        self._sender = sender
        self._random = random.Random(1)
        self._incident, self._incident_until_ms = ORDINARY, 0.0
        self._last_sent_at = 0.0

    def start_incident(self, incident: SeriesIncident) -> None:
        self._incident, self._incident_until_ms = incident, self.clock_ms + _INCIDENT_MS

    def send(self, requests: list[Request], times_ms: list[int] | None = None) -> None:
        times_ms = times_ms or [int(self.clock_ms)] * len(requests)
        stamped = (each | {"time": to_iso(at)} for each, at in zip(requests, times_ms, strict=True))
        self._sender.send_timed(zip(map(orjson.dumps, stamped), times_ms, strict=True))

    def send_history(self) -> None:
        self._send_while(lambda count: count < _HISTORY_EVENTS)

    def send_due(self) -> None:
        before, self._last_sent_at = self._last_sent_at, time.monotonic()
        until_ms = self.clock_ms + min(self._last_sent_at - before, 0.5) * _SPEED * 1000
        self._send_while(lambda _: self.clock_ms < until_ms)

    def _send_while(self, condition: Callable[[int], bool]) -> None:
        requests: list[Request] = []
        times_ms = []
        while condition(len(requests)):
            incident = self._incident if self.clock_ms < self._incident_until_ms else ORDINARY
            self.clock_ms += 1000 * self._random.expovariate(_EVENTS_PER_SECOND * incident.traffic)
            requests.append(self._shop.request_during(incident))
            times_ms.append(int(self.clock_ms))
        self.send(requests, times_ms)


def run(stop: StopFlag) -> None:
    shop = Shop(seed=1)
    with demo_services(_SETTINGS) as services:
        narrator, traffic = Narrator(services, stop), _ShopTraffic(shop, services.sender)
        narrator.start_services(_HISTORY_EVENTS, traffic.send_history)
        for series in services.settings.series.values():
            load_kernels(series, services.settings)
        narrator.wait_until("the first rules", narrator.has_rules)
        narrator.wait_until(
            "the first bands", lambda: services.total("trainer", "published_bands") == 2
        )
        services.start("watcher", run_watcher)
        narrator.wait_until("the watcher", lambda: services.total("watcher", "assigned_partitions"))
        narrator.report("demo", f"Live traffic begins, at {_SPEED} times the speed of life", "bold")
        narrator.send_due_events = traffic.send_due
        incidents = list(shop.incidents.items())
        results = [_plant_requests(narrator, traffic, *incident) for incident in incidents[:2]]
        series_results = [_plant_series_incident(narrator, traffic, TRAFFIC_DROP, "traffic")]
        series_results.append(_plant_series_incident(narrator, traffic, FAILURE_JUMP, "failures"))
        narrator.wait_until("a retrain", lambda: len(narrator.versions) > 1)
        services.stop("trainer")
        results += [_plant_requests(narrator, traffic, *incident) for incident in incidents[2:]]
        narrator.wait_until("the incidents to end", lambda: not narrator.open_incidents)
        services.stop("watcher")
        narrator.send_due_events = None
        narrator.catch_up(_HISTORY_EVENTS)
        caught = sum(count for _, count in results)
        others = services.sender.sent - _HISTORY_EVENTS - len(incidents) * _INCIDENT_REQUESTS
        windows = services.total("watcher", "windows_total")
        narrator.print_summary(
            *(
                f"{name}: {count} of {_INCIDENT_REQUESTS} requests caught"
                for name, count in results
            ),
            f"{len(narrator.anomalies) - caught} of {others:,} other requests were flagged too, "
            f"on an alert budget of {services.settings.models['default'].alert_rate:.1%}",
            *series_results,
            f"{len(narrator.incidents)} incidents in {windows} windows",
        )


def _plant_requests(
    narrator: Narrator, traffic: _ShopTraffic, name: str, make: Callable[[], Request]
) -> tuple[str, int]:
    narrator.wait(0.5)
    narrator.report("demo", f"Planting {name}", "bold")
    requests = [make() for _ in range(_INCIDENT_REQUESTS)]
    traffic.send(requests)
    send_due_events, narrator.send_due_events = narrator.send_due_events, None
    narrator.catch_up(_HISTORY_EVENTS)
    narrator.send_due_events = send_due_events
    planted = {request["request_id"] for request in requests}
    caught = [each for each in narrator.anomalies if each["fields"]["request_id"] in planted]
    for anomaly in caught[:_REASONS_SHOWN]:
        narrator.report("ANOMALY", anomaly["reason"], "red")
    return name, len(caught)


def _plant_series_incident(
    narrator: Narrator, traffic: _ShopTraffic, incident: SeriesIncident, series: str
) -> str:
    """Start it, and wait until it is detected or the windows well after it have closed."""
    narrator.report("demo", f"Planting {incident.name}, which no single request shows", "bold")
    traffic.start_incident(incident)
    already_seen, total = len(narrator.incidents), narrator.services.total
    over_seconds = (traffic.clock_ms + 10 * _INCIDENT_MS) / 1000

    def is_caught() -> bool:
        return any(each["model"] == series for each in narrator.incidents[already_seen:])

    def is_missed() -> bool:
        closed = total("watcher", "series_closed_timestamp_seconds", series=series)
        return closed > over_seconds and not total("watcher", "incidents_total", series=series)

    narrator.wait_until(incident.name, lambda: is_caught() or is_missed())
    return f"{incident.name}: {f'caught by the band of {series}' if is_caught() else 'missed'}"
