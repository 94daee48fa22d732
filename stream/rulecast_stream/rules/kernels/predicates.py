"""Evaluating each reading's tests on a block of rows, into bitsets; see `tables.py`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import MISSING, NUMBER, STRING, Cells, length_of, span_of
from rulecast_stream.jit.bitsets import BLOCK_ROWS, fill_bitset, load_bitset, store_bitset
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import GROUP, bits_above, count_ones, group_bits_below
from rulecast_stream.rules.kernels.networks import check_networks
from rulecast_stream.rules.kernels.tables import (
    READ_ADDRESS,
    READ_IN,
    READ_MARKS,
    READ_NUMBER,
    READ_PRESENCE,
    READ_TIME,
    BlockReading,
    Buffers,
    Program,
    Table,
    set_bit,
)
from rulecast_stream.rules.kernels.texts import check_membership, search_texts

_FEW_LIMITS = 32  # For more, a search for each row is quicker than a pass for each limit.


class Inputs(NamedTuple):
    """A batch, as the program's columns: first the fields, then the parts taken from them."""

    cells: Cells
    parts: Cells
    marks: Table  # By part, then row.
    # Each column's slot, for each spelling of the texts. Those of `parts` follow those of `cells`.
    slots: Table
    times: NDArray[np.float64]


@inline
def _read_numbers(
    cells: Cells, mode: int, part: BlockReading, least_limit: float, values: NDArray[np.float64]
) -> None:
    _, slot, first, rows = part
    kinds, numbers = cells.kinds[slot, first:], cells.numbers[slot, first:]
    if mode == READ_NUMBER:
        for row in range(rows):
            number = numbers[row]
            values[row] = number if (kinds[row] == NUMBER) | (kinds[row] == STRING) else np.nan
    elif mode == READ_PRESENCE:
        for row in range(rows):
            values[row] = kinds[row] != MISSING
    else:
        for row in range(rows):
            # A string has no more characters than bytes, so a short one need not be read.
            start, end = span_of(cells, slot, first + row)
            is_short = (kinds[row] == STRING) & (end - start <= least_limit)
            values[row] = end - start if is_short else length_of(cells, slot, first + row)


@inline
def _test_number(values: NDArray[np.float64], rows: int, limit: float, bitset: Table) -> None:
    for word in range((rows + 63) >> 6):
        bitset[word] = bits_above(values, word << 6, limit)


@inline
def _test_limits(
    values: NDArray[np.float64],
    rows: int,
    limits: NDArray[np.float64],
    bitsets: Table,
    search_tree: NDArray[np.float64],
) -> None:
    if len(limits) <= _FEW_LIMITS:
        for test in range(len(limits)):
            _test_number(values, rows, limits[test], bitsets[test])
        return
    # Set each row's bit for the highest limit that it passes, then copy it to all lower limits.
    # The two-level tree holds the limits in whole groups, and then the first of each group.
    groups = -(-len(limits) // GROUP)
    firsts = groups * GROUP
    for at in range(firsts + groups + GROUP):
        test = at if at < firsts else (at - firsts) * GROUP
        search_tree[at] = limits[test] if test < len(limits) else np.inf
    for row in range(rows):
        value, passed = values[row], 0
        for at in range(firsts, firsts + groups, GROUP):
            passed += count_ones(group_bits_below(search_tree, at, value))
        group = max(passed - 1, 0) * GROUP
        passed = group + count_ones(group_bits_below(search_tree, group, value))
        set_bit(bitsets[np.uint64(max(passed - 1, 0))], row, passed > 0)
    above = fill_bitset(0)
    for test in range(len(limits) - 1, -1, -1):
        above = above | load_bitset(bitsets, test)
        store_bitset(bitsets, test, above)


@inline
def _test_marks(marks: Table, part: BlockReading, program: Program, bitsets: Table) -> None:
    reading, slot, first, rows = part
    tests, found = bitsets[len(program.readings) :], marks[slot, first:]
    for row in range(rows):
        set_bit(bitsets[reading], row, found[row] >= 0)
    for test in range(program.readings[reading, 2], program.readings[reading, 3]):
        for row in range(rows):
            set_bit(tests[test], row, found[row] & program.operands[test, 0] != 0)


@inline
def _test_texts(
    inputs: Inputs, part: BlockReading, program: Program, bitsets: Table, buffers: Buffers
) -> None:
    cells, mode = inputs.cells, program.readings[part.reading, 0]
    if part.slot >= len(cells.kinds):
        part = BlockReading(part.reading, part.slot - len(cells.kinds), part.first, part.rows)
        cells = inputs.parts
    if mode == READ_IN:
        check_membership(cells, part, program, bitsets, buffers)
    elif mode == READ_MARKS:
        _test_marks(inputs.marks, part, program, bitsets)
    elif mode == READ_ADDRESS:
        check_networks(cells, part, program, bitsets)
    else:
        search_texts(cells, part, program, bitsets, buffers.scratch)


@inline
def evaluate_tests(
    inputs: Inputs, first: int, program: Program, bitsets: Table, buffers: Buffers
) -> None:
    """Fill the readings' bitsets, then the tests', for the block that starts at row `first`.

    A test of text holds if it holds for any spelling.
    """
    cells, slots, values, search_tree = (
        inputs.cells,
        inputs.slots,
        buffers.values,
        buffers.search_tree,
    )
    rows, first_test_bitset = min(BLOCK_ROWS, cells.kinds.shape[1] - first), len(program.readings)
    for bitset in range(len(bitsets)):
        store_bitset(bitsets, bitset, fill_bitset(0))
    for reading in range(len(program.readings)):
        mode, column = program.readings[reading, 0], program.readings[reading, 1]
        if mode >= READ_IN:
            for spelling in range(len(slots)):
                part = BlockReading(reading, slots[spelling, column], first, rows)
                if part.slot >= 0:
                    _test_texts(inputs, part, program, bitsets, buffers)
            continue
        first_test, end_test = program.readings[reading, 2], program.readings[reading, 3]
        limits = program.limits[first_test:end_test]
        if mode == READ_TIME:
            for row in range(rows):
                values[row] = inputs.times[first + row]
        else:
            part = BlockReading(reading, slots[0, column], first, rows)
            _read_numbers(cells, mode, part, limits[0], values)
        _test_number(values, rows, -np.inf, bitsets[reading])
        _test_limits(values, rows, limits, bitsets[first_test_bitset + first_test :], search_tree)
