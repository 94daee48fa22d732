"""`rulecast simulate`: the shop's traffic in real time, with an incident every two minutes."""

import itertools
import math
import time
from collections.abc import Callable

import orjson

from rulecast.demo.traffic import FAILURE_JUMP, ORDINARY, TRAFFIC_DROP, SeriesIncident, Shop
from rulecast_stream.kafka.paced_producer import PacedProducer
from rulecast_stream.runtime.stop import StopFlag

_TICK_SECONDS = 0.05
_INCIDENT_EVERY_SECONDS = 120
_INCIDENT_REQUESTS = 12
_SERIES_INCIDENT_SECONDS = 40


def send_traffic(
    sender: PacedProducer,
    rate: float,
    seconds: float | None,
    stop: StopFlag,
    report: Callable[[str], None],
) -> None:
    """The first series incident comes after six minutes, when ten-second windows have bands."""
    shop, started, planted = Shop(), time.monotonic(), 0
    first, second, third, fourth = shop.incidents
    order: list[str | SeriesIncident] = [first, second, TRAFFIC_DROP, third, FAILURE_JUMP, fourth]
    plan = itertools.cycle(order)
    ongoing, due, before = ORDINARY, 0.0, 0.0
    limit = math.inf if seconds is None else seconds
    while not stop.requested and (elapsed := time.monotonic() - started) < limit:
        if elapsed >= planted * _INCIDENT_EVERY_SECONDS + _SERIES_INCIDENT_SECONDS:
            ongoing = ORDINARY
        due, before = due + (elapsed - before) * rate * ongoing.traffic, elapsed
        requests = [shop.request_during(ongoing) for _ in range(int(min(due, rate)))]
        due -= len(requests)
        if elapsed >= (planted + 1) * _INCIDENT_EVERY_SECONDS:
            planted += 1
            if isinstance(incident := next(plan), SeriesIncident):
                ongoing = incident
                report(f"Planted {ongoing.name}, for {_SERIES_INCIDENT_SECONDS} s")
            else:
                requests += [shop.incidents[incident]() for _ in range(_INCIDENT_REQUESTS)]
                report(f"Planted {incident}")
        sender.send(list(map(orjson.dumps, requests)))
        stop.wait(_TICK_SECONDS)
