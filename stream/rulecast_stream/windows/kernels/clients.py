"""Finding the client's address behind trusted proxies, and writing its network."""

import numpy as np
from numpy.typing import NDArray

from rulecast_stream.columns.addresses import FIRST_IPV4
from rulecast_stream.columns.kernels.addresses import read_address
from rulecast_stream.columns.kernels.cells import STRING, Cells, prefetch_string, span_of
from rulecast_stream.columns.kernels.tokens import COLON, DOT, SPACE, TO_LOWER, ZERO
from rulecast_stream.columns.kernels.urls import SLASH, is_digit
from rulecast_stream.jit.decorators import inline, noalloc_kernel, subroutine
from rulecast_stream.jit.simd import Bytes, byte_at, word_at
from rulecast_stream.rules.kernels.networks import is_in_ranges

Spans = NDArray[np.uint32]
Ranges = NDArray[np.uint64]

# Where a row's client was found. A name, such as a host's or a MAC address, has no network.
NOWHERE, NAME, PEER, FORWARDED = range(4)
NO_SLOT = -1
MAX_NETWORK_BYTES = len("ffff:ffff:ffff::/48")

_QUOTE, _BACKSLASH, _COMMA, _SEMICOLON, _OPEN, _CLOSE, _PERCENT, _PLUS = b'"\\,;[]%+'
_FOR, _TO_LOWER_FOR = (int.from_bytes(text, "little") for text in (b"for=", bytes([TO_LOWER] * 3)))
_MAX_IPV4_BYTES = 15
_DIGITS = np.array(list(b"0123456789abcdef"), np.uint8)


@inline
def _last_item(text: Bytes, start: int, end: int, separator: int) -> int:
    """Where it starts. Read from the right, since a client may leave a quote open on the left."""
    is_quoted = False
    for at in range(end - 1, start - 1, -1):
        byte = byte_at(text, at)
        if byte == _QUOTE:
            is_quoted = not is_quoted or (at > start and byte_at(text, at - 1) == _BACKSLASH)
        elif byte == separator and not is_quoted:
            return at + 1
    return start


@inline
def _trim(text: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and (byte_at(text, start) <= SPACE or byte_at(text, start) == _PLUS):
        start += 1
    while start < end and byte_at(text, end - 1) <= SPACE:
        end -= 1
    return start, end


@subroutine
def _host_of_hop(text: Bytes, start: int, end: int) -> tuple[int, int]:
    """Without `for=`, its neighbours in a `Forwarded` header, quotes, brackets and a port."""
    item_end = end
    while item_end > start:
        item = _last_item(text, start, item_end, _SEMICOLON)
        first, last = _trim(text, item, item_end)
        if last - first >= 4 and word_at(text, first) & 0xFFFFFFFF | _TO_LOWER_FOR == _FOR:
            start, end = first + 4, last
            break
        item_end = item - 1
    start, end = _trim(text, start, end)
    if end - start >= 2 and byte_at(text, start) == _QUOTE and byte_at(text, end - 1) == _QUOTE:
        start, end = start + 1, end - 1
    colons, port = 0, end
    for at in range(start, end):
        byte = byte_at(text, at)
        if byte == _CLOSE and byte_at(text, start) == _OPEN:
            return start + 1, at
        colons += byte == COLON
        port = at if byte == COLON else (port if is_digit(byte) else end)
    return start, port if colons == 1 and port < end - 1 else end


@subroutine
def _read_host(text: Bytes, start: int, end: int, scratch: Bytes) -> tuple[bool, int, int]:
    """`read_address`, which here also takes a zone, and octets that are padded with zeros."""
    if end - start <= _MAX_IPV4_BYTES:
        size = 0
        for at in range(start, end):
            is_leading = size == 0 or scratch[size - 1] == DOT
            is_padding = is_leading and byte_at(text, at) == ZERO and at + 1 < end
            if not (is_padding and is_digit(byte_at(text, at + 1))):
                scratch[size] = byte_at(text, at)
                size += 1
        text, start, end = scratch, 0, size
    for at in range(start, end):
        if byte_at(text, at) == _PERCENT:
            end = at
            break
    return read_address(text, start, end)


@inline
def _last_untrusted(
    text: Bytes, start: int, end: int, trusted: Ranges, scratch: Bytes
) -> tuple[int, int, int, int, int]:
    """`PEER`, `NAME` or `NOWHERE`; then the hop's span, and the halves of its address."""
    is_address, high, low = read_address(text, start, end)  # Mostly there is nothing else.
    hop, first, last = start, start, end
    while True:
        if not is_address:
            hop = _last_item(text, start, end, _COMMA)
            first, last = _host_of_hop(text, hop, end)
            is_address, high, low = _read_host(text, first, last, scratch)
        if not is_address:
            return NAME, first, last, 0, 0
        if not is_in_ranges(np.uint64(high), np.uint64(low), trusted, 0, len(trusted)):
            return PEER, first, last, high, low
        if hop == start:
            return NOWHERE, 0, 0, 0, 0
        is_address, end = False, hop - 1


@inline
def _write_number(out: Bytes, filled: int, number: int, base: int, after: int) -> int:
    size = 1 + (number >= base) + (number >= base * base) + (number >= base * base * base)
    for at in range(size - 1, -1, -1):
        out[filled + at] = _DIGITS[number % base]
        number //= base
    out[filled + size] = after
    return filled + size + 1


@inline
def _write_network(out: Bytes, filled: int, high: int, low: int) -> int:
    """As `ipaddress` writes it."""
    is_ipv4 = high == 0 and low >> 32 == FIRST_IPV4 >> 32
    if is_ipv4:
        for shift in (24, 16, 8):
            filled = _write_number(out, filled, low >> shift & 0xFF, 10, DOT)
        out[filled] = ZERO
    else:
        groups = high >> 16 << 16
        out[filled] = COLON
        filled += groups == 0
        while groups:
            filled = _write_number(out, filled, groups >> 48 & 0xFFFF, 16, COLON)
            groups <<= 16
        out[filled] = COLON
    out[filled + 1] = SLASH
    out[filled + 2], out[filled + 3] = ZERO + (2 if is_ipv4 else 4), ZERO + (4 if is_ipv4 else 8)
    return filled + 4


@noalloc_kernel
def find_clients(
    cells: Cells,
    slots: tuple[int, int],
    trusted: Ranges,
    scratch: Bytes,
    places: Bytes,
    hosts: Spans,
    networks: Cells,
) -> None:
    """Fill `places`, the `hosts`' spans in the text of `cells`, and the text of `networks`.

    `slots` are the peer's and the forwarded field's. Either may be `NO_SLOT`.
    """
    filled = 0
    for row in range(len(places)):
        place = first = last = high = low = NOWHERE
        for index in range(2):
            slot = slots[index]
            if slot == NO_SLOT:
                continue
            if cells.kinds[slot, row] != STRING:
                break
            prefetch_string(cells, slot, row)
            start, end = span_of(cells, slot, row)
            place, first, last, high, low = _last_untrusted(
                cells.text, start, end, trusted, scratch
            )
            if place != NOWHERE:
                if index:  # Past a hop such as "unknown", the client may have written anything.
                    place = FORWARDED if place == PEER else NOWHERE
                break
        places[row], hosts[row, 0], hosts[row, 1] = place, first, last
        networks.spans[0, row, 0] = filled
        if place >= PEER:
            filled = _write_network(networks.text, filled, high, low)
        networks.kinds[0, row], networks.spans[0, row, 1] = STRING, filled
