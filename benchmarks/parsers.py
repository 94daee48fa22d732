"""`python -m benchmarks.parsers`: the cost of `json_parser = "orjson"`. No broker is needed."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import orjson
from confluent_kafka import Message

from benchmarks.scorer.workloads import synthetic_events
from rulecast_stream.archive.schema import ArchiveSchema
from rulecast_stream.archive.writer.rows import RowBuilder
from rulecast_stream.columns.scanner import Scanner
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.storage.atomic_folder import AtomicFolder

_EVENTS, _ROUNDS = 2000, 7


def _best_microseconds(job: Callable[[], object], parser: str) -> float:
    os.environ["RULECAST_JSON_PARSER"] = parser
    seconds = []
    for _ in range(_ROUNDS):
        start = time.process_time()
        job()
        seconds.append(time.process_time() - start)
    return min(seconds) / _EVENTS * 1e6


def _print_rows(fields: int, folder: Path) -> None:
    events = synthetic_events(fields)[:_EVENTS]
    names = list(orjson.loads(events[0]))
    source = {"topic": "events", "partition": 0, "offset": 0, "timestamp": (1, 1)}
    batch = MessageBatch.from_messages([Message(**source, value=each) for each in events])
    builder = RowBuilder(ArchiveSchema(AtomicFolder(folder), 1000), DEFAULT_SECRETS, None)
    jobs = {
        "Decoding 10 fields": partial(Scanner(names[:10]).scan, events),
        "Decoding every field": partial(Scanner(names).scan, events),
        "Building archive rows": partial(builder.convert, batch),
    }
    for name, job in jobs.items():
        fast, slow = (_best_microseconds(job, parser) for parser in ("fast", "orjson"))
        print(f"| {name} | {fields} | {fast:.2f} | {slow:.1f} |")


if __name__ == "__main__":
    print("| µs an event | Fields in an event | `fast` | `orjson` |\n|---|---|---|---|")
    for count in (20, 200):
        with tempfile.TemporaryDirectory() as temporary:
            _print_rows(count, Path(temporary))
