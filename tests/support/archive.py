"""Archives for tests, with no Kafka."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Message
from prometheus_client import CollectorRegistry

from rulecast_stream.archive.file_names import new_name
from rulecast_stream.archive.folders import hour_folder
from rulecast_stream.archive.format import FORMAT_KEY
from rulecast_stream.config.settings import Settings
from rulecast_stream.kafka.batch import MessageBatch
from rulecast_stream.runtime.metrics import ArchiverMetrics
from rulecast_stream.services.archiver.handler import Archiver
from rulecast_stream.storage.atomic_folder import AtomicFolder

# Fields of each kind, with their columns in format 2. Stored files depend on these.
NAMES = {
    "latency_ms": "latency_ms",
    "userId": "userId",
    "client.country": "client__country",
    "user._id": "user___id",
    "responses.5xx": "responses__5xx",
    "headers.User-Agent": "headers__User_x2d_Agent",
    "@timestamp": "_x40_timestamp",
    "bytes, in": "bytes_x2c20_in",
    "größe": "gr_xc3b6c39f_e",
    "国": "_xe59bbd_",
    "^.*$": "_x5e____x2a24_",
    ".hidden.": "_x2e_hidden_x2e_",
    "__typename": "__typename",
    "__name__": "__name__",
    "arch_x86_64": "arch_x86_64",
    "client__country": "client_x5f5f_country",
    "a_x2d_b": "a_x5f_x2d_x5f_b",
    "a_.b": "a_x5f___b",
    "2xx": "_x_2xx",
    "_x_2xx": "_x__x_2xx",
    "_PARTITIONTIME": "_x__PARTITIONTIME",
    "_table_name": "_x__table_name",
    "__root__": "_x___root__",
    "__filename": "_x___filename",
    "__index_level_0__": "_x___index_level_0__",
    "row.id": "_x_row__id",
    "_time": "_x__time",
    "rulecast_rest": "_x_rulecast_rest",
    "Rulecast_Date": "_x_Rulecast_Date",
}


class Archive:
    """An archive that the real archiver writes. Offset N has the Kafka time `start_ms` + N."""

    start_ms = 1_800_000_000_000

    def __init__(self, storage, **settings):
        settings = Settings(storage=storage, **settings)
        self.folder = settings.archive_folder
        self.archiver = Archiver(settings, ArchiverMetrics(CollectorRegistry()))

    def write(self, events, first_offset=0, topic="requests", later_ms=0):
        messages = [
            Message(
                topic=topic,
                partition=0,
                offset=offset,
                value=event if isinstance(event, bytes) else json.dumps(event).encode(),
                timestamp=(1, self.start_ms + later_ms + offset),
            )
            for offset, event in enumerate(events, first_offset)
        ]
        self.archiver.handle(MessageBatch.from_messages(messages))
        self.archiver.flush()

    def write_format_1(self, columns, first_offset=0, rest=None, later_ms=0):
        """A file as the release with format 1 wrote it, with these columns for its fields."""
        fields = pa.table(columns)
        offsets = range(first_offset, first_offset + len(fields))
        start_ms = self.start_ms + later_ms
        times = pa.array([start_ms + offset for offset in offsets], pa.timestamp("ms", "UTC"))
        own = {
            "_topic": ["requests"] * len(fields),
            "_partition": pa.array([0] * len(fields), pa.int32()),
            "_offset": offsets,
            "_kafka_time": times,
            "_time": times,
            "_rest": pa.array(rest or [None] * len(fields), pa.json_()),
        }
        table = pa.table(own | dict(zip(fields.column_names, fields.columns, strict=True)))
        name = f"{hour_folder(start_ms).replace('rulecast', '')}/{new_name(start_ms + offsets[0])}"
        with AtomicFolder(self.folder).create(name) as file:
            pq.write_table(table.replace_schema_metadata({FORMAT_KEY: "1"}), file)
        return self.folder / name
