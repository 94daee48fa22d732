"""Reading an IP address as `addresses.py` does, into the two halves of its 128 bits."""

from rulecast_stream.columns.addresses import FIRST_IPV4
from rulecast_stream.columns.kernels.tokens import COLON, DOT, HEX_DIGITS, ZERO
from rulecast_stream.jit.decorators import inline
from rulecast_stream.jit.simd import Bytes, byte_at

_INVALID = -1
_GROUPS = 8  # Of 16 bits.


@inline
def _read_ipv4(text: Bytes, at: int, end: int) -> int:
    address = 0
    for index in range(4):
        start, octet = at, 0
        while at < min(end, start + 3) and ZERO <= byte_at(text, at) < ZERO + 10:
            octet = 10 * octet + byte_at(text, at) - ZERO
            at += 1
        if at == start or octet > 255 or (at > start + 1 and byte_at(text, start) == ZERO):
            return _INVALID
        if at != end if index == 3 else byte_at(text, at) != DOT:
            return _INVALID
        address, at = address << 8 | octet, at + 1
    return address


@inline
def _with_group(high: int, low: int, group: int) -> tuple[int, int]:
    return high << 16 | low >> 48 & 0xFFFF, low << 16 | group


@inline
def _read_ipv6(text: Bytes, at: int, end: int) -> tuple[bool, int, int]:
    # The groups before `::` are set aside, and are moved to the top at the end.
    high = low = head_high = head_low = groups = 0
    head_groups = _INVALID
    if at + 2 <= end and byte_at(text, at) == COLON and byte_at(text, at + 1) == COLON:
        head_groups, at = 0, at + 2
    while at < end:
        start, group = at, 0
        while at < min(end, start + 4) and HEX_DIGITS[byte_at(text, at)] >= 0:
            group = group << 4 | HEX_DIGITS[byte_at(text, at)]
            at += 1
        if at < end and byte_at(text, at) == DOT:
            ipv4 = _read_ipv4(text, start, end)
            if ipv4 == _INVALID:
                return False, 0, 0
            high, low = _with_group(high, low, ipv4 >> 16)
            group, groups, at = ipv4 & 0xFFFF, groups + 1, end
        high, low = _with_group(high, low, group)
        groups += 1
        is_followed = at + 1 < end and byte_at(text, at) == COLON
        if at == start or groups > _GROUPS or not (at == end or is_followed):
            return False, 0, 0
        at += 1
        if is_followed and byte_at(text, at) == COLON and head_groups == _INVALID:
            head_high, head_low, head_groups = high, low, groups
            high, low, at = 0, 0, at + 1
    if head_groups == _INVALID:
        return groups == _GROUPS, high, low
    for _ in range(_GROUPS - head_groups):
        head_high, head_low = _with_group(head_high, head_low, 0)
    return groups < _GROUPS, head_high | high, head_low | low


@inline
def read_address(text: Bytes, start: int, end: int) -> tuple[bool, int, int]:
    """Whether the text is an address, and its high and low 64 bits."""
    ipv4 = _read_ipv4(text, start, end)
    return _read_ipv6(text, start, end) if ipv4 == _INVALID else (True, 0, FIRST_IPV4 + ipv4)
