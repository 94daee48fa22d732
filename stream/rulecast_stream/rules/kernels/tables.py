"""The tables that `program.py` writes and the kernels read.

A *reading* is one column read in one mode, such as its length; its bitset holds the rows that can
be read so. A *test* is one predicate on a reading; its bitset holds the rows that pass.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import new_scratch
from rulecast_stream.columns.kernels.string_table import StringTable
from rulecast_stream.jit.bitsets import BLOCK_ROWS
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import GROUP, Bytes

Table = NDArray[np.int64]

# The modes. The first four give a number, which a test compares with a limit.
READ_NUMBER, READ_LENGTH, READ_PRESENCE, READ_TIME = range(4)
READ_IN, READ_PREFIX, READ_SUFFIX, READ_CONTAINS, READ_MARKS, READ_ADDRESS = range(4, 10)

_MEMO_SIZE = 1024


class Program(NamedTuple):
    # Each row: the mode, the column, and the start and end of its tests. Then, for a route with
    # wildcards, a start and end in `needles`, where byte n says whether one has n + 1 bytes.
    readings: Table
    limits: NDArray[np.float64]  # Per test of a number; ascending, within a reading.
    # Per other test: its start and end in `list_classes`, `needles` or `ranges`, or its marks.
    operands: Table
    # To each string's class. Strings on the same `in` lists share a class. A string's group is its
    # reading, or for a wildcard less its `*`, the reading's complement.
    strings: StringTable
    classes: int
    list_classes: Table  # The classes of each `in` list, back to back.
    needles: Bytes
    # Each row: the halves of a first address, and of a last. Ascending, within a test.
    ranges: NDArray[np.uint64]
    # Each row: the rule, the reading's bitset, the test's bitset, and two masks: whether the test
    # is negated, and whether it holds where the field cannot be read.
    conditions: Table
    # Each row: the first `or`, scorecard and `unless` rule, and `where`, which counts as a rule.
    # Then the sum's top bit, and the initial sum that makes this bit mean "threshold reached".
    # Then the start and end, in `rule_lists`, of the exceptions that cover every rule.
    documents: Table
    points: Table  # Per rule.
    # Each row, in `rule_lists`: where some exceptions start, where the rules that they cover start,
    # and where those end.
    exception_groups: Table
    rule_lists: Table


class BlockReading(NamedTuple):
    """One reading of one block's rows."""

    reading: int
    slot: int
    first: int
    rows: int


class Buffers(NamedTuple):
    values: NDArray[np.float64]
    scratch: Bytes
    memo: Table
    search_tree: NDArray[np.float64]


def new_buffers(tests: int) -> Buffers:
    return Buffers(
        np.zeros(BLOCK_ROWS),
        new_scratch(),
        np.zeros((_MEMO_SIZE, 3), np.int64),
        np.empty(2 * (tests + GROUP)),
    )


@inline
def set_bit(bitset: Table, row: int, value: bool) -> None:
    bitset[np.uint64(row >> 6)] |= np.int64(value) << (row & 63)
