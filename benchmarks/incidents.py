"""What `rulecast detect` catches with default settings, and what it costs.

    python -m benchmarks.incidents DRILLS [--seeds 0 1 2] [--drills shop trace]
    python -m benchmarks.incidents DRILLS --seeds 0 --drills shop --scale 10
    python -m benchmarks.incidents --labelled FILE... [--label FIELD]

DRILLS is a folder whose `drill.py make NAME FOLDER SEED` writes `events.jsonl`, and whose
`drill.py mark FOLDER INCIDENTS` ends with a line of figures as JSON. `--scale N` also runs each
drill with N times the events, to show the memory: from more clients, and over a longer time.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import orjson

import rulecast
from benchmarks import datasets

_DELAY = re.compile(r" after (\d+) min")
_FIRST_OCTET = re.compile(rb'"\d+(?=\.\d+\.\d+\.\d+")')


class Cost(NamedTuple):
    seconds: float  # Of CPU.
    peak_mb: float


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path, metavar="DRILLS")
    parser.add_argument("--drills", nargs="+", default=["shop", "trace"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=Path(".cache/incidents"))
    parser.add_argument("--labelled", nargs="+", type=Path, default=[])
    parser.add_argument("--label", default="label")
    options = parser.parse_args()
    if not options.folder and not options.labelled:
        parser.error("give DRILLS, or --labelled FILE")
    if options.folder:
        _run_drills(options)
    if options.labelled:
        _run_labelled(options.labelled, options.label)


def _run_drills(options: argparse.Namespace) -> None:
    script, runs = options.folder / "drill.py", {}
    for name in options.drills:
        for seed in options.seeds:
            folder = options.cache / f"{name}{seed}"
            if not (folder / "truth.json").exists():
                _python(script, "make", name, folder, seed)
            cost, decoding = _detect(folder / "events.jsonl"), _decode(folder / "events.jsonl")
            *lines, figures = _python(script, "mark", folder, folder / "events.out").splitlines()
            print(f"{name}, seed {seed}", *lines, sep="\n  ", file=sys.stderr, flush=True)
            delays = [int(found[1]) for found in map(_DELAY.search, lines) if found]
            runs[folder] = json.loads(figures) | {"delays": delays}, cost, decoding
    datasets.print_head(
        *("drill", "caught", "median delay, min", "signature F1", "repeats", "others a day"),
        *("info a day", "still open", "CPU, s", "times orjson", "peak, MB"),
    )
    for folder, (marks, cost, decoding) in runs.items():
        names = "median_minutes", "mean_signature_f1", "repeats", "others_a_day", "info_a_day"
        caught = f"{marks['caught']} of {marks['planted']}"
        figures = [str(marks[each]) for each in (*names, "still_open")]
        costs = f"{cost.seconds:.1f}", f"{cost.seconds / decoding:.0f}", f"{cost.peak_mb:.0f}"
        datasets.print_row([folder.name, caught, *figures, *costs])
    _print_totals([marks for marks, _, _ in runs.values()])
    for folder, (_, cost, _) in runs.items() if options.scale > 1 else ():
        print(f"{folder.name}: {cost.peak_mb:.0f} MB, {cost.seconds:.0f} s", flush=True)
        for name, enlarge in (("the clients", _with_more_clients), ("as long", _repeated)):
            file = folder / "scaled.jsonl"
            with file.open("wb") as output:
                output.writelines(enlarge(folder / "events.jsonl", options.scale))
            seconds, peak_mb = _detect(file)
            print(f"  {options.scale} times {name}: {peak_mb:.0f} MB, {seconds:.0f} s", flush=True)
            file.unlink()


def _print_totals(runs: list[dict]) -> None:
    caught, planted = (sum(each[name] for each in runs) for name in ("caught", "planted"))
    print(f"\nCaught {caught} of {planted}", end="")
    if caught:
        delay = statistics.median(delay for each in runs for delay in each["delays"])
        f1 = sum(each["caught"] * (each["mean_signature_f1"] or 0) for each in runs) / caught
        print(f", with a median delay of {delay:g} min and a mean signature F1 of {f1:.2f}", end="")
    print()


def _run_labelled(files: list[Path], label: str) -> None:
    datasets.print_head(
        "file", "events", "incidents", "attacks covered", "others covered", "precision", "CPU, s"
    )
    for file in files:
        began = time.process_time()
        found = rulecast.detect(file, label=label)
        shares = (found.accuracy[each] for each in ("recall", "false_alert_rate", "precision"))
        figures = ["n/a" if share is None else f"{share:.2%}" for share in shares]
        seconds = f"{time.process_time() - began:.0f}"
        datasets.print_row([file.stem, f"{found.events:,}", f"{len(found):,}", *figures, seconds])


def _python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def _detect(file: Path) -> Cost:
    """The whole command, start-up included, with an empty settings file."""
    options = ["-o", str(file.with_suffix(".out")), "--config", os.devnull]
    with file.with_suffix(".txt").open("w") as table:
        process = subprocess.Popen(
            [sys.executable, "-m", "rulecast", "detect", str(file), *options], stdout=table
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"detect failed on {file}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _decode(file: Path) -> float:
    """The CPU seconds to read the file and decode each line: the best of three."""
    seconds = []
    for _ in range(3):
        began = time.process_time()
        with file.open("rb") as lines:
            for line in lines:
                orjson.loads(line)
        seconds.append(time.process_time() - began)
    return min(seconds)


def _with_more_clients(file: Path, copies: int) -> Iterator[bytes]:
    """Each copy of an event has another first octet in its addresses."""
    with file.open("rb") as lines:
        for parts in map(_FIRST_OCTET.split, lines):
            yield from ((b'"%d' % (20 + copy)).join(parts) for copy in range(copies))


def _repeated(file: Path, copies: int) -> Iterator[bytes]:
    """Each copy begins a whole number of days after the last one did."""
    shift = timedelta()
    for copy in range(copies):
        first = moment = None
        with file.open("rb") as lines:
            for event in map(orjson.loads, lines):
                moment = datetime.fromisoformat(event["time"])
                first = first or moment
                yield orjson.dumps(event | {"time": moment + copy * shift}) + b"\n"
        shift = timedelta(days=round((moment - first) / timedelta(days=1) + 0.4))


if __name__ == "__main__":
    main()
