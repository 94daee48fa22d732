"""Splitting valid JSON arrays into their items' texts, without spaces or needless escapes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.cells import ARRAY, Cells, span_of
from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER, LEADING_BYTES, same_bytes
from rulecast_stream.columns.kernels.tokens import (
    BACKSLASH,
    COLON,
    COMMA,
    QUOTE,
    SPACE,
    TO_LOWER,
    unescape,
)
from rulecast_stream.jit.decorators import inline, noalloc_kernel, subroutine
from rulecast_stream.jit.simd import (
    BLOCK,
    PADDING,
    Bytes,
    byte_at,
    copy_block,
    plain_string_bytes,
    word_at,
)

_OPEN, _CLOSE, _LOWER_U, _LOWER_D, _EIGHT = b"{}ud8"  # With TO_LOWER, brackets read as braces.
_BUCKETS = 1024
_SHORTEST_MEMBER = len('"":0,')


class ArrayItems(NamedTuple):
    """The items of one slot's arrays, and the keys within them."""

    text: Bytes
    offsets: NDArray[np.int32]  # Of the items in `text`.
    keys: NDArray[np.uint32]  # Spans in `text`, with the quotes. A hash collision repeats a key.
    members: NDArray[np.int32]  # For every object member: its item, and its index in `keys`.
    buckets: NDArray[np.int32]


def new_items(count: int, json_bytes: int) -> ArrayItems:
    max_members = json_bytes // _SHORTEST_MEMBER + 1
    return ArrayItems(
        np.empty(json_bytes + len(PADDING), np.uint8),
        np.zeros(count + 1, np.int32),
        np.empty((max_members, 2), np.uint32),
        np.empty((max_members, 2), np.int32),
        np.full(_BUCKETS, -1, np.int32),
    )


@subroutine
def _copy_escape(text: Bytes, at: int, target: Bytes, filled: int) -> tuple[int, int]:
    size = 2
    if byte_at(text, at + 1) == _LOWER_U:
        is_pair = byte_at(text, at + 2) | TO_LOWER == _LOWER_D and byte_at(text, at + 3) >= _EIGHT
        size = 12 if is_pair else 6
    decoded_end = unescape(text, at, at + size, target, filled)
    decoded = byte_at(target, filled)
    if decoded >= SPACE and decoded != QUOTE and decoded != BACKSLASH:
        return at + size, decoded_end
    copy_block(text, at, target, filled)
    return at + size, filled + size


@inline
def _copy_string(text: Bytes, at: int, target: Bytes, filled: int) -> tuple[int, int]:
    """Copies a string with its quotes. Returns the positions after it in `text` and `target`."""
    target[np.uint64(filled)] = QUOTE
    at, filled = at + 1, filled + 1
    while True:
        copy_block(text, at, target, filled)
        plain = plain_string_bytes(text, at)
        at, filled = at + plain, filled + plain
        if plain == BLOCK:
            continue
        byte = byte_at(text, at)
        if byte == QUOTE:
            return at + 1, filled + 1
        if byte == BACKSLASH:
            at, filled = _copy_escape(text, at, target, filled)
        while byte_at(text, at) >= 0x80:
            target[np.uint64(filled)] = byte_at(text, at)
            at, filled = at + 1, filled + 1


@inline
def _find_key(items: ArrayItems, start: int, end: int, key_count: int) -> int:
    """A key's index in `keys`, by a hash table. A new key is added at `key_count`."""
    text, size = items.text, end - start
    leading = LEADING_BYTES[np.uint64(min(size, 8))]
    mixed = ((word_at(text, start) & leading) + size) * HASH_MULTIPLIER
    mixed = (mixed + (word_at(text, start + max(size - 8, 0)) & leading)) * HASH_MULTIPLIER
    bucket = np.uint64(mixed >> 54 & (_BUCKETS - 1))
    key = items.buckets[bucket]
    if key >= 0:
        known, known_end = int(np.int64(items.keys[key, 0])), np.int64(items.keys[key, 1])
        if known_end - known == size and same_bytes(text, known, text, start, size):
            return int(key)
    items.buckets[bucket], items.keys[key_count, 0], items.keys[key_count, 1] = (
        key_count,
        start,
        end,
    )
    return key_count


@noalloc_kernel
def split_arrays(cells: Cells, slot: int, items: ArrayItems) -> tuple[int, int]:
    """Fills `items` from a slot's arrays. Returns the counts of its `keys` and `members`."""
    text, target = cells.text, items.text
    filled = item = keys = members = string_start = 0
    for row in range(cells.kinds.shape[1]):
        if cells.kinds[slot, row] != ARRAY or cells.numbers[slot, row] == 0:
            continue
        at, depth = span_of(cells, slot, row)[0] + 1, 1
        while depth:
            byte = byte_at(text, at)
            if byte == QUOTE:
                string_start = filled
                at, filled = _copy_string(text, at, target, filled)
                continue
            at += 1
            if byte == COLON:
                key = _find_key(items, string_start, filled, keys)
                items.members[members, 0], items.members[members, 1] = item, key
                keys, members = keys + (key == keys), members + 1
            depth += (byte | TO_LOWER == _OPEN) - (byte | TO_LOWER == _CLOSE)
            if (depth == 0) | (depth == 1) & (byte == COMMA):
                item += 1
                items.offsets[item] = filled
            else:
                target[np.uint64(filled)] = byte
                filled += byte > SPACE
    return keys, members
