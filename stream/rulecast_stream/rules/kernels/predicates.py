"""Testing a block of rows. Every set of rows is a line of bits.

A *reading* is one way of reading one field; its line holds the rows that can be read that way. A
*test* asks one thing of a reading.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import (
    FALSE,
    MISSING,
    NUMBER,
    STRING,
    TRUE,
    Cells,
    length_of,
    look_ahead,
    new_scratch,
    text_of,
)
from rulecast_stream.columns.kernels.string_table import (
    HASH_MULTIPLIER,
    StringTable,
    find,
    same_bytes,
)
from rulecast_stream.jit.bitsets import BLOCK_ROWS, fill_bitset, load_bitset, store_bitset
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import (
    BLOCK,
    GROUP,
    Bytes,
    bits_above,
    bits_equal,
    byte_at,
    count_ones,
    group_bits_below,
    trailing_zeros,
)

Table = NDArray[np.int64]

# The ways of reading. The first four give a number, which a test compares with a limit.
READ_NUMBER, READ_LENGTH, READ_PRESENCE, READ_TIME, READ_WORD, READ_START, READ_WITHIN = range(7)

_MEMO_SIZE = 1024
_FEW_LIMITS = 32  # For more, a search for each row is quicker than a pass for each limit.


class Program(NamedTuple):
    readings: Table  # Its way, its field, and the start and end of its tests.
    limits: NDArray[np.float64]  # Per test of a number; rising, within a reading.
    operands: Table  # Per test of a text: its start and end in `listed` or in `needles`.
    words: StringTable  # Words that are on the same lists share a class, which this gives.
    classes: int
    listed: Table  # Classes.
    needles: Bytes
    # Its rule, its reading's line, its test's line, and two masks: whether it is the test's
    # opposite, and whether it holds where the field cannot be read.
    conditions: Table
    # Where its `or`, scorecard and `unless` rules start, and its `where`, which counts as a rule.
    # Then its sum's highest plane, and what to add so that this plane tells the threshold reached.
    documents: Table
    points: Table  # Per rule.


class _BlockReading(NamedTuple):
    """One reading of one block's rows."""

    reading: int
    slot: int
    first: int
    rows: int


class Buffers(NamedTuple):
    values: NDArray[np.float64]
    spelling: Bytes
    memo: Table
    ladder: NDArray[np.float64]


def new_buffers(tests: int) -> Buffers:
    return Buffers(
        np.zeros(BLOCK_ROWS),
        new_scratch(),
        np.zeros((_MEMO_SIZE, 3), np.int64),
        np.empty(2 * (tests + GROUP)),
    )


@inline
def _set(line: Table, row: int, is_in: bool) -> None:
    line[np.uint64(row >> 6)] |= np.int64(is_in) << (row & 63)


@inline
def _read_numbers(
    cells: Cells, way: int, slot: int, first: int, rows: int, values: NDArray[np.float64]
) -> None:
    kinds, numbers = cells.kinds[slot, first:], cells.numbers[slot, first:]
    if way == READ_NUMBER:
        for row in range(rows):
            number = numbers[row]
            values[row] = number if (kinds[row] == NUMBER) | (kinds[row] == STRING) else np.nan
    elif way == READ_PRESENCE:
        for row in range(rows):
            values[row] = kinds[row] != MISSING
    else:
        for row in range(rows):
            values[row] = length_of(cells, slot, first + row)


@inline
def _test_number(values: NDArray[np.float64], rows: int, limit: float, line: Table) -> None:
    for word in range((rows + 63) >> 6):
        line[word] = bits_above(values, word << 6, limit)


