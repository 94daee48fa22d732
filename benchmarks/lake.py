"""Training, backtests and scoring over archives of 1 and 10 million rows by 50 fields.

Each is the command that a user runs, from its start to its exit. It takes about twelve minutes.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import rulecast
from tests.support import spark
from tests.support.deployment import Deployment
from tests.support.kafka import any_broker
from tests.support.lake import SERVICES, write_archive
from tests.support.launch import RULECAST

# Three ways to read the columns on both cores. The fastest is the baseline.
ARROW_READS = [
    "import sys, glob, pyarrow.parquet as pq, pyarrow.dataset as ds\n"
    "from concurrent.futures import ThreadPoolExecutor\n"
    "files, columns = sorted(glob.glob(sys.argv[1] + '/*/*/*.parquet')), sys.argv[2:]\n" + read
    for read in (
        "for _ in ds.dataset(files).to_batches(columns): pass",
        "for file in files: pq.ParquetFile(file).read(columns)",
        "def read(file): pq.ParquetFile(file).read(columns, use_threads=False)\n"
        "list(ThreadPoolExecutor(2).map(read, files))",
    )
]
# Or pyarrow would spend a quarter of a second on loading pandas, and Rulecast would not.
WITHOUT_PANDAS = (
    "from rulecast.cli.common.startup import fast_startup; (fast := fast_startup()).__enter__()\n"
)


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(command: list[object], folder: Path, runs: int = 1) -> Cost:
    costs = []
    for _ in range(runs):
        with tempfile.TemporaryFile() as log:
            started = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=log
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - started
            if status:
                log.seek(0)
                raise SystemExit(f"failed: {command}\n{log.read().decode()}")
        costs.append(Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return min(costs)


def print_cost(job: str, rows: int, cost: Cost, remark: str = "") -> None:
    figures = f"{cost.seconds:.2f} | {cost.cpu_seconds:.2f} | {cost.peak_mib:.0f}"
    print(f"| {job} | {rows:,} | {figures} | {remark} |", flush=True)


def five_models(rate: float, *, by_service: bool) -> dict[str, object]:
    def where(service: str) -> list[object]:
        return [{"field": "service", "operator": "in", "value": [service]}] if by_service else []

    return {
        service: {"alert_rate": rate, "seed": seed, "where": where(service)}
        for seed, service in enumerate(SERVICES)
    }


def measure_training(
    brokers: str, archive: Path, rows: int, job: str, models: dict[str, object], **settings: object
) -> None:
    with tempfile.TemporaryDirectory() as folder, Deployment(brokers, folder) as site:
        site.archive.symlink_to(archive)
        site.configure(models=models, topics=["requests"], **settings)
        cost = measure([*RULECAST, "run", "trainer", "--once"], site.folder)
        reports = [json.loads(each.read_text()) for each in site.folder.rglob("report.json")]
        if len(reports) != len(models):
            raise SystemExit(f"{len(reports)} of {len(models)} models were trained")
        f1s = [each["fidelity"]["f1"] for each in reports if each["fidelity"]]
        rates = [each["alert_rate"] / each["target_alert_rate"] for each in reports]
        fidelity = f"F1 {min(f1s):.2f} to {max(f1s):.2f}, " if f1s else ""
        print_cost(job, rows, cost, f"{fidelity}{min(rates):.2f} to {max(rates):.2f} of the budget")


def measure_scoring(rules: Path, archive: Path, rows: int, label: str) -> None:
    columns = [*rulecast.load(rules).document.fields, "rulecast_time"]
    reads = (
        [sys.executable, "-c", WITHOUT_PANDAS + read, archive, *columns] for read in ARROW_READS
    )
    peer = min(measure(command, rules.parent, runs=3) for command in reads)
    print_cost(f"pyarrow reads {len(columns)} columns", rows, peer)
    for command in ("backtest", "score"):
        cost = measure([*RULECAST, command, rules, archive], rules.parent, runs=3)
        print_cost(
            f"`{command}`, {label}", rows, cost, f"{cost.seconds / peer.seconds:.2f} times pyarrow"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the archives, 1 GB; they are kept for a day")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument(
        "--only", choices=["train", "rare", "spark", "apply"], nargs="+", default=[]
    )
    options = parser.parse_args()
    folder = options.folder.resolve()
    archives = {rows: folder / f"{time.strftime('%F')}-{rows}" for rows in options.rows}
    # In other processes, since a child's peak memory starts at its parent's.
    with ProcessPoolExecutor(2) as pool:
        missing = {rows: path for rows, path in archives.items() if not path.exists()}
        list(pool.map(write_archive, missing.values(), missing))
    print("| Job | Rows | Seconds | CPU seconds | Peak MiB | |\n|---|--:|--:|--:|--:|---|")
    jobs = options.only or ["train", "rare", "spark", "apply"]
    if "apply" in jobs:
        for form in ("scorecard", "dnf"):
            if not (rules := folder / f"{form}.json").exists():
                smallest = archives[min(archives)]
                measure([*RULECAST, "train", smallest, "-o", rules, "--form", form], folder)
            for rows, archive in archives.items():
                measure_scoring(rules, archive, rows, f"learned {form}")
    usual, rare = five_models(1e-3, by_service=True), five_models(1e-4, by_service=False)
    with any_broker() as brokers:
        for rows, archive in archives.items():
            if "train" in jobs:
                measure_training(
                    brokers, archive, rows, "five models, a service each, at 0.1%", usual
                )
            if "rare" in jobs:
                measure_training(brokers, archive, rows, "five models of all rows at 0.01%", rare)
        if "spark" in jobs:
            os.environ.update(spark.LOOPBACK)
            with tempfile.TemporaryDirectory() as scratch, spark.Cluster(scratch) as cluster:
                settings = {"engine": "spark", "spark": cluster.properties}
                job, rows = "five models, a service each, on Spark", max(archives)
                measure_training(brokers, archives[rows], rows, job, usual, **settings)


if __name__ == "__main__":
    main()
