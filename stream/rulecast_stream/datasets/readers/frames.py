"""Arrow tables and pandas and Polars frames, as record batches of bounded size."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson
import pyarrow as pa

from rulecast_stream.archive.column_names import LOOKALIKE_ADVICE, fields_by_column, lookalikes
from rulecast_stream.archive.format import FORMAT_KEY
from rulecast_stream.columns.arrow.rows import PathFilter
from rulecast_stream.columns.field_discovery import MAX_BATCH_CELLS
from rulecast_stream.columns.python_objects import to_json_value
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten

_MAX_BATCH_ROWS = 131_072
_MAX_BATCH_BYTES = 64 * 2**20

# What pandas calls the object columns that Arrow converts without changing a value.
_UNIFORM_OBJECTS = {"string", "bytes", "boolean", "floating", "decimal", "date", "time", "empty"}
_ONLY_PLAIN_TYPES = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME


def batch_rows(columns: int, row_bytes: float = 0) -> int:
    """How many rows to read at a time."""
    limits = MAX_BATCH_CELLS // max(columns, 1), int(_MAX_BATCH_BYTES / max(row_bytes, 1))
    return max(1, min(_MAX_BATCH_ROWS, *limits))


def record_batches(
    data: Any, fields: Sequence[str] | None = None, max_rows: int = _MAX_BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """Only the columns needed for `fields` are converted."""
    table = to_table(data, fields)
    step = min(max_rows, batch_rows(table.num_columns, table.nbytes / max(table.num_rows, 1)))
    if not table.num_columns:
        table = pa.table({"": pa.nulls(len(data))})
    for first in range(0, table.num_rows, step):
        yield from table.slice(first, step).combine_chunks().to_batches()


def to_table(data: Any, fields: Sequence[str] | None = None) -> pa.Table:
    if _is_frame(data, "pandas"):
        names = [str(name) for name in data.columns]
        chosen = _project(names, fields)
        converted = [_from_pandas(data.iloc[:, index]) for index in chosen]
        return pa.table(converted, names=[names[index] for index in chosen])
    if _is_frame(data, "polars"):
        chosen = _project(data.columns, fields)
        converted = [_from_polars(data.to_series(index)) for index in chosen]
        return pa.table(converted, names=[data.columns[index] for index in chosen])
    if not isinstance(data, pa.Table | pa.RecordBatch):
        raise InvalidData(
            f"expected an Arrow table or a pandas or Polars frame, got {type(data).__name__}"
        )
    return pa.table(data).select(_project(data.schema.names, fields, unnamed_index(data.schema)))


def unnamed_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas stored an index that had no name."""
    if FORMAT_KEY in (schema.metadata or {}):  # In format 1 an event's field may have such a name.
        return []
    return [name for name in schema.names if name.startswith("__index_level_")]


def needed_columns(names: Sequence[str], fields: Sequence[str], source: str) -> set[str]:
    """The columns that may hold one of the fields, and the archive's own."""
    held, wanted = fields_by_column(names), PathFilter(fields)
    if held.keys() == set(names):  # It has none of the archive's own.
        refuse_lookalikes(names, fields, source)
    return {name for name in names if name not in held or any(f in wanted for f in held[name])}


def refuse_lookalikes(names: Sequence[str], fields: Sequence[str], source: str) -> None:
    """Reading `a__b` as `a.b` would be a guess, and so would taking `a.b` for missing."""
    present, wanted = PathFilter(names), set(fields)
    for field, name in lookalikes(names).items():
        if field in wanted and name not in wanted and field not in present:
            raise InvalidData(
                f"{source} has no field {shorten(field)}, but a column {shorten(name)}, which is "
                f"the archive's name for it; {LOOKALIKE_ADVICE}"
            )


def _project(
    names: list[str], fields: Sequence[str] | None, exclude: Sequence[str] = ()
) -> list[int]:
    wanted = set(names) if fields is None else needed_columns(names, fields, "the table")
    return [index for index, name in enumerate(names) if name in wanted and name not in exclude]


def _is_frame(data: Any, library: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def _from_polars(series: Any) -> pa.Array:
    if series.dtype != sys.modules["polars"].Object:
        with suppress(pa.ArrowInvalid):  # Arrow has no 128-bit integers.
            return series.to_arrow()
    return _from_objects(series.to_list())


def _from_pandas(series: Any) -> pa.Array:
    pandas = sys.modules["pandas"]
    if series.dtype != object or pandas.api.types.infer_dtype(series) in _UNIFORM_OBJECTS:
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowException, TypeError, UnicodeError):
            pass
    return _from_objects(series.astype(object).where(series.notna(), None).tolist())


def _from_objects(values: list[Any]) -> pa.Array:
    """Arrow would force one type on mixed values, so each keeps its own, as JSON."""
    texts = [None if value is None else json_text(value) for value in values]
    return pa.array(texts, pa.large_string()).cast(pa.json_(pa.large_string()))


def json_text(value: Any) -> str:
    with suppress(orjson.JSONEncodeError):
        text = orjson.dumps(value, option=_ONLY_PLAIN_TYPES)
        if b"null" not in text or orjson.loads(text) == value:  # It writes infinity as null.
            return text.decode()
    return json.dumps(to_json_value(value))
