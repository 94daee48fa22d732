"""The columns that the archive adds to an event's own. Its writer and its readers share them."""

from collections.abc import Collection, Iterable

FORMAT = 2
FORMAT_KEY = b"rulecast.archive.format"  # In each file's Parquet metadata.

TOPIC, PARTITION, OFFSET = "rulecast_topic", "rulecast_partition", "rulecast_offset"
KAFKA_TIME, TIME = "rulecast_kafka_time", "rulecast_time"
REST = "rulecast_rest"  # A JSON object of the fields that no column holds exactly, by dotted path.
DATE, HOUR = "rulecast_date", "rulecast_hour"  # Folder names, which engines show as columns.

# Offsets repeat when a topic is created again, so the Kafka timestamp is part of the identity.
IDENTITY = (TOPIC, PARTITION, OFFSET, KAFKA_TIME)

# Format 1 differs only in names: it has these, such as `_topic`, and a field's column is its path.
FORMAT_1_NAMES = {
    name: name.removeprefix("rulecast") for name in (*IDENTITY, TIME, REST, DATE, HOUR)
}
RESERVED = (*FORMAT_1_NAMES, *FORMAT_1_NAMES.values())

_REQUIRED = frozenset([TOPIC, PARTITION, OFFSET, TIME, REST])
_FORMAT_1_REQUIRED = frozenset(FORMAT_1_NAMES[name] for name in _REQUIRED)


def is_archive(column_names: Iterable[str]) -> bool:
    """Decided by the columns, since data frames drop a file's metadata."""
    names = set(column_names)
    return has_current_columns(names) or has_format_1_columns(names)


def has_current_columns(column_names: Iterable[str]) -> bool:
    return _REQUIRED.issubset(column_names)


def has_format_1_columns(column_names: Iterable[str]) -> bool:
    return _FORMAT_1_REQUIRED.issubset(column_names)


def is_excerpt(column_names: Collection[str]) -> bool:
    """Some of the columns of format 2, as when a user has selected them from a data frame."""
    return any(name in column_names for name in FORMAT_1_NAMES) and not is_archive(column_names)


def stored_name(name: str, column_names: Collection[str]) -> str:
    """What an archive file with these columns calls one of the archive's own."""
    return FORMAT_1_NAMES[name] if has_format_1_columns(column_names) else name
