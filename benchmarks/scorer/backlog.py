"""Whether a scorer's time grows with its backlog and no faster, and its memory not at all."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.scorer import race
from benchmarks.scorer.workloads import synthetic_events, with_rules
from tests.support.deployment import Deployment
from tests.support.kafka import any_broker

_FEW_EVENTS = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=300_000, help="in the smaller backlog")
    events, workload = parser.parse_args().events, with_rules(synthetic_events(20))
    with (
        any_broker() as brokers,
        tempfile.TemporaryDirectory() as folder,
        Deployment(brokers, folder) as site,
    ):

        def run(count):
            """The quicker of two runs, since the first may compile the kernels."""
            race.fill(site, topic := f"{site.name}-{count}", workload.events, count)
            return min(
                race.run("rulecast", workload, topic, brokers, Path(folder)) for _ in range(2)
            )

        start = run(_FEW_EVENTS)
        print("| Backlog | CPU s after starting | Peak MB |\n|--:|--:|--:|")
        for count in (events, 10 * events):
            done = run(count)
            seconds = done.cpu_seconds - start.cpu_seconds
            print(f"| {count:,} | {seconds:.2f} | {done.peak_bytes / 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
