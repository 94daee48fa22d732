"""The long fault suite, and the memory checks. Each part ends by itself."""

import argparse
import itertools
import random
import tempfile
import time

from tests.faults import memory
from tests.faults.injector import FAULTS, FaultInjector
from tests.support.deployment import Deployment
from tests.support.kafka import Broker, any_broker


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


def soak(options, folder):
    with any_broker() as brokers:
        return memory.soak(brokers, folder, options.soak_seconds)


def backlog(_, folder):
    with any_broker() as brokers:
        return memory.backlog(brokers, folder)


def main():
    parts = {part.__name__: part for part in (faults, backlog, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--soak-seconds", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        with tempfile.TemporaryDirectory() as folder:
            print(parts[name](options, folder), flush=True)


if __name__ == "__main__":
    main()
