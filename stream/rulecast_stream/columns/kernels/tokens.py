"""Validating and unescaping JSON strings. `UNSURE` leaves the decision to orjson."""

import numpy as np

from rulecast_stream.jit.decorators import inline, subroutine
from rulecast_stream.jit.hints import likely, never_inline
from rulecast_stream.jit.simd import (
    BLOCK,
    Bytes,
    bits_at_least,
    bits_equal,
    byte_at,
    copy_block,
    plain_string_bytes,
    special_bits,
    trailing_zeros,
)

UNSURE = -1

QUOTE, BACKSLASH, DOT, COMMA, COLON = b'"\\.,:'
MINUS, PLUS, ZERO = b"-+0"
SPACE, TAB, NEWLINE, RETURN = b" \t\n\r"
TO_LOWER = 0x20
_LOWER_U = ord("u")

# By the letter after a backslash: the byte that it stands for, or 0.
_SHORT_ESCAPES = np.zeros(256, np.int64)
_SHORT_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
HEX_DIGITS = np.full(256, UNSURE, np.int64)
HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inline
def skip_space(text: Bytes, at: int) -> int:
    byte = byte_at(text, at)
    while byte <= SPACE and (byte == SPACE or byte == NEWLINE or byte == TAB or byte == RETURN):
        at += 1
        byte = byte_at(text, at)
    return at


@inline
def find_byte(text: Bytes, at: int, end: int, byte: int) -> int:
    """The position of the first such byte, or `end` if there is none."""
    while at < end:
        found = bits_equal(text, at, byte)
        if found:
            return min(at + trailing_zeros(found), end)
        at += BLOCK
    return end


@inline
def _hex_quad(text: Bytes, at: int) -> int:
    """The value of four hexadecimal digits; negative if any is invalid."""
    code = 0
    for index in range(4):
        code = code << 4 | HEX_DIGITS[byte_at(text, at + index)]
    return code


@inline
def _escape_end(text: Bytes, at: int) -> int:
    letter = byte_at(text, at + 1)
    if _SHORT_ESCAPES[letter]:
        return at + 2
    code = _hex_quad(text, at + 2) if letter == _LOWER_U else UNSURE
    if code < 0 or 0xDC00 <= code <= 0xDFFF:
        return UNSURE
    if not 0xD800 <= code <= 0xDBFF:
        return at + 6
    is_pair = byte_at(text, at + 6) == BACKSLASH and byte_at(text, at + 7) == _LOWER_U
    return at + 12 if is_pair and 0xDC00 <= _hex_quad(text, at + 8) <= 0xDFFF else UNSURE


@inline
def _utf8_end(text: Bytes, at: int) -> int:
    """Skip up to a block of well-formed UTF-8 (Unicode standard, table 3-7) with no escape."""
    starts = bits_at_least(text, at, 0xC0)
    tails = bits_at_least(text, at, 0x80) & ~starts
    expected = starts << 1 | bits_at_least(text, at, 0xE0) << 2 | bits_at_least(text, at, 0xF0) << 3
    bad = tails ^ expected | starts & ~bits_at_least(text, at, 0xC2) | bits_at_least(text, at, 0xF5)
    from_90, from_a0 = bits_at_least(text, at, 0x90), bits_at_least(text, at, 0xA0)
    bad |= bits_equal(text, at, 0xE0) << 1 & ~from_a0 | bits_equal(text, at, 0xED) << 1 & from_a0
    bad |= bits_equal(text, at, 0xF0) << 1 & ~from_90 | bits_equal(text, at, 0xF4) << 1 & from_90
    stops = bits_equal(text, at, QUOTE) | bits_equal(text, at, BACKSLASH)
    last_starts = ~tails & -1 << BLOCK - 4  # Of characters that the block may cut.
    size = trailing_zeros(stops | ~bits_at_least(text, at, SPACE) | last_starts)
    return UNSURE if bad & (2 << size) - 1 else at + size


@inline
def plain_end(text: Bytes, at: int) -> int:
    plain = plain_string_bytes(text, at)
    while plain == BLOCK:
        at += BLOCK
        plain = plain_string_bytes(text, at)
    return at + plain


@subroutine
def _closing_quote_slow(text: Bytes, at: int) -> tuple[int, bool]:
    never_inline()
    escaped = False
    while True:
        block, specials = at, special_bits(text, at)
        while specials:
            at = block + trailing_zeros(specials)
            byte = byte_at(text, at)
            if byte == BACKSLASH:
                at, escaped = _escape_end(text, at), True
            elif byte >= 0x80:
                at = _utf8_end(text, at)
            else:
                return (at if byte == QUOTE else UNSURE), escaped
            if at == UNSURE:
                return at, escaped
            specials &= -1 << at - block
        at = max(at, block + BLOCK)


@inline
def closing_quote(text: Bytes, at: int) -> tuple[int, bool]:
    """From inside a string, find its closing quote, and say whether it had an escape."""
    at = plain_end(text, at)
    if likely(byte_at(text, at) == QUOTE):
        return at, False
    return _closing_quote_slow(text, at)


@inline
def _write_utf8(code: int, target: Bytes, at: int) -> int:
    """Write a code point as UTF-8, and return its end."""
    if code < 0x80:
        target[np.uint64(at)] = code
        return at + 1
    if code < 0x800:
        target[np.uint64(at)] = 0xC0 | code >> 6
    else:
        if code < 0x10000:
            target[np.uint64(at)] = 0xE0 | code >> 12
        else:
            target[np.uint64(at)] = 0xF0 | code >> 18
            at += 1
            target[np.uint64(at)] = 0x80 | code >> 12 & 0x3F
        at += 1
        target[np.uint64(at)] = 0x80 | code >> 6 & 0x3F
    target[np.uint64(at + 1)] = 0x80 | code & 0x3F
    return at + 2


@inline
def _decode(text: Bytes, at: int, target: Bytes, filled: int) -> tuple[int, int]:
    """Write what one escape stands for. Return the new `at` and `filled`."""
    if byte_at(text, at + 1) != _LOWER_U:
        target[np.uint64(filled)] = _SHORT_ESCAPES[byte_at(text, at + 1)]
        return at + 2, filled + 1
    code = _hex_quad(text, at + 2)
    if 0xD800 <= code <= 0xDBFF:
        at += 6
        code = 0x10000 + ((code - 0xD800) << 10) + _hex_quad(text, at + 2) - 0xDC00
    return at + 6, _write_utf8(code, target, filled)


@inline
def _copy(text: Bytes, at: int, end: int, target: Bytes, filled: int) -> int:
    """Copy up to a block; as one vector where that overwrites no unread byte."""
    if end - at == BLOCK or at - filled >= BLOCK:
        copy_block(text, at, target, filled)
    else:
        while at < end:
            target[np.uint64(filled)] = byte_at(text, at)
            at, filled = at + 1, filled + 1
    return filled + end - at


@subroutine
def unescape(text: Bytes, at: int, end: int, target: Bytes, filled: int) -> int:
    """Copy a valid string with its escapes decoded, which never lengthens it. Return its end.

    It can decode in place. A separate target needs `PADDING`.
    """
    while at < end:
        block, block_end = at, min(at + BLOCK, end)
        backslashes = bits_equal(text, at, BACKSLASH) & (1 << block_end - block) - 1
        while backslashes:
            escape = block + trailing_zeros(backslashes)
            at, filled = _decode(text, escape, target, _copy(text, at, escape, target, filled))
            backslashes &= -1 << at - block
        if at < block_end:
            at, filled = block_end, _copy(text, at, block_end, target, filled)
    return filled
