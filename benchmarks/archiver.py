"""CPU per event of the whole archiving process, beside a plain loop, on real Kafka.

Each contender reads a long topic, which repeats the events, and a short one, which holds each
once. The difference in its CPU time, over the difference in events, leaves out what starting
costs. Stored bytes are those of the short topic, since repeats would flatter the compression.
"""

import argparse
import gc
import io
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import cycle, islice, product
from pathlib import Path
from typing import IO, NamedTuple

import orjson
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Consumer, KafkaException, Message

from stream.archive.parquet import write_parquet

_FILES = ("apache_access", "wikipedia_edits", "nsl_kdd_test", "github_events", "nginx_plus_status")
_TOPIC_BYTES, _MAX_EVENTS = 400 << 20, 800_000
_FILE_SECONDS = 2  # In place of a minute, so that the last file is not long in coming.
_BATCH_BYTES, _TUNING_BYTES = (256 << 10, 2 << 20), 8 << 20
_COLLECTOR_THRESHOLD = 50_000  # As Rulecast has it.
_CONTENDERS = ("rulecast", "plain", "floor")


class Run(NamedTuple):
    cpu_seconds: float
    stored_bytes: int


def plain_loop(job: dict) -> None:
    """Batch consume, orjson and `from_pylist`, with the archive's own Parquet writer.

    It writes no source columns, looks for no secrets and syncs no file. With no folder it is the
    floor: it consumes and discards.
    """
    stopping = []
    signal.signal(signal.SIGTERM, lambda *_: stopping.append(True))
    schema = job["schema"] and pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(job["schema"])))
    consumer = Consumer(job["consumer"])
    consumer.subscribe([job["topic"]])
    gc.freeze()
    gc.set_threshold(_COLLECTOR_THRESHOLD)
    tables, held_events, held_since = [], 0, 0.0
    while not stopping:
        if messages := consumer.consume(job["batch"], 0.1):
            if error := next(filter(None, map(Message.error, messages)), None):
                raise KafkaException(error)
            if job["folder"]:
                tables.append(_convert(map(Message.value, messages), schema))
            held_since = held_since if held_events else time.monotonic()
            held_events += len(messages)
        is_old = held_events and time.monotonic() - held_since >= _FILE_SECONDS
        if is_old or held_events >= job["file_events"]:
            if tables:
                with Path(job["folder"], f"{time.time_ns()}.parquet").open("wb") as file:
                    _write(tables, file)
            consumer.commit()
            tables, held_events = [], 0
    consumer.close()


def _convert(values: Iterable[bytes], schema: pa.Schema | None) -> pa.Table:
    return pa.Table.from_pylist(list(map(orjson.loads, values)), schema)


def _write(tables: list[pa.Table], file: IO[bytes]) -> None:
    write_parquet(pa.concat_tables(tables, promote_options="permissive"), file)


def _tune(events: list[bytes]) -> dict:
    """The plain loop's quickest batch size on these events, and whether a schema helps it."""
    known = pa.schema(pa.infer_type(list(map(orjson.loads, events))))
    size = _mean_size(events)
    sample = list(islice(cycle(events), int(_TUNING_BYTES / size)))

    def seconds(choice: tuple[int, pa.Schema | None]) -> float:
        (batch, schema), started = choice, time.process_time()
        try:
            starts = range(0, len(sample), batch)
            _write([_convert(sample[at : at + batch], schema) for at in starts], io.BytesIO())
        except pa.ArrowException:  # The batches' types clash.
            return math.inf
        return time.process_time() - started

    gc.freeze()
    gc.set_threshold(_COLLECTOR_THRESHOLD)
    choices = product((int(each / size) for each in _BATCH_BYTES), (known, None))
    batch, schema = min(choices, key=lambda each: min(seconds(each), seconds(each)))
    return {"batch": batch, "schema": schema and schema.serialize().to_pybytes().hex()}


def _command(contender: str, events: list[bytes], tuning: dict, topic: str, site) -> list:
    from stream.kafka.clients import FETCHING
    from tests.support.deployment import RULECAST

    if contender == "rulecast":
        return [*RULECAST, "run", "archiver", "--config", site.folder / "rulecast.toml"]
    site.archive.mkdir()
    group = {"group.id": f"{site.name}-archiver", "auto.offset.reset": "earliest"}
    job = tuning | {
        "consumer": site.client | group | FETCHING | {"enable.auto.commit": False},
        "topic": topic,
        "file_events": site.settings.archive.max_file_mb * 2**20 / _mean_size(events),
        "folder": contender == "plain" and str(site.archive),
    }
    (site.folder / "job.json").write_text(json.dumps(job))
    return [sys.executable, "-m", "benchmarks.archiver", "--job", site.folder / "job.json"]


