"""CPU per event of the whole watcher on real Kafka, beside hand-tuned loops that only count.

The watcher counts, profiles entities, judges them and surges, and writes incidents. It has the
fields' roles and no baseline, as in its first hours. Each figure is the CPU time of a whole process
for a long topic, minus that for a very short one. It takes about five minutes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from benchmarks.scorer import race
from benchmarks.watcher.traffic import FIELDS, PACE, visits
from rulecast_stream.core.time import DAY_MS, MINUTE_MS, now_ms
from rulecast_stream.kafka.clients import CONSUMER_TUNING, PRODUCER_TUNING
from tests.support.deployment import Deployment, until
from tests.support.kafka import any_broker
from tests.support.processes import peak_memory

_MINUTES = {20_000: 4, 200: 120}  # By events a second.
_CROWD_MINUTES = 32
_PEERS = {
    "floor": "consume and discard",
    "totals": "one dict of totals",
    "profiles": "the same counts",
}
_PEER_BATCH = 2000
_PATIENCE_SECONDS = 900


class FilledTopic(NamedTuple):
    name: str
    events: int
    end_ms: int


class Usage(NamedTuple):
    cpu_seconds: float
    peak_bytes: int
    incidents: int = 0
    addresses: int = 0


def fill(
    site: Deployment, name: str, minutes: int, per_second: int, pace: int = PACE
) -> FilledTopic:
    first_ms = (now_ms() - DAY_MS) // MINUTE_MS * MINUTE_MS
    end_ms, topic = first_ms + minutes * MINUTE_MS, f"{site.name}-{name}"
    site.admin.create_topics([NewTopic(topic, race.PARTITIONS)])[topic].result()
    batching = {"compression.type": "lz4", "linger.ms": 50, "enable.idempotence": True}
    producer = Producer(site.client | batching)

    def send(events: Iterable[bytes], run: int) -> int:
        for count, event in enumerate(events, 1):
            producer.produce(topic, event, partition=count // run % race.PARTITIONS)
            if count % 20_000 == 0:
                producer.flush()
        producer.flush()
        return count

    # Producers without keys fill one partition at a time. A few later events close the last step.
    events = send(visits(first_ms, minutes, per_second, pace), min(per_second, 500))
    later = list(visits(end_ms + MINUTE_MS // 2, 1, 20))[:200]
    return FilledTopic(topic, events + send(later, 1), end_ms)


def run_watcher(topic: FilledTopic, brokers: str, folder: Path) -> Usage:
    settings = {"topics": [topic.name], "kafka": {}, "time_field": "time", "fields": FIELDS}
    with Deployment(brokers, folder, hash_key="k" * 16, **settings) as site:
        watcher = site.create_topics().start("watcher", "--from", "earliest")
        until(
            lambda: watcher.metric("step_closed_timestamp_seconds") >= topic.end_ms / 1000,
            site.logs,
            _PATIENCE_SECONDS,
            pause=1,
        )
        if watcher.metric("uncounted_events_total"):
            sys.exit(f"the watcher left events uncounted:\n{watcher.log}")
        addresses = int(watcher.metric("tracked_entities", entity="address"))
        usage = stop(watcher.process)
        opened = {message.key() for message in site.read(site.settings.incidents_topic)}
    return usage._replace(incidents=len(opened), addresses=addresses)


def run_peer(peer: str, topic: FilledTopic, brokers: str, folder: Path) -> Usage:
    with Deployment(brokers, folder) as site, (folder / "contender.log").open("w") as log:
        job = {"brokers": brokers, "group": f"{site.name}-peer", "topic": topic.name}
        job |= {"batch": _PEER_BATCH, "consumer": CONSUMER_TUNING, "producer": PRODUCER_TUNING}
        (folder / "job.json").write_text(json.dumps(job))
        command = [sys.executable, "-m", "benchmarks.watcher.peers", peer, folder / "job.json"]
        process = subprocess.Popen(command, cwd=race.ROOT, stderr=log)
        try:
            race.await_commits(site, topic.name, process, "peer")
        except BaseException:
            process.kill()
            raise
        return stop(process)


def stop(process: subprocess.Popen) -> Usage:
    peak_bytes = peak_memory(process.pid)
    process.terminate()
    usage = os.wait4(process.pid, 0)[2]
    return Usage(usage.ru_utime + usage.ru_stime, peak_bytes)


def measure(per_second: int, minutes: int, rounds: int, brokers: str) -> None:
    with tempfile.TemporaryDirectory() as name, Deployment(brokers, name) as site:
        short, long = fill(site, "short", 2, 10), fill(site, "long", minutes, per_second)

        def run(contender: str, topic: FilledTopic) -> Usage:
            place = topic, brokers, Path(name)
            return run_peer(contender, *place) if contender in _PEERS else run_watcher(*place)

        run("watcher", short)  # This compiles the kernels, if that is still to do.
        runs = {contender: [] for contender in (*_PEERS, "watcher")}
        for _ in range(rounds):
            for contender, pairs in runs.items():
                pairs.append((run(contender, short), run(contender, long)))
    costs = {
        contender: statistics.median(full.cpu_seconds - few.cpu_seconds for few, full in pairs)
        / (long.events - short.events)
        for contender, pairs in runs.items()
    }
    print(f"\n{long.events:,} events, at {per_second:,} a second of their own time\n")
    print("| | µs per event | against the same counts | peak MB | incidents |")
    print("|---" * 5 + "|")
    for contender, cost in costs.items():
        _, peak_bytes, incidents, _ = runs[contender][-1][1]
        figures = f"{cost * 1e6:.2f} | {cost / costs['profiles']:.2f} | {peak_bytes / 1e6:.0f}"
        print(f"| {_PEERS.get(contender, 'the watcher')} | {figures} | {incidents or ''} |")


def measure_memory(minutes: int, brokers: str) -> None:
    """Each minute brings 30,000 new addresses, which send four requests each."""
    with tempfile.TemporaryDirectory() as name, Deployment(brokers, name) as site:
        topic = fill(site, "crowd", minutes, per_second=2000, pace=1)
        _, peak_bytes, incidents, addresses = run_watcher(topic, brokers, Path(name))
    print(f"{addresses:,} addresses: a peak of {peak_bytes / 1e6:.0f} MB; incidents: {incidents}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rates", type=int, choices=_MINUTES, nargs="+", default=list(_MINUTES))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the count of minutes")
    parser.add_argument("--memory", action="store_true", help="only: a million addresses")
    options = parser.parse_args()
    with any_broker() as brokers:
        if options.memory:
            measure_memory(round(_CROWD_MINUTES * options.scale), brokers)
            return
        for rate in options.rates:
            measure(rate, max(round(_MINUTES[rate] * options.scale), 1), options.rounds, brokers)


if __name__ == "__main__":
    main()
