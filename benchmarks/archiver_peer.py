"""The loops that the archiver is measured against. Each runs as a process of its own."""

import gc
import io
import json
import math
import sys
import time
from collections.abc import Iterable
from itertools import cycle, islice, product
from pathlib import Path
from typing import IO

import orjson
import pyarrow as pa
import pyarrow.json
from confluent_kafka import Consumer, KafkaException, Message

from rulecast_stream.archive.encoding import write_parquet

_BATCH_BYTES, _TUNING_BYTES = (256 << 10, 2 << 20), 8 << 20
_COLLECTOR_THRESHOLD = 50_000  # As Rulecast has it.


def plain_loop(job: dict) -> None:
    """Batch consume, `from_pylist` or Arrow's JSON reader, and the archive's own Parquet writer.

    It writes no source columns, looks for no secrets and syncs no file. With no folder it is the
    floor: it consumes and discards.
    """
    schema = job["schema"] and pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(job["schema"])))
    consumer = Consumer(job["consumer"])
    consumer.subscribe([job["topic"]])
    gc.freeze()
    gc.set_threshold(_COLLECTOR_THRESHOLD)
    convert = _read_json if job["reads_json"] else _convert
    tables, buffered_events, buffered_since = [], 0, 0.0
    while True:
        if messages := consumer.consume(job["batch"], 0.1):
            if error := next(filter(None, map(Message.error, messages)), None):
                raise KafkaException(error)
            if job["folder"]:
                tables.append(convert(map(Message.value, messages), schema))
            buffered_since = buffered_since if buffered_events else time.monotonic()
            buffered_events += len(messages)
        is_old = buffered_events and time.monotonic() - buffered_since >= job["file_seconds"]
        if is_old or buffered_events >= job["file_events"]:
            if tables:
                with Path(job["folder"], f"{time.time_ns()}.parquet").open("wb") as file:
                    _write(tables, file)
            consumer.commit()
            tables, buffered_events = [], 0


def _convert(values: Iterable[bytes], schema: pa.Schema | None) -> pa.Table:
    return pa.Table.from_pylist(list(map(orjson.loads, values)), schema)


def _read_json(values: Iterable[bytes], schema: pa.Schema | None) -> pa.Table:
    lines = b"\n".join(values)
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
    parsing = pyarrow.json.ParseOptions(explicit_schema=schema)
    return pyarrow.json.read_json(pa.BufferReader(lines), reading, parsing)


def _write(tables: list[pa.Table], file: IO[bytes]) -> None:
    write_parquet(pa.concat_tables(tables, promote_options="permissive"), file)


def tune(events: list[bytes], size: float, *, reads_json: bool) -> dict:
    """The quickest batch for these events of about `size` bytes, and whether a schema helps it."""
    convert = _read_json if reads_json else _convert
    inferred = pa.schema(pa.infer_type(list(map(orjson.loads, events))))
    sample = list(islice(cycle(events), int(_TUNING_BYTES / size)))

    def seconds(choice: tuple[int, pa.Schema | None]) -> float:
        (batch, schema), started = choice, time.process_time()
        try:
            starts = range(0, len(sample), batch)
            _write([convert(sample[at : at + batch], schema) for at in starts], io.BytesIO())
        except pa.ArrowException:  # The batches' types clash.
            return math.inf
        return time.process_time() - started

    gc.freeze()
    gc.set_threshold(_COLLECTOR_THRESHOLD)
    choices = product((int(each / size) for each in _BATCH_BYTES), (inferred, None))
    batch, schema = min(choices, key=lambda each: min(seconds(each), seconds(each)))
    serialized = schema and schema.serialize().to_pybytes().hex()
    return {"batch": batch, "schema": serialized, "reads_json": reads_json, "event_bytes": size}


if __name__ == "__main__":
    plain_loop(json.loads(Path(sys.argv[1]).read_text()))
