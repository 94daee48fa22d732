"""A field's routes, agent families and punctuation, for a whole batch."""

from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rulecast_stream.columns.columns import Columns
from rulecast_stream.columns.request_parts import MARKS, family_of, punctuation_of, route_of


def read_texts(columns: Columns, field: str, of: Literal["route", "family"]) -> pa.LargeStringArray:
    """Each row's route or family; null where the field is not a string."""
    encoded = columns.strings(columns.slots[field]).dictionary_encode()
    texts = map(route_of if of == "route" else family_of, encoded.dictionary.to_pylist())
    return pa.array(texts, pa.large_string()).take(encoded.indices)


def read_punctuation(columns: Columns, field: str) -> NDArray[np.int64]:
    """Each row's marks, with bit i for `MARKS[i]`; -1 where the field is not a string."""
    encoded = columns.strings(columns.slots[field]).dictionary_encode()
    marks = map(punctuation_of, encoded.dictionary.to_pylist())
    bits = pa.array([sum(1 << MARKS.index(mark) for mark in each) for each in marks], pa.int64())
    return np.array(bits.take(encoded.indices).fill_null(-1), np.int64)
