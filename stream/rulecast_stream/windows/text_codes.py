"""A text's code: a hash that is the same in every process and release, and never negative."""

from functools import lru_cache

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.kernels.cells import new_scratch
from rulecast_stream.jit.simd import PADDING
from rulecast_stream.windows.kernels.hashes import hash_cells, hash_text


@lru_cache(maxsize=4096)
def code_of(text: str) -> int:
    """`text` must be as a `TextTable` shows it: masked, shortened, and with no port."""
    encoded = bytearray(text, "utf-8", "surrogatepass")
    return hash_text(np.frombuffer(encoded + PADDING, np.uint8), len(encoded))


def codes_of(columns: Columns, slot: int = 0) -> Indexes:
    """The code of each cell's text; `ABSENT` where it has none."""
    codes = np.empty(columns.rows, np.int64)
    hash_cells(columns.cells, slot, new_scratch(), codes)
    return codes
