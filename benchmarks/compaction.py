"""What `rulecast archive tidy` costs, and what it saves a reader, on a local disk."""

import argparse
import gzip
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.lake import measure
from rulecast_stream.core.time import HOUR_MS
from tests.support.deployment import above
from tests.support.launch import RULECAST

# Files, events in each, and the time between them.
ARCHIVES = {"A quiet day": (1440, 20, HOUR_MS // 60), "A busy hour": (120, 30_000, 0)}


def write_archive(folder: Path, source: Path, files: int, rows: int, interval_ms: int) -> None:
    from tests.support.archive import Archive

    events, archive = gzip.decompress(source.read_bytes()).splitlines(), Archive(folder)
    for number in range(files):
        first = number * rows
        chosen = [events[each % len(events)] for each in range(first, first + rows)]
        archive.write(chosen, first, later_ms=number * interval_ms - first)


def describe_files(folder: Path) -> str:
    sizes = [file.stat().st_size for file in folder.rglob("*.parquet")]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:.1f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds events/wikipedia_edits.*")
    source = parser.parse_args().data / "events" / "wikipedia_edits.jsonl.gz"
    print("| Archive | Events | Before | After | `tidy` | `backtest` before and after |")
    print("|---|---|---|---|---|---|")
    for name, (files, rows, interval_ms) in ARCHIVES.items():
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            with ProcessPoolExecutor(1) as pool:  # A child's peak memory includes its parent's.
                pool.submit(write_archive, folder, source, files, rows, interval_ms).result()
            (folder / "rules.json").write_text(json.dumps(above("added", 50_000)))
            backtest = [*RULECAST, "backtest", "rules.json", "rulecast-archive"]
            before, slow = describe_files(folder), measure(backtest, folder, runs=2)
            tidy = measure([*RULECAST, "archive", "tidy"], folder)
            after, quick = describe_files(folder), measure(backtest, folder, runs=2)
        print(
            f"| {name} | {files * rows:,} | {before} | {after} "
            f"| {tidy.cpu_seconds:.1f} s, {tidy.peak_mib:.0f} MiB "
            f"| {slow.cpu_seconds:.1f} s, {quick.cpu_seconds:.1f} s |",
            flush=True,
        )


if __name__ == "__main__":
    main()