def _run(contender: str, command, topic: str, count: int, brokers: str) -> Run:
    from benchmarks.scorer import race
    from tests.support.deployment import Deployment

    settings = {"topics": [topic], "kafka": {}, "archive": {"max_file_age": f"{_FILE_SECONDS}s"}}
    with tempfile.TemporaryDirectory() as folder, Deployment(brokers, folder, **settings) as site:
        with (site.folder / "contender.log").open("w") as log:
            process = subprocess.Popen(
                command(topic, site), cwd=race.ROOT, env=site.environment, stderr=log
            )
        try:
            race.await_commits(site, topic, process, "archiver")
        finally:
            process.terminate()
        usage = os.wait4(process.pid, 0)[2]
        files = list(site.archive.rglob("*.parquet"))
        rows = sum(pq.read_metadata(file).num_rows for file in files)
        if contender != "floor" and rows != count:
            sys.exit(f"{contender} wrote {rows:,} rows for {count:,} events")
        return Run(usage.ru_utime + usage.ru_stime, sum(file.stat().st_size for file in files))


def _compile_kernels(events: list[bytes]) -> None:
    """Or the first run would pay for it, and that is the one which is subtracted."""
    from stream.archive.layout import Layout
    from stream.archive.rows import RowMaker
    from stream.files import Folder
    from stream.kafka.batch import Batch
    from stream.rules.secrets import DEFAULT_SECRETS

    place = {"topic": "events", "partition": 0, "offset": 0, "timestamp": (1, 0)}
    with tempfile.TemporaryDirectory() as folder:
        maker = RowMaker(Layout(Folder(Path(folder)), 1000), DEFAULT_SECRETS, None)
        for some in (events[:100], events):
            maker.convert(Batch.of([Message(**place, value=event) for event in some]))


def _mean_size(events: list[bytes]) -> float:
    return sum(map(len, events)) / len(events)


def measure(name: str, events: list[bytes], options: argparse.Namespace, brokers: str) -> str:
    from benchmarks.scorer import race
    from tests.support.deployment import Deployment

    few, size = len(events), _mean_size(events)
    many = few + int(min(_TOPIC_BYTES / size, _MAX_EVENTS) * options.scale)
    tuning, runs = _tune(events), defaultdict(list)
    _compile_kernels(events)
    with tempfile.TemporaryDirectory() as folder, Deployment(brokers, folder) as site:
        for count in (few, many):
            race.fill(site, f"{site.name}-{count}", events, count)
        for _ in range(options.rounds):
            for contender in _CONTENDERS if options.floor else _CONTENDERS[:-1]:
                command = partial(_command, contender, events, tuning)
                for count in (few, many):
                    run = _run(contender, command, f"{site.name}-{count}", count, brokers)
                    runs[contender, count].append(run)

    def microseconds(contender: str) -> float:
        short, long = (
            statistics.median(run.cpu_seconds for run in runs[contender, count])
            for count in (few, many)
        )
        return (long - short) / (many - few) * 1e6

    ours, plain = microseconds("rulecast"), microseconds("plain")
    stored = [runs[contender, few][0].stored_bytes / few for contender in _CONTENDERS[:-1]]
    cells = [name, f"{size:,.0f}", f"{ours:.2f}", f"{plain:.2f}", f"{plain / ours:.1f}x"]
    cells += [f"{round(1e6 / ours, -3):,.0f}", *(f"{each:.0f}" for each in stored)]
    cells += [f"{microseconds('floor'):.2f}"] if options.floor else []
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="also the public events in this data folder")
    parser.add_argument("--only", default="", help="only workloads whose name holds this")
    parser.add_argument("--floor", action="store_true", help="also a loop that only consumes")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the count of events")
    parser.add_argument("--job", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        plain_loop(json.loads(options.job.read_text()))
        return
    from benchmarks.scorer.workloads import file_events, synthetic_events
    from tests.support.kafka import any_broker

    workloads = {f"{fields} fields": partial(synthetic_events, fields) for fields in (20, 200)}
    for name in _FILES if options.data else ():
        workloads[name] = partial(file_events, options.data / "events" / f"{name}.jsonl.gz")
    titles = ["Events", "JSON bytes", "Rulecast, µs", "plain loop, µs", "lead"]
    titles += ["events a second per core", "stored bytes", "plain loop's bytes"]
    titles += ["consume only, µs"] if options.floor else []
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    with any_broker() as brokers:
        for name, make in workloads.items():
            if options.only in name:
                print(measure(name, make(), options, brokers), flush=True)


if __name__ == "__main__":
    main()
