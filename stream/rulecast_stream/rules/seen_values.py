"""Telling a value that training never saw from one that it saw too rarely to name.

A document must not quote rare values, since they can point to a person. It holds a Bloom filter of
them, which may take a new value for a rare one but never the reverse.
"""

from base64 import b32decode, b32encode
from collections.abc import Collection
from hashlib import blake2b
from struct import unpack

_MAX_BYTES = 2000  # Past a byte for each value, more new values pass for rare ones.
_GROUP_BYTES = 5  # Base 32 writes whole groups of these without padding.


def write_filter(texts: Collection[str]) -> str:
    bits = bytearray(min((len(texts) // _GROUP_BYTES + 2) * _GROUP_BYTES, _MAX_BYTES))
    for text in texts:
        for position in _positions(text, len(bits)):
            bits[position >> 3] |= 1 << (position & 7)
    # Base 64 or capitals would now and then look like an access key, and count as a secret.
    return b32encode(bits).decode().lower()


def read_filter(written: object) -> bytes:
    """Empty for anything that is not a filter."""
    try:
        return b32decode(written, casefold=True) if isinstance(written, str) else b""
    except ValueError:
        return b""


def may_hold(bits: bytes, text: str) -> bool:
    return all(bits[each >> 3] >> (each & 7) & 1 for each in _positions(text, len(bits)))


def _positions(text: str, size: int) -> list[int]:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
    return [number % (8 * size) for number in unpack("<4I", digest)]
