"""A user agent's family, as `request_parts.py` defines it."""

import numpy as np

from rulecast_stream.columns.kernels.search import find_needle
from rulecast_stream.columns.kernels.string_table import NOT_FOUND, same_bytes
from rulecast_stream.columns.kernels.tokens import MINUS, SPACE
from rulecast_stream.columns.kernels.urls import SLASH, copy_text, is_digit, is_letter
from rulecast_stream.columns.request_parts import BEFORE_CRAWLER, IN_EVERY_BROWSER, NO_FAMILY
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import PADDING, Bytes, byte_at

_OPEN, _CLOSE, _UNDERSCORE = b"()_"
_NO_FAMILY, _MARKER_SIZE = ord(NO_FAMILY), len(BEFORE_CRAWLER)
# The marker and then each name, back to back.
_WORDS = [BEFORE_CRAWLER, *sorted(IN_EVERY_BROWSER)]
_TEXT = np.frombuffer("".join(_WORDS).encode() + PADDING, np.uint8)
_ENDS = np.cumsum([len(word) for word in _WORDS])


@inline
def _name_end(text: Bytes, start: int, end: int) -> int:
    last_letter = start
    for at in range(start, end):
        byte = byte_at(text, at)
        if is_letter(byte):
            last_letter = at
        elif not (is_digit(byte) or byte == MINUS or byte == _UNDERSCORE):
            break
    return last_letter + 1


@inline
def _is_in_every_browser(text: Bytes, start: int, size: int) -> bool:
    for word in range(len(_ENDS) - 1):
        if _ENDS[word + 1] - _ENDS[word] == size and same_bytes(
            text, start, _TEXT, _ENDS[word], size
        ):
            return True
    return False


@inline
def _family_span(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """Empty if the agent has no name."""
    marker = find_needle(text, start, end, _TEXT, 0, _MARKER_SIZE)
    for at in range(end if marker == NOT_FOUND else marker + _MARKER_SIZE, end):
        if is_letter(byte_at(text, at)):
            return at, _name_end(text, at, end)
    at, first_name = start, (end, end)
    while at < end:
        byte, after = byte_at(text, at), at + 1
        if byte == _OPEN:
            while after < end and byte_at(text, after) != _CLOSE:
                after += 1
        elif byte == SLASH:
            while after < end and byte_at(text, after) != SPACE and byte_at(text, after) != _OPEN:
                after += 1
        elif is_letter(byte):
            after = _name_end(text, at, end)
            if not _is_in_every_browser(text, at, after - at):
                return at, after
            if at < first_name[0]:
                first_name = at, after
        at = after
    return first_name


@inline
def write_family(text: Bytes, start: int, end: int, out: Bytes, filled: int) -> int:
    """Append the family as `copy_text` would."""
    start, end = _family_span(text, start, end)
    if start < end:
        return copy_text(text, start, end, out, filled)
    out[filled] = _NO_FAMILY
    return filled + 1
