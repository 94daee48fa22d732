"""Named arrays as compressed bytes."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def pack_arrays(arrays: Arrays) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "zstd") as stream:
        for array in (np.array(list(arrays), np.str_), *arrays.values()):
            np.lib.format.write_array(stream, array, allow_pickle=False)
    return bytes(sink.getvalue())


def unpack_arrays(data: bytes) -> Arrays:
    stream = io.BytesIO(pa.CompressedInputStream(pa.BufferReader(data), "zstd").read())
    names = np.lib.format.read_array(stream).tolist()
    return {name: np.lib.format.read_array(stream) for name in names}


def nested(parts: Mapping[str, Arrays]) -> Arrays:
    return {f"{part}/{name}": each for part in parts for name, each in parts[part].items()}


def part_of(arrays: Arrays, part: str) -> Arrays:
    """The inverse of `nested`. It is empty for a part that is not there."""
    prefix = f"{part}/"
    return {name[len(prefix) :]: arrays[name] for name in arrays if name.startswith(prefix)}
