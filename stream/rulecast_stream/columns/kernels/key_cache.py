"""Remembering what leads from one value to the next, since events mostly repeat their keys.

A *lead* is all that stands before a member's value: the comma, the key, the colon and any spaces.
Once validated, it is recognised again by one wide comparison. Nothing is taken on trust: a guess
counts only if its bytes and its place in the event both agree.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.kernels.string_table import HASH_MULTIPLIER, LEADING_BYTES
from rulecast_stream.columns.kernels.tokens import COLON
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.hints import likely
from rulecast_stream.jit.simd import BLOCK, Bytes, bits_equal, equal_bytes, trailing_zeros, word_at

NO_LEAD = 0

# A lead is a record of words: its bytes, and then these.
_SIZE, _PLACE, _NODE, _FOLLOWER = range(2 * BLOCK // 8, 2 * BLOCK // 8 + 4)
_WORDS = 12
_LEADS, _BUCKETS = 2048, 8192
_NOWHERE = -(2**40)


class KeyCache(NamedTuple):
    # A lead is known by the index of its first word. Word 0 is the latest.
    words: NDArray[np.int64]
    buckets: NDArray[np.uint16]


def new_leads() -> KeyCache:
    leads = KeyCache(np.empty(_LEADS * _WORDS, np.int64), np.zeros(_BUCKETS, np.uint16))
    leads.words[:_WORDS] = NO_LEAD
    leads.words[_PLACE] = _NOWHERE
    return leads


@inline
def size_of(leads: KeyCache, lead: int) -> int:
    return int(leads.words[np.uint64(lead + _SIZE)])


@inline
def node_of(leads: KeyCache, lead: int) -> int:
    return int(leads.words[np.uint64(lead + _NODE)])


@inline
def _stands_at(leads: KeyCache, lead: int, place: int, text: Bytes, at: int) -> bool:
    if not likely(leads.words[np.uint64(lead + _PLACE)] == place):
        return False
    equal, size = equal_bytes(text, at, leads.words, lead), size_of(leads, lead)
    if likely(equal >= size):
        return True
    if equal < BLOCK:
        return False
    return BLOCK + equal_bytes(text, at + BLOCK, leads.words, lead + BLOCK // 8) >= size


@inline
def _bucket(place: int, text: Bytes, at: int) -> np.uint64:
    size = trailing_zeros(bits_equal(text, at, COLON) | 1 << BLOCK)
    leading = LEADING_BYTES[np.uint64(min(size, 8))]
    mixed = ((word_at(text, at) & leading) + place + (size << 8)) * HASH_MULTIPLIER
    mixed ^= (mixed >> 32) ^ (word_at(text, at + max(size - 8, 0)) & leading)
    mixed += word_at(text, at + (max(size - 8, 0) >> 1)) & leading
    return np.uint64((mixed * HASH_MULTIPLIER) >> 48 & (_BUCKETS - 1))


@inline
def recognise(leads: KeyCache, previous: int, place: int, text: Bytes, at: int) -> int:
    """Try the lead that followed `previous` last time, and then one that hashes alike."""
    lead = int(leads.words[np.uint64(previous + _FOLLOWER)])
    if likely(_stands_at(leads, lead, place, text, at)):
        return lead
    lead = int(np.int64(leads.buckets[_bucket(place, text, at)]))
    if not _stands_at(leads, lead, place, text, at):
        return NO_LEAD
    leads.words[np.uint64(previous + _FOLLOWER)] = lead
    return lead


@inline
def remember(
    leads: KeyCache, previous: int, place: int, text: Bytes, at: int, size: int, node: int
) -> int:
    """When there is no room left, the oldest is replaced."""
    if size > 2 * BLOCK:
        return previous
    words = leads.words
    lead = words[0] = int(words[0]) % (len(words) - _WORDS) + _WORDS
    for word in range(_SIZE):
        words[lead + word] = word_at(text, at + 8 * word)
    words[lead + _SIZE], words[lead + _PLACE], words[lead + _NODE] = size, place, node
    words[lead + _FOLLOWER] = NO_LEAD
    words[previous + _FOLLOWER] = leads.buckets[_bucket(place, text, at)] = lead
    return lead
