"""The share of a scorer's CPU time that goes on metrics, on real Kafka. It takes about a minute.

Two runs, with and without metrics, differ by less than they vary. So a real scorer runs in this
process with a stopwatch on each call that exists only for metrics. The stopwatch's own time counts
against them, which makes the share an upper bound.
"""

import argparse
import gzip
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import orjson
import prometheus_client

from benchmarks.scorer import race
from benchmarks.scorer.workloads import Workload, synthetic_events, with_rules
from rulecast_stream.kafka.control.topic import ControlEntry, write_entries
from rulecast_stream.kafka.lag import LagMonitor
from rulecast_stream.kafka.loop import ConsumeLoop
from rulecast_stream.kafka.loop_metrics import LoopMetricsBuffer
from rulecast_stream.runtime.stop import StopFlag
from rulecast_stream.services.process import ProcessContext
from rulecast_stream.services.scorer import active_models, running_model
from rulecast_stream.services.scorer.service import load_kernels, run_scorer
from tests.support.deployment import Deployment
from tests.support.kafka import any_broker
from tests.support.launch import RULECAST

_SCRAPE_EVERY_SECONDS = 15
_TRICKLE_SECONDS = 10
_TIMED = {
    "updates": [
        (LoopMetricsBuffer, "record_batch"),
        (LoopMetricsBuffer, "export"),
        (active_models.ActiveModels, "export_counts"),
        (prometheus_client.Counter, "inc"),
        (prometheus_client.Gauge, "set_to_current_time"),
        (prometheus_client.Histogram, "observe"),
        (running_model.RunningModel, "export_counts"),
    ],
    "missing fields": [(active_models, "count_missing")],
    "lag": [(LagMonitor, "update")],
}


class Stopwatch:
    """Runs from the end of the first batch until `events` are read, and then stops the scorer."""

    def __init__(self, events: int):
        self.stop = StopFlag()
        self.seconds = Counter()
        self.readings = []  # Events read, CPU time and wall time: at the start and at the end.
        self._events = events
        self._is_inside = False

    def time_calls(self, part, function):
        def timed(*arguments):
            if self._is_inside or len(self.readings) != 1:
                return function(*arguments)
            self._is_inside, started = True, time.thread_time()
            result = function(*arguments)
            self.seconds[part] += time.thread_time() - started
            self._is_inside = False
            return result

        return timed

    def wrap_step(self, step):
        def wrapped(loop):
            step(loop)
            read = loop._metrics.events._value.get()
            if read >= (self._events if self.readings else 1):
                self.readings.append((read, time.process_time(), time.monotonic()))
            if len(self.readings) == 2:
                self.stop.request()

        return wrapped


def measure(workload: Workload, brokers: str, *, backlog: int = 0, rate: int = 0) -> str:
    """Score a `backlog` of events at full speed, or else events that come at `rate` a second."""
    trickle = workload.events[: rate * _TRICKLE_SECONDS]
    watch, registry = Stopwatch(backlog + len(trickle)), prometheus_client.CollectorRegistry()
    prometheus_client.ProcessCollector(registry=registry)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        site = stack.enter_context(Deployment(brokers, folder, kafka={}))
        race.fill(site, site.topic, workload.events, backlog)
        entries = [
            ControlEntry("rules", each["model"], orjson.dumps(each)) for each in workload.documents
        ]
        write_entries(site.create_topics().connect()[0], entries)
        if trickle:
            stack.enter_context(_replaying(site, trickle, rate))
        stack.enter_context(patch.object(ConsumeLoop, "step", watch.wrap_step(ConsumeLoop.step)))
        for part, functions in _TIMED.items():
            for owner, name in functions:
                timed = watch.time_calls(part, getattr(owner, name))
                stack.enter_context(patch.object(owner, name, timed))
        run_scorer(ProcessContext("scorer", site.settings, registry, watch.stop), earliest=True)
    events, cpu_seconds, elapsed = (end - start for start, end in zip(*watch.readings, strict=True))
    parts = [watch.seconds[part] for part in _TIMED]
    parts.append(_scrape_seconds(registry) * elapsed / _SCRAPE_EVERY_SECONDS)
    shares = [f"{seconds / cpu_seconds:.1%}" for seconds in (*parts, sum(parts))]
    return " | ".join([f"{cpu_seconds / events * 1e6:.1f}", *shares])


def _replaying(site: Deployment, events: list[bytes], rate: int) -> subprocess.Popen:
    (site.folder / "events.jsonl").write_bytes(b"\n".join(events))
    command = [*RULECAST, "replay", "events.jsonl", "--rate", str(rate)]
    return subprocess.Popen(
        command, cwd=site.folder, env=site.environment, stderr=subprocess.DEVNULL
    )


def _scrape_seconds(registry: prometheus_client.CollectorRegistry) -> float:
    started = time.thread_time()
    for _ in range(10):
        gzip.compress(prometheus_client.generate_latest(registry))
    return (time.thread_time() - started) / 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the backlogs")
    scale = parser.parse_args().scale
    load_kernels()
    narrow, wide = (with_rules(synthetic_events(fields)) for fields in (20, 200))
    runs = {
        "20 fields, at full speed": (narrow, {"backlog": int(1_500_000 * scale)}),
        "200 fields, at full speed": (wide, {"backlog": int(250_000 * scale)}),
        "20 fields, 1,000 a second": (narrow, {"rate": 1000}),
    }
    print(
        "| Events | µs of CPU per event | updates | missing fields | lag | scrapes | all metrics |"
    )
    print("|---" * 7 + "|")
    with any_broker() as brokers:
        for name, (workload, pace) in runs.items():
            print(f"| {name} | {measure(workload, brokers, **pace)} |", flush=True)


if __name__ == "__main__":
    main()
