"""A URL's route and punctuation, as `request_parts.py` defines them."""

import string

import numpy as np

from rulecast_stream.columns.kernels.search import bits_before
from rulecast_stream.columns.kernels.string_table import LEADING_BYTES
from rulecast_stream.columns.kernels.tokens import DOT, HEX_DIGITS, SPACE, TO_LOWER, ZERO
from rulecast_stream.columns.request_parts import CONTROL, ID, MARKS
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import (
    BLOCK,
    Bytes,
    bits_at_least,
    bits_equal,
    byte_at,
    copy_block,
    digit_bits,
    trailing_zeros,
    word_at,
)

SLASH = ord("/")
_QUESTION, _HASH, _PERCENT, _AMPERSAND, _EQUALS, _UPPER_A, _LOWER_A = b"?#%&=Aa"
_PROTOCOL, _AFTER_SCHEME, _ESCAPED_PERCENT = (
    int.from_bytes(text, "little") for text in (b" HTTP/", b"://", b"25")
)
_ID = np.array(list(ID.encode()), np.uint8)

_IN_WORD = np.zeros(256, np.bool_)
_IN_WORD[list(f"{string.ascii_letters}{string.digits}_%-".encode())] = True


def _mark_bits() -> np.ndarray:
    """By byte: the bit of its mark, and the bit of the mark that is two of it."""
    bits = np.zeros((256, 2), np.int64)
    for index, mark in enumerate(MARKS):
        if mark == CONTROL:
            bits[[*range(SPACE), 0x7F], 0] = 1 << index
        else:
            bits[ord(mark[0]), len(mark) - 1] = 1 << index
    return bits


_MARK_BITS = _mark_bits()


@inline
def is_letter(byte: int) -> bool:
    return _LOWER_A <= byte | TO_LOWER < _LOWER_A + 26


@inline
def is_digit(byte: int) -> bool:
    return ZERO <= byte < ZERO + 10


@inline
def _has_at(text: Bytes, at: int, word: int, size: int) -> bool:
    return bool(word_at(text, at) & LEADING_BYTES[size] == word)


@inline
def _target(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """The start and end of what is left without a method, an origin and a protocol."""
    if end - start >= 9 and _has_at(text, end - 9, _PROTOCOL, 6) and byte_at(text, end - 2) == DOT:
        end -= 9 * (is_digit(byte_at(text, end - 3)) and is_digit(byte_at(text, end - 1)))
    elif end - start >= 7 and _has_at(text, end - 7, _PROTOCOL, 6):
        end -= 7 * is_digit(byte_at(text, end - 1))
    if byte_at(text, start) == SLASH:
        return start, end
    at = start
    while at < end and _UPPER_A <= byte_at(text, at) < _UPPER_A + 26:
        at += 1
    if start < at < end and byte_at(text, at) == SPACE:
        start = at = at + 1
    while at < end and is_letter(byte_at(text, at)):
        at += 1
    if not (start < at <= end - 3 and _has_at(text, at, _AFTER_SCHEME, 3)):
        return start, end
    for block in range(at + 3, end, BLOCK):
        stops = bits_equal(text, block, SLASH) | _path_ends(text, block)
        if stops:
            return min(block + trailing_zeros(stops), end), end
    return end, end


@inline
def _path_ends(text: Bytes, at: int) -> int:
    return bits_equal(text, at, _QUESTION) | bits_equal(text, at, _HASH)


@inline
def copy_text(text: Bytes, start: int, end: int, out: Bytes, filled: int) -> int:
    """Append to `out`, which needs a block to spare, and return how far it is then filled."""
    for at in range(start, end, BLOCK):
        copy_block(text, at, out, filled + at - start)
    return filled + end - start


def max_route_bytes(url_bytes: int, urls: int) -> int:
    """Routes grow most where every other byte is an id, as in "1/2/3"."""
    return (url_bytes + urls) * (len(ID) + 1) // 2


@inline
def write_route(text: Bytes, start: int, end: int, out: Bytes, filled: int) -> int:
    """Append the route as `copy_text` would."""
    start, end = _target(text, start, end)
    at, route_start = start, filled
    while at < end:
        copy_block(text, at, out, filled)
        stops = _path_ends(text, at) | digit_bits(text, at) | ~bits_before(at, end)
        plain = trailing_zeros(stops)
        at, filled = at + plain, filled + plain
        if plain == BLOCK or at == end:
            continue
        if not is_digit(byte_at(text, at)):
            break
        word, digits = at, 0
        while word > start and _IN_WORD[byte_at(text, word - 1)]:
            word -= 1
        filled -= at - word
        while at < end and _IN_WORD[byte_at(text, at)]:
            digits += is_digit(byte_at(text, at))
            at += 1
        if digits >= min(2, at - word):
            for index in range(len(_ID)):
                out[filled + index] = _ID[index]
            filled += len(_ID)
        else:
            filled = copy_text(text, word, at, out, filled)
    if filled == route_start:
        out[filled] = SLASH
        filled += 1
    return filled


@inline
def _bits_from(text: Bytes, at: int, first: int, count: int) -> int:
    return bits_at_least(text, at, first) & ~bits_at_least(text, at, first + count)


@inline
def _unescape(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """The byte that the `%` before `at` stands for, however often it was encoded, and its end."""
    while at + 2 <= end and _has_at(text, at, _ESCAPED_PERCENT, 2):
        at += 2
    if at + 2 > end:
        return _PERCENT, at
    byte = int(HEX_DIGITS[byte_at(text, at)] << 4 | HEX_DIGITS[byte_at(text, at + 1)])
    return (byte, at + 2) if byte >= 0 else (_PERCENT, at)


@inline
def marks_of(text: Bytes, start: int, end: int) -> int:
    """A bit for each mark that the URL has, in the order of `MARKS`."""
    start, end = _target(text, start, end)
    in_query, in_value = byte_at(text, start) != SLASH, False
    start += byte_at(text, start) == _QUESTION
    marks, previous, previous_end = 0, 0, -1
    for block in range(start, end, BLOCK):
        letters = _bits_from(text, block, _UPPER_A, 26) | _bits_from(text, block, _LOWER_A, 26)
        plain = letters | digit_bits(text, block) | bits_at_least(text, block, 0x80)
        if not in_query:
            questions = bits_equal(text, block, _QUESTION)
            query = questions & -questions
            plain |= bits_equal(text, block, SLASH) & query - 1 | query
        others = ~plain & bits_before(block, end)
        query_start = start if in_query else block + trailing_zeros(questions | 1 << BLOCK)
        in_query = in_query or questions != 0
        while others:
            at = block + trailing_zeros(others)
            others &= others - 1
            byte, after = byte_at(text, at), at + 1
            if at >= query_start and (byte == _AMPERSAND or (byte == _EQUALS and not in_value)):
                in_value = byte == _EQUALS
                continue
            if byte == _PERCENT:
                byte, after = _unescape(text, after, end)
            is_double = (byte == previous) & (at == previous_end)
            marks |= _MARK_BITS[byte, 0] | _MARK_BITS[byte, 1] * is_double
            previous, previous_end = byte, after
    return marks
