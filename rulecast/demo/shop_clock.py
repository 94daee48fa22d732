"""The shop's traffic on a simulated clock, so that hours pass in seconds."""

import time
from random import Random

import orjson

from rulecast.demo.scenarios import ORDINARY, Scenario
from rulecast.demo.services import DemoServices
from rulecast.demo.traffic import Request, Shop
from rulecast_stream.core.time import HOUR_MS, MINUTE_MS, now_ms, to_iso

TimedRequests = list[tuple[Request, int]]

SPEED = 300
# Traffic slows down for a watcher that lags, but does not stop: an idle partition would go by the
# real clock.
_SLOW_SPEED, _MAX_LEAD_MS = 20, 8 * MINUTE_MS
_EVENTS_PER_SECOND = 2
_START_AGO_MS = 8 * HOUR_MS
_MAX_TICK_SECONDS = 0.2


class ShopClock:
    def __init__(self, shop: Shop, services: DemoServices) -> None:
        self.now_ms = (now_ms() - _START_AGO_MS) // HOUR_MS * HOUR_MS
        self._shop = shop
        self._services = services
        self._random = Random(1)
        self._scenario, self._scenario_until_ms = ORDINARY, 0
        self._last_sent_at = 0.0

    @property
    def judged_until_ms(self) -> int:
        return 1000 * self._services.total("watcher", "step_closed_timestamp_seconds")

    def play(self, scenario: Scenario, length_ms: int) -> None:
        self._scenario, self._scenario_until_ms = scenario, self.now_ms + length_ms

    def requests_for(self, length_ms: float) -> TimedRequests:
        """Moves the clock on."""
        requests, until_ms = [], self.now_ms + length_ms
        while self.now_ms < until_ms:
            scenario = self._scenario if self.now_ms < self._scenario_until_ms else ORDINARY
            rate = _EVENTS_PER_SECOND * scenario.total_traffic
            self.now_ms += round(1000 * self._random.expovariate(rate))
            requests.append((scenario.request(self._shop, self._random), self.now_ms))
        return requests

    def send(self, requests: TimedRequests) -> None:
        self._services.sender.send_timed(
            (orjson.dumps(each | {"time": to_iso(time_ms)}), time_ms) for each, time_ms in requests
        )

    def send_due(self) -> None:
        before, self._last_sent_at = self._last_sent_at, time.monotonic()
        speed = SPEED if self.now_ms - self.judged_until_ms < _MAX_LEAD_MS else _SLOW_SPEED
        seconds = min(self._last_sent_at - before, _MAX_TICK_SECONDS)
        self.send(self.requests_for(seconds * speed * 1000))
