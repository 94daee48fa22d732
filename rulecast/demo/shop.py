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
_EVENTS_PER_SECOND = 20  # By the shop's clock.
_SPEED = 25
_SPELL_MS = 30_000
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


class _Traffic:
    """The shop has a clock of its own, which began hours ago and stands still while nothing is
    sent. So minutes pass in seconds, and a busy machine makes no event late."""

    def __init__(self, shop: Shop, sender: PacedProducer) -> None:
        self.clock_ms: float = now_ms() - 6 * HOUR_MS
        self._shop = shop
        self._sender = sender
        self._chance = random.Random(1)
        self._spell, self._spell_until_ms = ORDINARY, 0.0
        self._flowed_at = 0.0

    def cast(self, spell: SeriesIncident) -> None:
        self._spell, self._spell_until_ms = spell, self.clock_ms + _SPELL_MS

    def send(self, requests: list[Request], times_ms: list[int] | None = None) -> None:
        times_ms = times_ms or [int(self.clock_ms)] * len(requests)
        stamped = (each | {"time": to_iso(at)} for each, at in zip(requests, times_ms, strict=True))
        self._sender.send_timed(zip(map(orjson.dumps, stamped), times_ms, strict=True))

    def send_history(self) -> None:
        self._send_while(lambda count: count < _HISTORY_EVENTS)

    def flow(self) -> None:
        before, self._flowed_at = self._flowed_at, time.monotonic()
        until_ms = self.clock_ms + min(self._flowed_at - before, 0.5) * _SPEED * 1000
        self._send_while(lambda _: self.clock_ms < until_ms)

    def _send_while(self, goes_on: Callable[[int], bool]) -> None:
        requests: list[Request] = []
        times_ms = []
        while goes_on(len(requests)):
            spell = self._spell if self.clock_ms < self._spell_until_ms else ORDINARY
            self.clock_ms += 1000 * self._chance.expovariate(_EVENTS_PER_SECOND * spell.traffic)
            requests.append(self._shop.request_during(spell))
            times_ms.append(int(self.clock_ms))
        self.send(requests, times_ms)


def run(stop: StopFlag) -> None:
    shop = Shop(seed=1)
    with demo_services(_SETTINGS) as stage:
        show, traffic = Narrator(stage, stop), _Traffic(shop, stage.sender)
        show.begin(_HISTORY_EVENTS, traffic.send_history)
        for series in stage.settings.series.values():
            load_kernels(series, stage.settings)
        show.until("the first rules", show.has_rules)
        show.until("the first bands", lambda: stage.total("trainer", "published_bands") == 2)
        stage.start("watcher", run_watcher)
        show.until("the watcher", lambda: stage.total("watcher", "assigned_partitions"))
        show.tell("demo", f"Live traffic begins, at {_SPEED} times the speed of life", "bold")
        show.feed = traffic.flow
        incidents = list(shop.incidents.items())
        results = [_plant(show, traffic, *incident) for incident in incidents[:2]]
        spells = [_cast(show, traffic, TRAFFIC_DROP, "traffic")]
        spells.append(_cast(show, traffic, FAILURE_JUMP, "failures"))
        show.until("a retrain", lambda: len(show.versions) > 1)
        stage.stop("trainer")
        results += [_plant(show, traffic, *incident) for incident in incidents[2:]]
        show.until("the incidents to end", lambda: not show.open_incidents)
        stage.stop("watcher")
        show.feed = None
        show.catch_up(_HISTORY_EVENTS)
        caught = sum(count for _, count in results)
        others = stage.sender.sent - _HISTORY_EVENTS - len(incidents) * _INCIDENT_REQUESTS
        show.sum_up(
            *(
                f"{name}: {count} of {_INCIDENT_REQUESTS} requests caught"
                for name, count in results
            ),
            f"{len(show.anomalies) - caught} of {others:,} other requests were flagged too, "
            f"on an alert budget of {stage.settings.models['default'].alert_rate:.1%}",
            *spells,
            f"{len(show.incidents)} incidents in {stage.total('watcher', 'windows_total')} windows",
        )


def _plant(
    show: Narrator, traffic: _Traffic, name: str, make: Callable[[], Request]
) -> tuple[str, int]:
    show.wait(0.5)
    show.tell("demo", f"Planting {name}", "bold")
    requests = [make() for _ in range(_INCIDENT_REQUESTS)]
    traffic.send(requests)
    feed, show.feed = show.feed, None
    show.catch_up(_HISTORY_EVENTS)
    show.feed = feed
    planted = {request["request_id"] for request in requests}
    caught = [each for each in show.anomalies if each["fields"]["request_id"] in planted]
    for anomaly in caught[:_REASONS_SHOWN]:
        show.tell("ANOMALY", anomaly["reason"], "red")
    return name, len(caught)


def _cast(show: Narrator, traffic: _Traffic, spell: SeriesIncident, series: str) -> str:
    """Wait until the series has an incident, or has been judged to well after the spell."""
    show.tell("demo", f"Planting {spell.name}, which no single request shows", "bold")
    traffic.cast(spell)
    seen, over_seconds = len(show.incidents), (traffic.clock_ms + 10 * _SPELL_MS) / 1000

    def is_caught() -> bool:
        return any(each["model"] == series for each in show.incidents[seen:])

    def is_missed() -> bool:
        closed = show.stage.total("watcher", "series_closed_timestamp_seconds", series=series)
        return closed > over_seconds and not show.stage.total(
            "watcher", "incidents_total", series=series
        )

    show.until(spell.name, lambda: is_caught() or is_missed())
    return f"{spell.name}: {f'caught by the band of {series}' if is_caught() else 'missed'}"
