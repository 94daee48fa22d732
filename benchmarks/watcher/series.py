"""CPU per event of the watcher with declared series, beside the scorer's, on real Kafka.

Both read the scorer benchmark's events, and are measured as it does: the CPU time for a long topic
minus that for a very short one. The scorer runs that benchmark's five models. It takes two minutes.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from benchmarks.scorer import race
from benchmarks.scorer.workloads import Workload, synthetic_events, with_rules
from tests.support.deployment import Deployment
from tests.support.kafka import any_broker
from tests.support.launch import RULECAST

_FEW_EVENTS = 2000
_EVENTS = {20: 1_050_000, 200: 120_000}  # By the number of fields.


def series_of(workload: Workload) -> dict[str, dict]:
    """One of each measure, and a count for each value of a key."""
    conditions = [
        condition
        for document in workload.documents
        for rule in document["or"]
        for condition in rule["and"]
    ]
    high = next(each for each in conditions if each["operator"] == ">" and "of" not in each)
    key = next(each["field"] for each in conditions if each["operator"] == "not in")
    return {
        "count": {},
        "share": {"measure": "share", "matching": [high]},
        "sum": {"measure": "sum", "field": high["field"], "where": [high]},
        "mean": {"measure": "mean", "field": high["field"]},
        "by-key": {"key": key},
    }


def watcher_seconds(series: dict[str, dict], topic: str, brokers: str, folder: Path) -> float:
    with Deployment(brokers, folder, topics=[topic], kafka={}, series=series) as site:
        site.create_topics()
        command = [*RULECAST, "run", "watcher", "--from", "earliest"]
        with (folder / "contender.log").open("w") as log:
            process = subprocess.Popen(command, cwd=folder, env=site.environment, stderr=log)
        try:
            race.await_commits(site, topic, process, "watcher")
        finally:
            process.terminate()
        usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def measure(fields: int, count: int, rounds: int, brokers: str) -> str:
    workload = with_rules(synthetic_events(fields))
    series = series_of(workload)
    with tempfile.TemporaryDirectory() as folder, Deployment(brokers, folder) as site:
        short, long = f"{site.name}-short", f"{site.name}-long"
        race.fill(site, short, workload.events, _FEW_EVENTS)
        race.fill(site, long, workload.events, count)
        brokers_and_folder = brokers, Path(folder)
        costs = []
        for seconds in (
            lambda topic: race.run("rulecast", workload, topic, *brokers_and_folder).cpu_seconds,
            lambda topic: watcher_seconds(series, topic, *brokers_and_folder),
        ):
            seconds(short)  # This compiles the kernels, if that is still to do.
            extra = statistics.median(seconds(long) - seconds(short) for _ in range(rounds))
            costs.append(extra / (count - _FEW_EVENTS) * 1e6)
    scorer, watcher = costs
    return f"| {fields} | {count:,} | {scorer:.2f} | {watcher:.2f} | {watcher / scorer:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fields", type=int, choices=_EVENTS, nargs="+", default=list(_EVENTS))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the count of events")
    options = parser.parse_args()
    print("| fields | events | scorer, µs per event | watcher, µs per event | ratio |")
    print("|---" * 5 + "|")
    with any_broker() as brokers:
        for fields in options.fields:
            count = int(_EVENTS[fields] * options.scale)
            print(measure(fields, count, options.rounds, brokers), flush=True)


if __name__ == "__main__":
    main()
