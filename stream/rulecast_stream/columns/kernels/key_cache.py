"""A cache of the keys that the scanner has validated, since events mostly repeat their keys.

An entry holds a member's prefix: the comma, key, colon and spaces before its value. One vector
comparison finds it again. A hit needs the same bytes and the same context (see `scan.py`).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER, LEADING_BYTES
from rulecast_stream.columns.kernels.tokens import COLON
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.hints import likely
from rulecast_stream.jit.simd import BLOCK, Bytes, bits_equal, equal_bytes, trailing_zeros, word_at

NO_ENTRY = 0

# An entry is a run of 64-bit words: the prefix's bytes, and then these.
_SIZE, _CONTEXT, _NODE, _NEXT = range(2 * BLOCK // 8, 2 * BLOCK // 8 + 4)
_ENTRY_WORDS = 12
_ENTRIES, _BUCKETS = 2048, 8192
_NO_CONTEXT = -(2**40)


class KeyCache(NamedTuple):
    # An entry's id is the index of its first word. Word 0 holds the newest entry's id.
    words: NDArray[np.int64]
    buckets: NDArray[np.uint16]


def new_key_cache() -> KeyCache:
    cache = KeyCache(np.empty(_ENTRIES * _ENTRY_WORDS, np.int64), np.zeros(_BUCKETS, np.uint16))
    cache.words[:_ENTRY_WORDS] = NO_ENTRY
    cache.words[_CONTEXT] = _NO_CONTEXT
    return cache


@inline
def prefix_size(cache: KeyCache, entry: int) -> int:
    return int(cache.words[np.uint64(entry + _SIZE)])


@inline
def node_of(cache: KeyCache, entry: int) -> int:
    return int(cache.words[np.uint64(entry + _NODE)])


@inline
def _matches(cache: KeyCache, entry: int, context: int, text: Bytes, at: int) -> bool:
    if not likely(cache.words[np.uint64(entry + _CONTEXT)] == context):
        return False
    equal, size = equal_bytes(text, at, cache.words, entry), prefix_size(cache, entry)
    if likely(equal >= size):
        return True
    if equal < BLOCK:
        return False
    return BLOCK + equal_bytes(text, at + BLOCK, cache.words, entry + BLOCK // 8) >= size


@inline
def _bucket(context: int, text: Bytes, at: int) -> np.uint64:
    size = trailing_zeros(bits_equal(text, at, COLON) | 1 << BLOCK)
    mask = LEADING_BYTES[np.uint64(min(size, 8))]
    mixed = ((word_at(text, at) & mask) + context + (size << 8)) * HASH_MULTIPLIER
    mixed ^= (mixed >> 32) ^ (word_at(text, at + max(size - 8, 0)) & mask)
    mixed += word_at(text, at + (max(size - 8, 0) >> 1)) & mask
    return np.uint64((mixed * HASH_MULTIPLIER) >> 48 & (_BUCKETS - 1))


@inline
def find_entry(cache: KeyCache, previous: int, context: int, text: Bytes, at: int) -> int:
    """Try the entry that followed `previous` last time, then the hash table; else `NO_ENTRY`."""
    entry = int(cache.words[np.uint64(previous + _NEXT)])
    if likely(_matches(cache, entry, context, text, at)):
        return entry
    entry = int(np.int64(cache.buckets[_bucket(context, text, at)]))
    if not _matches(cache, entry, context, text, at):
        return NO_ENTRY
    cache.words[np.uint64(previous + _NEXT)] = entry
    return entry


@inline
def add_entry(
    cache: KeyCache, previous: int, context: int, text: Bytes, at: int, size: int, node: int
) -> int:
    """Return the new entry, which may evict the oldest; or `previous` if the prefix is too long."""
    if size > 2 * BLOCK:
        return previous
    words = cache.words
    entry = words[0] = int(words[0]) % (len(words) - _ENTRY_WORDS) + _ENTRY_WORDS
    for word in range(_SIZE):
        words[entry + word] = word_at(text, at + 8 * word)
    words[entry + _SIZE], words[entry + _CONTEXT], words[entry + _NODE] = size, context, node
    words[entry + _NEXT] = NO_ENTRY
    words[previous + _NEXT] = cache.buckets[_bucket(context, text, at)] = entry
    return entry
