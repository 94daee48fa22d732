"""CPU per event of the whole archiving process, beside a plain loop, on real Kafka.

Each contender first archives every event once. That keeps start-up out of the measure, and gives
the stored bytes before repeated events improve the compression. All are then frozen while the topic
gets a backlog of the same events, and woken one at a time. It needs Linux, and takes about three
minutes.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.archiver_peer import tune
from benchmarks.scorer import race
from benchmarks.scorer.workloads import file_events, synthetic_events
from rulecast_stream.kafka.clients import CONSUMER_TUNING
from tests.support.deployment import Deployment
from tests.support.kafka import any_broker
from tests.support.launch import RULECAST

_FILES = ("apache_access", "wikipedia_edits", "nsl_kdd_test", "github_events", "nginx_plus_status")
_TOPIC_BYTES, _MAX_EVENTS = 400 << 20, 1_000_000
_FILE_SECONDS = 2  # In place of a minute, so that the last file is written soon.
_LONG_SESSION = {"session.timeout.ms": 280_000}  # A frozen contender stays in its group.


class Contender:
    """`name` is rulecast, plain, arrow or floor."""

    def __init__(self, name: str, topic: str, brokers: str, folder: Path, job: dict) -> None:
        self._name, self._topic = name, topic
        folder.mkdir()
        archive = {"max_file_age": f"{_FILE_SECONDS}s"}
        self._site = site = Deployment(
            brokers, folder, topics=[topic], kafka=_LONG_SESSION, archive=archive
        )
        command = [*RULECAST, "run", "archiver", "--config", folder / "rulecast.toml"]
        if name != "rulecast":
            (folder / "job.json").write_text(json.dumps(self._peer_job(job)))
            command = [sys.executable, "-m", "benchmarks.archiver_peer", folder / "job.json"]
        with (folder / "contender.log").open("w") as log:
            self._process = subprocess.Popen(
                command, cwd=race.ROOT, env=site.environment, stderr=log
            )

    def catch_up(self, events_so_far: int) -> float:
        """Lets it read the topic to its end, and freezes it. Returns the CPU seconds used."""
        before = self._cpu_seconds()
        self._process.send_signal(signal.SIGCONT)
        race.await_commits(self._site, self._topic, self._process, "archiver")
        self._process.send_signal(signal.SIGSTOP)
        rows = sum(pq.read_metadata(file).num_rows for file in self._files())
        if self._name != "floor" and rows != events_so_far:
            sys.exit(f"{self._name} wrote {rows:,} rows for {events_so_far:,} events")
        return self._cpu_seconds() - before

    def stored_bytes(self) -> int:
        return sum(file.stat().st_size for file in self._files())

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._site.close()

    def _peer_job(self, job: dict) -> dict:
        site = self._site
        site.archive.mkdir()
        group = {"group.id": f"{site.name}-archiver", "auto.offset.reset": "earliest"}
        return job | {
            "consumer": site.client
            | group
            | CONSUMER_TUNING
            | _LONG_SESSION
            | {"enable.auto.commit": False},
            "topic": self._topic,
            "file_events": site.settings.archive.max_file_mb * 2**20 / job["event_bytes"],
            "file_seconds": _FILE_SECONDS,
            "folder": self._name != "floor" and str(site.archive),
        }

    def _files(self) -> list[Path]:
        return list(self._site.archive.rglob("*.parquet"))

    def _cpu_seconds(self) -> float:
        status = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        user_ticks, system_ticks = map(int, status[11:13])
        return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def measure(title: str, events: list[bytes], options: argparse.Namespace, brokers: str) -> str:
    size = statistics.mean(map(len, events))
    backlog = int(min(_TOPIC_BYTES / size, _MAX_EVENTS) * options.scale)
    plain_job, arrow_job = (tune(events, size, reads_json=each) for each in (False, True))
    costs = {name: [] for name in ("rulecast", "plain", "arrow", *["floor"] * options.floor)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        site = stack.enter_context(Deployment(brokers, folder))
        race.fill(site, site.topic, events, sent := len(events))
        start = partial(Contender, topic=site.topic, brokers=brokers)
        contenders = {
            name: stack.enter_context(closing(start(name, folder=folder / name, job=job)))
            for name, job in zip(costs, [plain_job, plain_job, arrow_job, plain_job], strict=False)
        }
        for contender in contenders.values():
            contender.catch_up(sent)
        stored = [contenders[name].stored_bytes() / sent for name in ("rulecast", "plain")]
        for _ in range(options.rounds):
            race.append(site, site.topic, events, backlog)
            sent += backlog
            for name, contender in contenders.items():
                costs[name].append(contender.catch_up(sent) / backlog * 1e6)
    ours, plain, arrow, *floor = map(statistics.median, costs.values())
    cells = [
        title,
        f"{size:,.0f}",
        f"{ours:.2f}",
        *(f"{each:.2f}, {each / ours:.2f}x" for each in (plain, arrow)),
    ]
    cells += [f"{round(1e6 / ours, -3):,.0f}", *(f"{each:.0f}" for each in stored)]
    return f"| {' | '.join([*cells, *(f'{each:.2f}' for each in floor)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="also the public events in this data folder")
    parser.add_argument("--only", default="", help="only workloads whose name holds this")
    parser.add_argument("--floor", action="store_true", help="also a loop that only consumes")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the count of events")
    options = parser.parse_args()
    workloads = {f"{fields} fields": partial(synthetic_events, fields) for fields in (20, 200)}
    for name in _FILES if options.data else ():
        workloads[name] = partial(file_events, options.data / "events" / f"{name}.jsonl.gz")
    titles = ["Events", "JSON bytes", "Rulecast, µs", "plain loop, µs", "Arrow's JSON reader, µs"]
    titles += ["events a second per core", "stored bytes", "plain loop's bytes"]
    titles += ["consume only, µs"] if options.floor else []
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with any_broker() as brokers:
        for name, make in workloads.items():
            if options.only in name:
                print(measure(name, make(), options, brokers), flush=True)


if __name__ == "__main__":
    main()
