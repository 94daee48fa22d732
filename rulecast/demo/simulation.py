"""`rulecast simulate`: the shop's traffic in real time, with an incident every ten minutes."""

import math
import time
from collections.abc import Callable
from random import Random

import orjson

from rulecast.demo.scenarios import ODD_REQUESTS, ORDINARY, SCENARIOS, Scenario
from rulecast.demo.traffic import Shop
from rulecast_stream.kafka.paced_producer import PacedProducer
from rulecast_stream.runtime.stop import StopFlag

_TICK_SECONDS = 0.05
# Rare enough that an incident resolves, with default settings, before its scenario returns.
_FIRST_SECONDS, _EVERY_SECONDS, _SCENARIO_SECONDS = 240, 600, 120


def send_traffic(
    sender: PacedProducer,
    rate: float,
    seconds: float | None,
    stop: StopFlag,
    report: Callable[[str], None],
) -> None:
    shop, rng, started = Shop(), Random(), time.monotonic()
    ongoing, due, before = ORDINARY, 0.0, 0.0
    limit = math.inf if seconds is None else seconds
    while not stop.requested and (elapsed := time.monotonic() - started) < limit:
        due, before = due + (elapsed - before) * rate * ongoing.total_traffic, elapsed
        requests = [ongoing.request(shop, rng) for _ in range(int(min(due, 2 * rate)))]
        due -= len(requests)
        if (scenario := _scenario_at(elapsed)) is not ongoing:
            ongoing = scenario
            if scenario is ORDINARY:
                name = rng.choice(list(ODD_REQUESTS))
                requests.append(ODD_REQUESTS[name](shop))
                report(f"Back to ordinary traffic, but for {name}")
            else:
                report(f"Planted {scenario.name}, for {_SCENARIO_SECONDS} s")
        sender.send(list(map(orjson.dumps, requests)))
        stop.wait(_TICK_SECONDS)


def _scenario_at(elapsed: float) -> Scenario:
    number, within = divmod(int(elapsed) - _FIRST_SECONDS, _EVERY_SECONDS)
    return SCENARIOS[number % len(SCENARIOS)] if within < _SCENARIO_SECONDS else ORDINARY
