"""Reading IP addresses and CIDR blocks.

Both versions share one range of 128-bit numbers, in which an IPv4 address is its IPv4-mapped form.
A Python export holds a copy of this module, so it may use only the standard library.
"""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address

FIRST_IPV4, LAST_IPV4 = 0xFFFF << 32, (1 << 48) - 1

_PREFIX_LENGTH = re.compile(r"0|[1-9][0-9]{0,2}")
_MAX_ADDRESS_CHARS = 45


def address_of(text: str) -> int | None:
    """The address that the whole text is, with no zone, port or brackets."""
    if len(text) > _MAX_ADDRESS_CHARS or "%" in text:
        return None
    try:
        return int(IPv6Address(text)) if ":" in text else FIRST_IPV4 + int(IPv4Address(text))
    except ValueError:
        return None


def block_of(item: str) -> tuple[int, int]:
    """The first and last address of a CIDR block or of one address. Raises `ValueError`."""
    text, slash, length = item.partition("/")
    first, width = address_of(text), 128 if ":" in text else 32
    if first is None:
        raise ValueError(f"{item[:60]!r} is not an IP address or a block such as '10.0.0.0/8'")
    if slash and not (_PREFIX_LENGTH.fullmatch(length) and int(length) <= width):
        raise ValueError(f"{item[:60]!r} needs a number from 0 to {width} after its '/'")
    hosts = (1 << width - int(length or width)) - 1
    if first & hosts:
        start = first & ~hosts
        meant = IPv6Address(start) if ":" in text else IPv4Address(start - FIRST_IPV4)
        raise ValueError(
            f"{item!r} has host bits set; write '{meant}/{length}' for the block, "
            f"or {text!r} for the one address"
        )
    return first, first | hosts


def address_ranges(items: Iterable[str]) -> list[tuple[int, int]]:
    """The first and last address of each run that the blocks hold, in order and apart."""
    blocks = []
    for first, last in map(block_of, items):
        if first < FIRST_IPV4 <= last:  # An IPv6 block such as ::/0 holds no IPv4 address.
            blocks += [(first, FIRST_IPV4 - 1), (LAST_IPV4 + 1, last)][: 1 + (last > LAST_IPV4)]
        else:
            blocks.append((first, last))
    ranges: list[tuple[int, int]] = []
    for first, last in sorted(blocks):
        if ranges and first <= ranges[-1][1] + 1:
            ranges[-1] = ranges[-1][0], max(last, ranges[-1][1])
        else:
            ranges.append((first, last))
    return ranges
