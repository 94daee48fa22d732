"""A fixed hash table from (group, text) to a number, which kernels search without copying."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.jit.decorators import inline, noalloc_kernel
from rulecast_stream.jit.simd import PADDING, Bytes, word_at

NOT_FOUND = -1

_GROUP, _START, _SIZE, _VALUE = range(4)
# 2^64 divided by the golden ratio, as a signed number: the multiplier of Fibonacci hashing.
HASH_MULTIPLIER = 0x9E3779B97F4A7C15 - 2**64
# By n, up to 8: the mask of a word's first n bytes.
LEADING_BYTES = np.array([2 ** (8 * size) - 1 for size in range(8)] + [-1], np.int64)


class StringTable(NamedTuple):
    buckets: NDArray[np.int32]
    entries: NDArray[np.int64]
    text: Bytes


def build_string_table(values: Mapping[tuple[int, str], int]) -> StringTable:
    text = bytearray()
    entries = np.empty((len(values), 4), np.int64)
    for index, ((group, string), value) in enumerate(values.items()):
        encoded = string.encode()
        entries[index] = group, len(text), len(encoded), value
        text += encoded
    # Mostly empty, so that an unknown key usually costs one read.
    buckets = np.full(1 << (16 * len(values)).bit_length(), NOT_FOUND, np.int32)
    table = StringTable(buckets, entries, np.frombuffer(text + PADDING, np.uint8))
    _fill(table)
    return table


@inline
def _hash(group: int, text: Bytes, start: int, size: int) -> int:
    mask = LEADING_BYTES[min(size, 8)]
    last = start + max(size - 8, 0)
    mixed = ((word_at(text, start) & mask) + (group << 8) + size) * HASH_MULTIPLIER
    for at in range(start + 8, last, 8):
        mixed = (mixed ^ (mixed >> 32) ^ word_at(text, at)) * HASH_MULTIPLIER
    mixed = (mixed ^ (mixed >> 32)) + (word_at(text, last) & mask)
    return int((mixed ^ (mixed >> 32)) * HASH_MULTIPLIER) >> 32


@inline
def same_bytes(left: Bytes, left_start: int, right: Bytes, right_start: int, size: int) -> bool:
    last = max(size - 8, 0)
    difference = word_at(left, left_start) ^ word_at(right, right_start)
    difference |= word_at(left, left_start + last) ^ word_at(right, right_start + last)
    if difference & LEADING_BYTES[min(size, 8)]:
        return False
    for offset in range(8, last, 8):
        if word_at(left, left_start + offset) != word_at(right, right_start + offset):
            return False
    return True


@inline
def find(table: StringTable, group: int, text: Bytes, start: int, size: int) -> int:
    buckets, entries, table_text = table
    bucket = _hash(group, text, start, size)
    while True:
        entry = buckets[np.uint64(bucket & (len(buckets) - 1))]
        if entry < 0:
            return NOT_FOUND
        if (
            entries[entry, _SIZE] == size
            and entries[entry, _GROUP] == group
            and same_bytes(table_text, entries[entry, _START], text, start, size)
        ):
            return int(entries[entry, _VALUE])
        bucket += 1


@noalloc_kernel
def _fill(table: StringTable) -> None:
    buckets, entries, text = table
    for entry in range(len(entries)):
        bucket = _hash(entries[entry, _GROUP], text, entries[entry, _START], entries[entry, _SIZE])
        while buckets[bucket & (len(buckets) - 1)] != NOT_FOUND:
            bucket += 1
        buckets[bucket & (len(buckets) - 1)] = entry