@inline
def _test_limits(
    values: NDArray[np.float64],
    rows: int,
    limits: NDArray[np.float64],
    lines: Table,
    ladder: NDArray[np.float64],
) -> None:
    if len(limits) <= _FEW_LIMITS:
        for test in range(len(limits)):
            _test_number(values, rows, limits[test], lines[test])
        return
    # Each row is put on the line of the highest limit that it passes, and then on all lower ones.
    # The ladder holds the limits in whole groups, and then the first of each group.
    groups = -(-len(limits) // GROUP)
    firsts = groups * GROUP
    for at in range(firsts + groups + GROUP):
        test = at if at < firsts else (at - firsts) * GROUP
        ladder[at] = limits[test] if test < len(limits) else np.inf
    for row in range(rows):
        value, passed = values[row], 0
        for at in range(firsts, firsts + groups, GROUP):
            passed += count_ones(group_bits_below(ladder, at, value))
        group = max(passed - 1, 0) * GROUP
        passed = group + count_ones(group_bits_below(ladder, group, value))
        _set(lines[np.uint64(max(passed - 1, 0))], row, passed > 0)
    above = fill_bitset(0)
    for test in range(len(limits) - 1, -1, -1):
        above = above | load_bitset(lines, test)
        store_bitset(lines, test, above)


@inline
def _has_needle(text: Bytes, start: int, size: int, program: Program, way: int, test: int) -> bool:
    needle = program.operands[test, 0]
    needle_size = program.operands[test, 1] - needle
    places = size - needle_size + 1
    if way == READ_START or needle_size == 0:
        return places > 0 and same_bytes(text, start, program.needles, needle, needle_size)
    last = needle_size - 1
    first_byte, last_byte = (
        byte_at(program.needles, needle),
        byte_at(program.needles, needle + last),
    )
    for at in range(start, start + places, BLOCK):
        likely = bits_equal(text, at, first_byte) & bits_equal(text, at + last, last_byte)
        likely &= (1 << min(start + places - at, BLOCK)) - 1
        while likely:
            if same_bytes(text, at + trailing_zeros(likely), program.needles, needle, needle_size):
                return True
            likely &= likely - 1
    return False


@inline
def _search_texts(
    cells: Cells, part: _BlockReading, program: Program, lines: Table, scratch: Bytes
) -> None:
    reading, slot, first, rows = part
    way, tests = program.readings[reading, 0], lines[len(program.readings) :]
    for row in range(rows):
        look_ahead(cells, slot, first + row)
        text, start, size = text_of(cells, slot, first + row, scratch)
        if size >= 0:
            _set(lines[reading], row, True)
            for test in range(program.readings[reading, 2], program.readings[reading, 3]):
                _set(tests[test], row, _has_needle(text, start, size, program, way, test))


@inline
def _class_of(
    cells: Cells, slot: int, row: int, words: StringTable, field: int, scratch: Bytes
) -> int:
    """The line of a cell's class, where 0 is for words on no list; negative if it is no text."""
    text, start, size = text_of(cells, slot, row, scratch)
    return -1 if size < 0 else find(words, field, text, start, size) + 1


@inline
def _test_words(
    cells: Cells, part: _BlockReading, program: Program, lines: Table, buffers: Buffers
) -> None:
    """Booleans repeat, and so do the very spans of a dictionary column: `memo` has their class."""
    (reading, slot, first, rows), scratch, memo = part, buffers.spelling, buffers.memo
    field, tests = program.readings[reading, 1], lines[len(program.readings) :]
    kinds, spans = cells.kinds[slot, first:], cells.spans[slot, first:]
    readable, classes, furthest = lines[reading], tests[len(program.limits) :], 0
    for row in range(rows):
        kind = np.int64(kinds[row])
        start, end = int(np.int64(spans[row, 0])), int(np.int64(spans[row, 1]))
        if kind == STRING and end > furthest:
            look_ahead(cells, slot, first + row)
            line, furthest = find(program.words, field, cells.text, start, end - start) + 1, end
        elif kind == STRING or kind == TRUE or kind == FALSE:
            key = end << 32 | start if kind == STRING else -int(kind)
            known = memo[np.uint64((key + reading) * HASH_MULTIPLIER >> 48 & _MEMO_SIZE - 1)]
            if known[0] != key or known[1] != reading + 1:
                known[0], known[1] = key, reading + 1
                known[2] = _class_of(cells, slot, first + row, program.words, field, scratch)
            line = known[2]
        else:
            line = _class_of(cells, slot, first + row, program.words, field, scratch)
            if line < 0:
                continue
        _set(readable, row, True)
        _set(classes[np.uint64(line)], row, True)
    for test in range(program.readings[reading, 2], program.readings[reading, 3]):
        listed = fill_bitset(0)
        for index in range(program.operands[test, 0], program.operands[test, 1]):
            listed = listed | load_bitset(classes, program.listed[index] + 1)
        store_bitset(tests, test, listed)


@inline
def fill_lines(
    cells: Cells,
    slots: Table,
    times: NDArray[np.float64],
    first: int,
    program: Program,
    lines: Table,
    buffers: Buffers,
) -> None:
    """For the block that starts at row `first`: each reading's line, and then each test's."""
    values, scratch, _, ladder = buffers
    rows, first_test_line = min(BLOCK_ROWS, cells.kinds.shape[1] - first), len(program.readings)
    for line in range(len(lines)):
        store_bitset(lines, line, fill_bitset(0))
    for reading in range(len(program.readings)):
        way, field = program.readings[reading, 0], program.readings[reading, 1]
        if way == READ_WORD:
            _test_words(
                cells, _BlockReading(reading, slots[field], first, rows), program, lines, buffers
            )
            continue
        if way > READ_WORD:
            _search_texts(
                cells, _BlockReading(reading, slots[field], first, rows), program, lines, scratch
            )
            continue
        if way == READ_TIME:
            for row in range(rows):
                values[row] = times[first + row]
        else:
            _read_numbers(cells, way, slots[field], first, rows, values)
        _test_number(values, rows, -np.inf, lines[reading])
        first_test, end_test = program.readings[reading, 2], program.readings[reading, 3]
        limits = program.limits[first_test:end_test]
        _test_limits(values, rows, limits, lines[first_test_line + first_test :], ladder)
