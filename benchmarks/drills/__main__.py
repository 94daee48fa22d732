"""Runs `rulecast detect` on made-up logs with planted incidents, and marks what it raises."""

import argparse
import json
import resource
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.drills.files import write_drill
from benchmarks.drills.marking import Catch, Marks, mark
from benchmarks.drills.sites import DRILLS

_HEADINGS = (
    *("Drill", "Caught", "Median delay, min", "Signature F1", "Right severity", "Right offenders"),
    *("Repeats", "Others a day", "Info a day", "Unresolved", "Framed", "Leaks", "CPU, s"),
)


def _detect(folder: Path, file: str) -> tuple[list[dict], float]:
    """The incidents, and the CPU seconds that finding them took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = ["detect", file, "-o", "incidents.jsonl", "--config", "rulecast.toml"]
    with (folder / "detect.log").open("w") as log:
        run = subprocess.run(
            [sys.executable, "-m", "rulecast", *command], cwd=folder, stdout=log, stderr=log
        )
    if run.returncode:
        sys.exit(f"detect failed on {folder}:\n{(folder / 'detect.log').read_text()[-2000:]}")
    lines = (folder / "incidents.jsonl").read_text().splitlines()
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return [json.loads(line) for line in lines], seconds


def _describe(catch: Catch | None) -> str:
    if catch is None:
        return "MISSED"
    faults = [
        *["WRONG SEVERITY"] * (not catch.has_severity),
        *["WRONG OFFENDERS"] * (catch.has_offenders is False),
        *[f"{catch.repeats} repeats"] * bool(catch.repeats),
    ]
    figures = f"{catch.incident['severity']} after {catch.minutes:.1f} min, F1 {catch.f1:.2f}"
    return f"{', '.join([figures, *faults])}: {catch.incident['title']}"


def _print_details(marks: Marks) -> None:
    for name, catch in marks.catches.items():
        print(f"  {name:30}{_describe(catch)}")
    for incident in marks.others + marks.info:
        print(f"  other: {incident['opened'][:16]} {incident['severity']:7}{incident['title']}")
    if marks.framed:
        print(f"  FRAMED: {', '.join(sorted(marks.framed))}")


def _row(name: str, results: list[tuple[Marks, float]]) -> list[object]:
    marks = [each for each, _ in results]
    planted = [catch for each in marks for catch in each.catches.values()]
    caught, days = list(filter(None, planted)), sum(each.days for each in marks)
    blamed = [catch.has_offenders for catch in caught if catch.has_offenders is not None]
    return [
        name,
        f"{len(caught)} of {len(planted)}",
        f"{statistics.median(catch.minutes for catch in caught):.1f}" if caught else "",
        f"{statistics.mean(catch.f1 for catch in caught):.2f}" if caught else "",
        f"{sum(catch.has_severity for catch in caught)} of {len(caught)}",
        f"{sum(blamed)} of {len(blamed)}",
        sum(catch.repeats for catch in caught),
        f"{sum(len(each.others) for each in marks) / days:.1f}",
        f"{sum(len(each.info) for each in marks) / days:.1f}",
        sum(each.unresolved for each in marks),
        sum(len(each.framed) for each in marks),
        sum(each.leaks for each in marks),
        f"{sum(seconds for _, seconds in results):.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the logs are kept between runs")
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(DRILLS)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--make-only", action="store_true", help="write the logs, and stop")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(DRILLS):
        parser.error(f"no such drill: {', '.join(sorted(unknown))}")
    results = {}
    for name in options.names or DRILLS:
        print(name, flush=True)
        folder = options.folder / f"{name}{options.seed}"
        if not (folder / "truth.json").exists():
            write_drill(DRILLS[name], folder, options.seed)
        if not options.make_only:
            incidents, seconds = _detect(folder, DRILLS[name].file)
            results[name] = mark(folder, incidents), seconds
            _print_details(results[name][0])
    if results:
        rows = [_row(name, [result]) for name, result in results.items()]
        print()
        for row in [_HEADINGS, ["---"] * len(_HEADINGS), *rows, _row("all", [*results.values()])]:
            print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    main()
