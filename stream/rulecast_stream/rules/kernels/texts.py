"""Testing texts: against lists, and by searching them."""

import numpy as np

from rulecast_stream.columns.kernels.cells import (
    NUMBER,
    OTHER,
    STRING,
    Cells,
    prefetch_string,
    span_of,
    text_of,
)
from rulecast_stream.columns.kernels.search import bits_before, find_needle
from rulecast_stream.columns.kernels.string_table import (
    HASH_MULTIPLIER,
    LEADING_BYTES,
    NOT_FOUND,
    StringTable,
    find,
    same_bytes,
)
from rulecast_stream.jit.bitsets import fill_bitset, load_bitset, store_bitset
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import (
    BLOCK,
    Bytes,
    bits_at_least,
    bits_equal,
    trailing_zeros,
    word_at,
)
from rulecast_stream.rules.kernels.tables import (
    READ_CONTAINS,
    READ_SUFFIX,
    BlockReading,
    Buffers,
    Program,
    Table,
    set_bit,
)

_SLASH = ord("/")
_SHORT_STRING = OTHER + 1


@inline
def _has_needle(text: Bytes, start: int, size: int, program: Program, mode: int, test: int) -> bool:
    needle = program.operands[test, 0]
    needle_size = program.operands[test, 1] - needle
    if mode == READ_CONTAINS and needle_size:
        found = find_needle(text, start, start + size, program.needles, needle, needle_size)
        return found != NOT_FOUND
    at = start + size - needle_size if mode == READ_SUFFIX else start
    return size >= needle_size and same_bytes(text, at, program.needles, needle, needle_size)


@inline
def search_texts(
    cells: Cells, part: BlockReading, program: Program, bitsets: Table, scratch: Bytes
) -> None:
    reading, slot, first, rows = part
    mode, tests = program.readings[reading, 0], bitsets[len(program.readings) :]
    for row in range(rows):
        prefetch_string(cells, slot, first + row)
        text, start, size = text_of(cells, slot, first + row, scratch)
        if size >= 0:
            set_bit(bitsets[reading], row, True)
            for test in range(program.readings[reading, 2], program.readings[reading, 3]):
                set_bit(tests[test], row, _has_needle(text, start, size, program, mode, test))


@inline
def _class_of(
    cells: Cells, slot: int, row: int, strings: StringTable, group: int, scratch: Bytes
) -> int:
    """A cell's class plus one: 0 for a string on no list, and negative if it has no text."""
    text, start, size = text_of(cells, slot, row, scratch)
    return -1 if size < 0 else find(strings, group, text, start, size) + 1


@inline
def _add_wildcard_classes(
    cells: Cells, part: BlockReading, program: Program, classes: Table
) -> None:
    """Put each route in the class of every wildcard above it too."""
    reading, slot, first, rows = part
    sizes, sizes_end = program.readings[reading, 4], program.readings[reading, 5]
    for row in range(rows):
        if cells.kinds[slot, first + row] != STRING:
            continue
        start, end = span_of(cells, slot, first + row)
        most = min(end - start, sizes_end - sizes)
        for at in range(0, most, BLOCK):
            slashes = bits_equal(cells.text, start + at, _SLASH) & bits_before(at, most)
            slashes &= bits_at_least(program.needles, sizes + at, 1)
            while slashes:
                size = at + trailing_zeros(slashes) + 1
                found = find(program.strings, ~reading, cells.text, start, size)
                set_bit(classes[np.uint64(found + 1)], row, True)
                slashes &= slashes - 1


@inline
def check_membership(
    cells: Cells, part: BlockReading, program: Program, bitsets: Table, buffers: Buffers
) -> None:
    """`memo` caches the class of all but long strings, and of a dictionary column's too."""
    (reading, slot, first, rows), scratch, memo = part, buffers.scratch, buffers.memo
    tests = bitsets[len(program.readings) :]
    kinds, numbers, spans = (
        cells.kinds[slot, first:],
        cells.numbers[slot, first:],
        cells.spans[slot, first:],
    )
    readable, classes, furthest = bitsets[reading], tests[len(program.limits) :], 0
    for row in range(rows):
        # A cell's key tells it from all others of its sort, which is its kind or `_SHORT_STRING`.
        sort, key, is_new = int(np.int64(kinds[row])), 0, False
        start, end = int(np.int64(spans[row, 0])), int(np.int64(spans[row, 1]))
        if sort == STRING:
            prefetch_string(cells, slot, first + row)
            key, is_new, furthest = end << 32 | start, end > furthest, max(end, furthest)
            if end - start < 8:
                sort, is_new = _SHORT_STRING, False
                key = word_at(cells.text, start) & LEADING_BYTES[end - start] | end - start << 56
        elif sort == NUMBER:
            key = int(np.float64(numbers[row]).view(np.int64))
        if is_new:
            bitset = find(program.strings, reading, cells.text, start, end - start) + 1
        else:
            owner = reading + 1 << 3 | sort
            cached = memo[
                np.uint64(((key ^ key >> 32) + owner) * HASH_MULTIPLIER >> 48 & len(memo) - 1)
            ]
            if cached[0] != key or cached[1] != owner:
                cached[0], cached[1] = key, owner
                cached[2] = _class_of(cells, slot, first + row, program.strings, reading, scratch)
            bitset = cached[2]
        if bitset < 0:
            continue
        set_bit(readable, row, True)
        set_bit(classes[np.uint64(bitset)], row, True)
    if program.readings[reading, 5] > program.readings[reading, 4]:
        _add_wildcard_classes(cells, part, program, classes)
    for test in range(program.readings[reading, 2], program.readings[reading, 3]):
        members = fill_bitset(0)
        for index in range(program.operands[test, 0], program.operands[test, 1]):
            members = members | load_bitset(classes, program.list_classes[index] + 1)
        store_bitset(tests, test, members)
