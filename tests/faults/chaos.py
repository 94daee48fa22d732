"""The long fault suite, and the memory checks. Each part ends by itself."""

import argparse
import itertools
import json
import random
import signal
import tempfile
import time
from bisect import bisect
from pathlib import Path

from rulecast_stream.columns.time_formats import read_time
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.time import DAY_MS, now_ms
from tests.faults import memory
from tests.faults.failover import VICTIMS, Failover
from tests.faults.injector import FAULTS, FaultInjector
from tests.faults.replay import SETTINGS, compare_with_detect
from tests.support.deployment import Deployment
from tests.support.kafka import Broker, ThreeBrokers, any_broker
from tests.support.web_log import learn_from, web_log

JUDGED_WITHIN_SECONDS = 20
# By default a producer stays with a frozen broker for a minute, which is a real drop in traffic.
QUICK_PRODUCER = {"socket.timeout.ms": 5000, "topic.metadata.refresh.interval.ms": 1000}


def faults(options, folder):
    order = list(itertools.islice(itertools.cycle(FAULTS), options.faults))
    random.Random(options.seed).shuffle(order)
    with Broker(folder) as broker, Deployment(broker.address, folder) as site:
        injector = FaultInjector(site, broker, -(-options.events // options.faults))
        for number, fault in enumerate(order, 1):
            started = time.monotonic()
            injector.inject(fault)
            print(f"{number:3} {fault} ({time.monotonic() - started:.0f} s)", flush=True)
        return injector.audit()


def failover(options, folder):
    """Each run has a new cluster. The brokers and Rulecast's clients keep their defaults."""
    slowest = 0
    for victim in options.victims:
        with (
            tempfile.TemporaryDirectory(dir=folder) as own,
            ThreeBrokers(own) as brokers,
            Deployment(brokers.start().address, own, kafka={}, broker_timeout="10s") as site,
            Failover(site, brokers, QUICK_PRODUCER if options.freeze else {}) as run,
        ):
            run.lose(victim, signal.SIGSTOP if options.freeze else signal.SIGKILL)
            run.restart_everything()
            print(run.audit(), flush=True)
            slowest = max(slowest, run.seconds_until_judged)
    assert options.freeze or slowest <= JUDGED_WITHIN_SECONDS, f"no verdict for {slowest:.1f} s"
    return f"With one broker of three lost, windows were judged again within {slowest:.1f} s"


def soak(options, folder):
    with any_broker() as brokers:
        return memory.soak(brokers, folder, options.soak_seconds)


def backlog(_, folder):
    with any_broker() as brokers:
        return memory.backlog(brokers, folder)


def replay(options, folder):
    """Replays one day of `--data`, or of a made-up log, with what the days before it taught."""
    if options.data:
        events = list(map(json.loads, Path(options.data).read_bytes().splitlines()))
    else:
        attacks = [(minute, 30, 1 + 69 * (minute % 2)) for minute in (1500, 2001, 2500)]
        events = web_log(now_ms() - 30 * DAY_MS, 2 * 1440, attacks)
    settings = Settings(**SETTINGS)
    time_field = learn_from(events[:1000], settings).baseline.roles.time
    times_ms = [read_time(event[time_field]) for event in events]
    first, end = (bisect(times_ms, times_ms[0] + (options.day + n) * DAY_MS) for n in (0, 1))
    learned, day = learn_from(events[:first], settings), events[first:end]
    del events
    with any_broker() as brokers:
        for count in (1, 3):
            with Deployment(brokers, folder, **SETTINGS) as site:
                found, ended = compare_with_detect(site, day, learned, count, 4, options.seed)
            assert found, "that day has no incident to compare; give another --day"
            print(f"{count} watching: {found} incidents, of which {ended} resolved", flush=True)
    return f"With 4 kills in {len(day):,} events, the watchers gave the incidents that detect does"


def main():
    parts = {part.__name__: part for part in (faults, failover, backlog, soak, replay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--victims", nargs="+", choices=VICTIMS, default=VICTIMS)
    parser.add_argument("--freeze", action="store_true", help="SIGSTOP the victim, not SIGKILL.")
    parser.add_argument("--soak-seconds", type=int, default=600)
    parser.add_argument("--data", help="JSON lines in time order, for the replay.")
    parser.add_argument("--day", type=int, default=1, help="The day to replay, counted from 0.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            print(parts[name](options, folder), flush=True)


if __name__ == "__main__":
    main()
