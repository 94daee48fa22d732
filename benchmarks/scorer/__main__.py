"""CPU per event of the whole scoring process, beside its peers, on real Kafka.

Each contender reads a long topic and a very short one. The difference in its CPU time, over the
difference in events, leaves out what starting costs; that is shown apart.
"""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.scorer import race
from benchmarks.scorer.access_log import request_events
from benchmarks.scorer.workloads import (
    Workload,
    file_events,
    synthetic_events,
    with_learned_rules,
    with_rules,
)
from tests.support.deployment import Deployment
from tests.support.kafka import any_broker

_FEW_EVENTS = 2000
_TOPIC_BYTES, _MAX_EVENTS = 1200 << 20, 1_500_000
_TITLES = {
    "rulecast": "Rulecast",
    "floor": "consume only",
    "hand_tuned": "hand-tuned loop",
    "quix": "Quix Streams",
    "onnx_forest": "forest in ONNX Runtime",
}
_USUAL = ("rulecast", "floor", "hand_tuned")
_SLOW_SHARES = {"quix": 0.25, "onnx_forest": 0.05}  # They get a shorter topic.


def _flat(fields, *, shuffled=False, escaped=False, **rules):
    return with_rules(synthetic_events(fields, shuffled=shuffled, escaped=escaped), **rules)


def _requests(*, distinct=False, **options):
    return with_learned_rules(request_events(distinct=distinct), **options)


# By name: how to make it, who runs, and what share of the usual count of events they get.
_HEADLINES = {
    "20 fields": (partial(_flat, 20), (*_USUAL, "quix"), 1),
    "200 fields": (partial(_flat, 200), (*_USUAL, "quix"), 1),
    "requests": (_requests, _USUAL, 1),
    "requests, distinct URLs": (partial(_requests, distinct=True), _USUAL, 1),
}
_VARIANTS = {
    "20 fields, against a forest": (partial(_flat, 20), ("rulecast", "onnx_forest"), 1),
    "20 fields, keys in any order": (partial(_flat, 20, shuffled=True), _USUAL, 0.7),
    "20 fields, escapes": (partial(_flat, 20, escaped=True), _USUAL, 0.7),
    "20 fields, five scorecards": (partial(_flat, 20, scorecards=True), ("rulecast",), 1),
    "20 fields, all anomalous": (partial(_flat, 20, share=None), _USUAL, 0.05),
    "requests, form auto": (partial(_requests, form="auto"), ("rulecast",), 1),
}
_FILES = ("apache_access", "wikipedia_edits", "github_events", "nsl_kdd_test", "nginx_plus_status")


def measure(workload: Workload, contenders, share: float, rounds: int, brokers: str) -> str:
    size = statistics.mean(map(len, workload.events))
    count = int(min(_TOPIC_BYTES / size, _MAX_EVENTS) * share)
    counts = {each: int(count * _SLOW_SHARES.get(each, 1)) for each in contenders}
    microseconds, starts = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Deployment(brokers, folder) as site:
        topics = {each: f"{site.name}-{each}" for each in {_FEW_EVENTS, *counts.values()}}
        for events, topic in topics.items():
            race.fill(site, topic, workload.events, events)

        def run(contender, events):
            return race.run(contender, workload, topics[events], brokers, Path(folder))

        # This also compiles the kernels, if that is still to do.
        expected = {events: run("rulecast", events) for events in topics}
        for _ in range(rounds):
            for contender, events in counts.items():
                short, long = run(contender, _FEW_EVENTS), run(contender, events)
                if (
                    contender not in ("floor", "onnx_forest")
                    and long.digest != expected[events].digest
                ):
                    sys.exit(f"{contender} wrote other anomalies: {long}, not {expected[events]}")
                marginal = (long.cpu_seconds - short.cpu_seconds) / (events - _FEW_EVENTS)
                microseconds[contender].append(marginal * 1e6)
                starts[contender].append(short.cpu_seconds)
    ours = statistics.median(microseconds["rulecast"])
    flagged = expected[count].anomalies / count
    lines = [f"{count:,} events of {size:.0f} bytes; {flagged:.1%} anomalies\n"]
    lines += ["| | µs per event | range | against Rulecast | start, CPU s |", "|---" * 5 + "|"]
    for contender, figures in microseconds.items():
        median, start = statistics.median(figures), statistics.median(starts[contender])
        lines.append(
            f"| {_TITLES[contender]} | {median:.2f} | {min(figures):.2f} to {max(figures):.2f} "
            f"| {median / ours:.2f} | {start:.1f} |"
        )
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="also harder events and rules")
    parser.add_argument("--data", type=Path, help="also the public events in this data folder")
    parser.add_argument("--only", default="", help="only workloads whose name holds this")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the count of events")
    options = parser.parse_args()
    workloads = _HEADLINES | (_VARIANTS if options.all else {})
    for name in _FILES if options.data else ():
        file = options.data / "events" / f"{name}.jsonl.gz"
        workloads[name] = (lambda file=file: with_rules(file_events(file)), _USUAL, 0.7)
    if options.data:
        log = options.data / "events" / "apache_access.jsonl.gz"
        workloads["apache_access, learned rules"] = (
            lambda: with_learned_rules(file_events(log)),
            _USUAL,
            0.7,
        )
    with any_broker() as brokers:
        for name, (make, contenders, share) in workloads.items():
            if options.only in name:
                table = measure(make(), contenders, share * options.scale, options.rounds, brokers)
                print(f"\n{name}: {table}", flush=True)


if __name__ == "__main__":
    main()
