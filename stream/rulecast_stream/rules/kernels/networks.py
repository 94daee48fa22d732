"""Testing addresses against networks."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.addresses import read_address
from rulecast_stream.columns.kernels.cells import STRING, Cells, prefetch_string, span_of
from rulecast_stream.jit.decorators import inline
from rulecast_stream.rules.kernels.tables import BlockReading, Program, Table, set_bit


@inline
def _is_at_most(
    high: np.uint64, low: np.uint64, other_high: np.uint64, other_low: np.uint64
) -> bool:
    return bool((high < other_high) | (high == other_high) & (low <= other_low))


@inline
def is_in_ranges(
    high: np.uint64, low: np.uint64, ranges: NDArray[np.uint64], at: int, end: int
) -> bool:
    """A binary search for the last range that starts at or before the address."""
    count = end - at
    while count > 1:
        half = count >> 1
        middle = ranges[np.uint64(at + half)]
        at += half * _is_at_most(middle[0], middle[1], high, low)
        count -= half
    return (
        count == 1
        and _is_at_most(ranges[at, 0], ranges[at, 1], high, low)
        and _is_at_most(high, low, ranges[at, 2], ranges[at, 3])
    )


@inline
def check_networks(cells: Cells, part: BlockReading, program: Program, bitsets: Table) -> None:
    reading, slot, first, rows = part
    tests = bitsets[len(program.readings) :]
    for row in range(rows):
        if cells.kinds[slot, first + row] != STRING:
            continue
        prefetch_string(cells, slot, first + row)
        start, end = span_of(cells, slot, first + row)
        is_address, high, low = read_address(cells.text, start, end)
        if is_address:
            set_bit(bitsets[reading], row, True)
            for test in range(program.readings[reading, 2], program.readings[reading, 3]):
                at, end = program.operands[test, 0], program.operands[test, 1]
                holds = is_in_ranges(np.uint64(high), np.uint64(low), program.ranges, at, end)
                set_bit(tests[test], row, holds)
