"""The stored form of a table of totals: a JSON description, and arrays of 64-bit integers.

After the envelope comes one Zstandard frame. It holds the size of a JSON header, the header, and
for each array its dictionary, if it has one, and its items. Numbers are little-endian.
"""

import struct
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa

from rulecast_stream.columns.columns import Indexes
from rulecast_stream.windows.group_by import dictionary_encode

_MAGIC, _VERSION = b"RCT", 1
# The magic, the version, the CRC-32 of all that follows it, and the size before compression.
_ENVELOPE = struct.Struct("<3sBIQ")
_CHECKED_FROM = 8
_HEADER_SIZE = struct.Struct("<I")
_MAX_BYTES = 2**31
_FEWEST_NARROWED = 512  # Below it, compression alone does as well.
_CODEC = pa.Codec("zstd", 1)


class NarrowArray(NamedTuple):
    """`items` are indexes into `dictionary` if that has any, and else offsets from `least`."""

    least: int
    dictionary: Indexes
    items: Indexes

    @property
    def values(self) -> Indexes:
        """Each value at least once."""
        return self.dictionary if len(self.dictionary) else self.items.astype(np.int64) + self.least


def pack(description: Any, arrays: Sequence[Indexes | NarrowArray], text: bytes) -> bytes:
    shapes, parts = [], []
    for array in arrays:
        least, dictionary, items = array if isinstance(array, NarrowArray) else narrowed(array)
        shapes.append((len(items), items.itemsize, least, len(dictionary)))
        parts += [dictionary.tobytes(), items.tobytes()]
    header = orjson.dumps([description, shapes])
    plain = b"".join([_HEADER_SIZE.pack(len(header)), header, *parts, text])
    frame: bytes = _CODEC.compress(plain, asbytes=True)
    checksum = zlib.crc32(frame, zlib.crc32(len(plain).to_bytes(8, "little")))
    return _ENVELOPE.pack(_MAGIC, _VERSION, checksum, len(plain)) + frame


def unpack(data: bytes) -> tuple[Any, list[Indexes], bytes]:
    """What `pack` was given. Raises `ValueError`."""
    if len(data) < _ENVELOPE.size or not data.startswith(_MAGIC):
        raise ValueError("they do not start as totals do")
    _, version, checksum, size = _ENVELOPE.unpack_from(data)
    if version != _VERSION:
        raise ValueError(f"they have format {version}, and this release reads format {_VERSION}")
    if zlib.crc32(memoryview(data)[_CHECKED_FROM:]) != checksum or size > _MAX_BYTES:
        raise ValueError("they are damaged or cut short")
    try:
        return _read(_CODEC.decompress(memoryview(data)[_ENVELOPE.size :], size, asbytes=True))
    except (OSError, TypeError, IndexError, OverflowError, struct.error) as error:
        raise ValueError(f"they are malformed ({error})") from error


def narrowed(array: Indexes) -> NarrowArray:
    array = np.asarray(array, np.int64)
    if len(array) < _FEWEST_NARROWED:
        return NarrowArray(0, array[:0], array)
    least, dictionary = int(array.min()), array[:0]
    if (span := int(array.max()) - least) < 2**32:
        items = array - least
    else:
        dictionary, items = dictionary_encode(array)
        least, span = 0, len(dictionary)
        if 4 * span > 3 * len(array):
            return NarrowArray(0, array[:0], array)
    return NarrowArray(least, dictionary, items.astype(np.min_scalar_type(span)))


def _read(plain: bytes) -> tuple[Any, list[Indexes], bytes]:
    at = _HEADER_SIZE.size + _HEADER_SIZE.unpack_from(plain)[0]
    description, shapes = orjson.loads(plain[_HEADER_SIZE.size : at])
    arrays = []
    for count, width, least, entries in shapes:
        array = np.frombuffer(plain, f"<u{width}", count, at + 8 * entries).astype(np.int64)
        if entries:
            array = np.frombuffer(plain, "<i8", entries, at).copy().take(array)
        elif least:
            array += least
        arrays.append(array)
        at += 8 * entries + width * count
    return description, arrays, plain[at:]
