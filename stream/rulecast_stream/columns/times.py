"""Reading a field as each event's time: the vectorized form of `read_time`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.columns.time_formats import (
    DIGIT_DATES,
    EPOCH_UNITS,
    MAX_TIME_CHARS,
    SMALLEST_EPOCH,
    read_time,
)
from rulecast_stream.core.time import LATEST_MS

NO_TIME = -1
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# The text up to the hour, the minutes, the seconds, and the rest. An access log's year ends in ":".
_AROUND_CLOCK = (
    r"^(?P<head>[^:]*\d(?::\d\d)??):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d{1,9})?)"
    r"(?P<tail>(?:[ Z+-].*)?)$"
)


def read_times(columns: Columns, field: str, *, day_first: bool | None = None) -> Indexes:
    """Milliseconds since 1970 for each row; `NO_TIME` where the field holds no time."""
    numbers = columns.as_numbers(field)
    times_ms = np.full(columns.rows, NO_TIME, np.int64)
    smallest = SMALLEST_EPOCH
    for unit_limit, per_second in EPOCH_UNITS:
        rows = np.flatnonzero((numbers >= smallest) & (numbers < unit_limit))
        times_ms[rows] = np.rint(numbers[rows] / per_second * 1000)
        smallest = unit_limit
    for low, high in DIGIT_DATES:
        if len(rows := np.flatnonzero((numbers >= low) & (numbers < high))):
            times_ms[rows] = _read_distinct(pa.array(numbers[rows]), None)
    slot = columns.slots[field]
    text_rows = np.flatnonzero((columns.kinds[slot] == STRING) & np.isnan(numbers))
    if len(text_rows):
        texts = columns.span_texts(slot * columns.rows + text_rows)
        times_ms[text_rows] = _read_texts(texts, day_first)
    return times_ms


def timestamp_times(timestamps: pa.Array) -> Indexes:
    """An Arrow timestamp column in milliseconds."""
    per_second = TICKS_PER_SECOND[timestamps.type.unit]
    ticks = timestamps.cast(pa.int64())
    ticks = (ticks.fill_null(NO_TIME) if ticks.null_count else ticks).to_numpy()
    if per_second == 1:
        ticks = ticks.clip(NO_TIME, LATEST_MS) * 1000
    times_ms: Indexes = ticks // (per_second // 1000) if per_second > 1000 else ticks
    if len(times_ms) and not 0 <= times_ms.min() <= times_ms.max() <= LATEST_MS:
        return np.where((times_ms >= 0) & (times_ms <= LATEST_MS), times_ms, NO_TIME)
    return times_ms


def _read_texts(texts: pa.Array, day_first: bool | None) -> Indexes:
    """Arrow reads a column of uniform ISO 8601. Other formats are parsed once per distinct hour."""
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        try:
            texts[:1].cast(kind)  # A cast that fails still visits every value, slowly.
            return timestamp_times(texts.cast(kind))
        except pa.ArrowInvalid:
            continue
    head, minutes, seconds, tail = pc.extract_regex(texts, _AROUND_CLOCK).flatten()
    hours = pc.binary_join_element_wise(head, tail, pa.scalar(":00:00", head.type))
    hours = pc.if_else(pc.greater(pc.utf8_length(texts), MAX_TIME_CHARS), texts, hours)
    hours_ms = _read_distinct(pc.coalesce(hours, texts), day_first)
    minutes, seconds = (part.cast("double").fill_null(0).to_numpy() for part in (minutes, seconds))
    past_hour_ms = np.rint((minutes * 60 + seconds) * 1e9).astype(np.int64) // 10**6
    return np.where(hours_ms == NO_TIME, NO_TIME, hours_ms + past_hour_ms)


def _read_distinct(values: pa.Array, day_first: bool | None) -> Indexes:
    encoded = pc.dictionary_encode(values)
    distinct = (read_time(each, day_first=day_first) for each in encoded.dictionary.to_pylist())
    times_ms = np.array([NO_TIME if each is None else each for each in distinct], np.int64)
    read: Indexes = times_ms[encoded.indices.to_numpy()]
    return read
