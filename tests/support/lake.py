"""Synthetic archives of any size, in the files and encodings that the archiver writes."""

from string import ascii_lowercase

import numpy as np
import pyarrow as pa

from rulecast_stream.archive.encoding import write_parquet
from rulecast_stream.archive.folders import hour_folder
from rulecast_stream.archive.format import FORMAT, FORMAT_KEY
from rulecast_stream.archive.writer.rows import RESERVED_TYPES
from rulecast_stream.core.time import HOUR_MS, now_ms

SERVICES = ["login", "search", "checkout", "media", "admin"]
PARTITIONS = 12

_CATEGORIES = {"status": 8, "method": 5, "country": 60, "device": 4, "route": 150}
_LATENT_FACTORS = 6
# Of several lengths, or they would be taken for identifiers.
_WORDS = [a + b + "s" * (b > "m") for a in ascii_lowercase for b in ascii_lowercase]


def write_archive(folder, rows, fields=50, hours=20, file_rows=125_000, seed=0):
    """The events end with the last whole hour. Returns the time of the first."""
    start_ms = (now_ms() // HOUR_MS - hours) * HOUR_MS
    for hour in range(hours):
        numbers = np.arange(rows * hour // hours, rows * (hour + 1) // hours)
        hour_ms = start_ms + hour * HOUR_MS
        times_ms = hour_ms + (numbers - numbers[0]) * HOUR_MS // len(numbers)
        (directory := folder / hour_folder(hour_ms)).mkdir(parents=True)
        for first in range(0, len(numbers), file_rows):
            rows_in_file = slice(first, first + file_rows)
            table = _rows(numbers[rows_in_file], times_ms[rows_in_file], fields, seed)
            with (directory / f"{first:09}.parquet").open("wb") as file:
                write_parquet(table, file)
    return start_ms


def events(rows, fields, random):
    """A service, five categories, and numbers that are correlated through a few latent factors."""
    columns = {"service": pa.array(SERVICES).take(random.integers(len(SERVICES), size=rows))}
    for name, count in _CATEGORIES.items():
        shares = 1 / np.arange(1, count + 1) ** 1.5
        values = pa.array([f"{name} {word}" for word in _WORDS[:count]])
        columns[name] = values.take(random.choice(count, rows, p=shares / shares.sum()))
    factors = random.standard_t(8, (_LATENT_FACTORS, rows))
    for number in range(fields - len(columns)):
        level = 0.6 * factors[number % _LATENT_FACTORS] + 0.5 * random.normal(size=rows)
        kinds = np.rint(np.exp(level + 1)), np.round(np.exp(level + 4), 1), np.round(level, 3)
        columns[f"{('count', 'ms', 'score')[number % 3]}_{number}"] = kinds[number % 3]
    return columns


def _rows(numbers, times_ms, fields, seed):
    # A consumer gets each partition's events in runs.
    run, position = np.divmod(numbers, 500)
    partitions_and_offsets = run % PARTITIONS, run // PARTITIONS * 500 + position
    metadata = [pa.repeat("requests", len(numbers)), *partitions_and_offsets, times_ms, times_ms]
    columns = {
        name: pa.array(values).cast(kind)
        for (name, kind), values in zip(
            RESERVED_TYPES.items(), [*metadata, pa.nulls(len(numbers), pa.string())], strict=True
        )
    }
    columns |= events(len(numbers), fields, np.random.default_rng([seed, int(numbers[0])]))
    return pa.table(columns, metadata={FORMAT_KEY: str(FORMAT)})
