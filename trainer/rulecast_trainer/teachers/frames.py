"""The data frames that a user's pipeline scores. Each stays in its own library and dtypes."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats, Indexes
from rulecast_stream.columns.kernels.cells import NUMBER, STRING
from rulecast_stream.datasets.readers.frames import to_table
from rulecast_trainer.features import recognition
from rulecast_trainer.features.field_sample import FieldSample

Frame = Any  # Of pandas or Polars, or an Arrow table if the program has loaded neither.
ColumnType = Literal["number", "boolean", "text"]

_BOOLEANS = "false", "true"


def frame_library(data: Any) -> str | None:
    """The name of the library, for a frame or a column of pandas or Polars."""
    libraries = (each.__module__.partition(".")[0] for each in type(data).__mro__)
    return next((each for each in libraries if each in ("pandas", "polars")), None)


def as_frame(data: Any) -> Frame:
    """An Arrow table becomes the kind of frame that the pipeline can have been fitted on."""
    if frame_library(data):
        return data
    table = to_table(data)
    if "pandas" in sys.modules:
        return table.to_pandas()
    return sys.modules["polars"].from_arrow(table) if "polars" in sys.modules else table


def column_names(frame: Frame) -> list[str]:
    return list(map(str, frame.column_names if isinstance(frame, pa.Table) else frame.columns))


def column(frame: Frame, position: int) -> Any:
    if frame_library(frame) == "pandas":
        return frame.iloc[:, position]
    return frame.column(position) if isinstance(frame, pa.Table) else frame.to_series(position)


def select(frame: Frame, names: Sequence[str]) -> Frame:
    if frame_library(frame) != "pandas":
        return frame.select(names)
    positions = {name: position for position, name in enumerate(column_names(frame))}
    return frame.iloc[:, [positions[name] for name in names]]


def take(frame: Frame, rows: Indexes) -> Frame:
    return frame[rows] if frame_library(frame) == "polars" else frame.take(rows)


def mix(frame: Frame, rows: Indexes, others: Mapping[int, Indexes]) -> Frame:
    """These rows, except that the columns at some positions have the values of `others`."""
    mixed = take(frame, rows)
    for position, other_rows in others.items():
        values = take(column(frame, position), other_rows)
        if isinstance(frame, pa.Table):
            mixed = mixed.set_column(position, frame.field(position), values)
        elif frame_library(frame) == "polars":
            mixed.replace_column(position, values)
        else:
            mixed.isetitem(position, values.set_axis(mixed.index))
    return mixed


def to_floats(frame: Frame) -> Floats:
    """Every kind of missing value becomes NaN."""
    arrays = to_table(frame).columns
    return np.column_stack([each.cast(pa.float64(), safe=False).to_numpy() for each in arrays])


def is_category(frame: Frame, position: int) -> bool:
    return str(getattr(column(frame, position), "dtype", "")) == "category"


def column_type(sample: FieldSample) -> ColumnType:
    # In CSV every value is text, but beside real numbers a text is meant as one.
    if sample.kind_share(STRING) == 1 and (sample.columns.kinds == NUMBER).any():
        return "text"
    if len(sample.counts) and {*sample.texts(np.arange(len(sample.counts))[:3])} <= {*_BOOLEANS}:
        return "boolean"
    return "number" if not sample.count or recognition.is_numeric(sample) else "text"


def from_columns(columns: Columns, types: Mapping[str, ColumnType]) -> Frame:
    """For events from files. `types` is fixed beforehand, so that all batches agree."""
    return as_frame(pa.table({name: _to_array(columns, name, types[name]) for name in types}))


def _to_array(columns: Columns, field: str, kind: ColumnType) -> pa.Array:
    """As pandas reads a file: whole numbers and booleans are floats where some are missing."""
    if kind == "text":
        return columns.as_texts(field)
    if kind == "boolean":
        indexes = pc.index_in(columns.as_texts(field), pa.array(_BOOLEANS))
        numbers = indexes.cast(pa.float64()).to_numpy(zero_copy_only=False)
    else:
        numbers = columns.as_numbers(field)
    if not ((numbers == numbers.round()) & (np.abs(numbers) < 2**63)).all():
        return pa.array(numbers)
    return pa.array(numbers.astype(np.bool_ if kind == "boolean" else np.int64))
