"""Building and running exported programs, with one build and one process for each language.

A driver reads `jobs.json` and prints a line for each job: every event's ids, and, if asked, the
CPU nanoseconds for one event in the quickest of several rounds. Decoding is not timed.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.export_targets import Unavailable
from rulecast_stream.export.programs import write_program
from rulecast_stream.rules.document import Document

# Few enough to stay in the processor's cache, as an event that was just decoded is.
_TIMED_EVENTS = 200

_DRIVERS = Path(__file__).parent / "drivers"


class Job(NamedTuple):
    document: Document
    events: Path  # JSON Lines.
    time_ms: int | None = None


class Result(NamedTuple):
    ids: list[list[str]]
    nanoseconds: float


def run_jobs(language: str, jobs: Sequence[Job], folder: Path, seconds: float = 0) -> list[Result]:
    """`seconds` is how long to time each job for."""
    folder.mkdir(parents=True, exist_ok=True)
    timing = {"seconds": seconds, "timed": _TIMED_EVENTS if seconds else 0}
    listed = [{"events": str(job.events), "time": job.time_ms} | timing for job in jobs]
    (folder / "jobs.json").write_text(json.dumps(listed))
    sources = [write_program(job.document, language, f"job{n}") for n, job in enumerate(jobs)]
    build = {"python": _python, "javascript": _javascript, "go": _go, "java": _java}[language]
    lines = _run(build(sources, folder), folder).rstrip("\n").split("\n")
    return [Result(**json.loads(line)) for line in lines]


def find_tool(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise Unavailable(f"{name} is not installed")


def _python(sources: list[str], folder: Path) -> list[str]:
    _save(sources, folder, "job{}.py")
    shutil.copy(_DRIVERS / "driver.py", folder)
    # So that no installed package can be imported.
    return [
        sys.executable,
        "-S",
        "-E",
        "driver.py",
    ]


def _javascript(sources: list[str], folder: Path) -> list[str]:
    _save(sources, folder, "job{}.mjs")
    shutil.copy(_DRIVERS / "driver.mjs", folder)
    return [find_tool("node"), "driver.mjs"]


def _go(sources: list[str], folder: Path) -> list[str]:
    _save(sources, folder, "job{}/rules.go")
    shutil.copy(_DRIVERS / "driver.go", folder)
    (folder / "go.mod").write_text("module exported\n\ngo 1.21\n")
    numbers = range(len(sources))
    imports = "".join(f'import "exported/job{n}"\n' for n in numbers)
    entries = "".join(f"{{job{n}.Check, job{n}.CheckAt}},\n" for n in numbers)
    (folder / "jobs.go").write_text(f"package main\n{imports}var exports = []export{{\n{entries}}}")
    _run([find_tool("go"), "build", "-trimpath", "-buildvcs=false", "-o", "driver", "."], folder)
    return [str(folder / "driver")]


def _java(sources: list[str], folder: Path) -> list[str]:
    spark = importlib.util.find_spec("pyspark")
    if spark is None or spark.origin is None:
        raise Unavailable("pyspark, whose copy of Jackson decodes the events, is not installed")
    jars = Path(spark.origin).parent / "jars"
    parts = ("core", "databind", "annotations")
    jackson = [str(jar) for part in parts for jar in jars.glob(f"jackson-{part}-2*.jar")]
    path = os.pathsep.join([".", *jackson])
    files = _save(sources, folder, "job{}/Rules.java")
    shutil.copy(_DRIVERS / "Driver.java", folder)
    quick = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
    options = [*quick, "--release", "11", "-encoding", "ASCII", "-Xlint:all", "-Werror"]
    _run([find_tool("javac"), *options, "-cp", path, "Driver.java", *files], folder)
    return [find_tool("java"), "-XX:+UseSerialGC", "-cp", path, "Driver"]


def _save(sources: list[str], folder: Path, pattern: str) -> list[str]:
    names = [pattern.format(number) for number in range(len(sources))]
    for name, source in zip(names, sources, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(source, encoding="ascii")
    return names


def _run(command: list[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed in {folder}:\n{done.stderr[:3000]}")
    return done.stdout
