"""The columns that the archive adds to an event's own. Its writer and its readers share them."""

from collections.abc import Iterable

FORMAT = 1
FORMAT_KEY = b"rulecast.archive.format"  # In each file's Parquet metadata.

TOPIC, PARTITION, OFFSET, KAFKA_TIME = "_topic", "_partition", "_offset", "_kafka_time"
TIME = "_time"
REST = "_rest"  # A JSON object of the fields that no column holds exactly, by dotted path.
DATE, HOUR = "_date", "_hour"  # Folder names, which query engines show as columns.

# Offsets repeat when a topic is created again, so the Kafka timestamp is part of the identity.
IDENTITY = (TOPIC, PARTITION, OFFSET, KAFKA_TIME)
RESERVED = (*IDENTITY, TIME, REST, DATE, HOUR)


def is_archive(column_names: Iterable[str]) -> bool:
    """Decided by the columns, since data frames drop a file's metadata."""
    return {TOPIC, PARTITION, OFFSET, TIME, REST}.issubset(column_names)
