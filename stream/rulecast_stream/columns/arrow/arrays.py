"""What the values of each Arrow type mean, as the Python values of an event."""

import base64
import json
import math
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.columns.times import TICKS_PER_SECOND
from rulecast_stream.columns.values import as_text

_MAX_FORMATTABLE_SECONDS = 9 * 10**11  # Arrow writes no year past 32767.


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_field")


def valid(array: pa.Array) -> Mask:
    if not array.null_count:
        return np.ones(len(array), np.bool_)
    return to_mask(array.is_valid())


def to_mask(booleans: pa.BooleanArray) -> Mask:
    """Far quicker than Arrow's own conversion. A null's entry is undefined."""
    first, skipped = divmod(booleans.offset, 8)
    bits = np.frombuffer(booleans.buffers()[1], np.uint8)[first:]
    unpacked = np.unpackbits(bits, count=skipped + len(booleans), bitorder="little")
    return unpacked[skipped:].view(np.bool_)


def unwrap(array: pa.Array) -> pa.Array:
    """Undo encodings, and the extension types that add nothing to a value."""
    if isinstance(array, pa.NumericArray):
        return array
    kind = array.type
    if pa.types.is_dictionary(kind):
        return unwrap(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(kind):
        return unwrap(pc.run_end_decode(array))
    if isinstance(kind, pa.Bool8Type):
        return pc.not_equal(array.storage, 0)
    if isinstance(kind, pa.UuidType):
        return pa.array([each and str(each) for each in array.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType) and not is_json(kind):
        return unwrap(array.storage)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return array.cast(pa.large_binary())
    return array


def map_entries(array: pa.MapArray) -> tuple[Indexes, pa.Array, pa.Array]:
    """Each entry's row, its key as text, and its value."""
    entry = pa.struct([array.type.key_field, array.type.item_field])
    lists = array.cast(pa.list_(pa.field("entries", entry, nullable=False)))
    keys, items = lists.flatten().flatten()
    if not pa.types.is_string(keys.type):
        keys = pa.array([as_text(key) or str(key) for key in python_values(keys)], pa.string())
    return np.repeat(np.arange(len(array)), list_sizes(lists)), keys, items


def python_values(array: pa.Array, *, for_json: bool = False) -> list[Any]:
    """The values as an event holds them. Objects leave out their missing fields.

    With `for_json`, bytes and infinities become objects, which rules treat the same way.
    """
    array = simplify(unwrap(array))
    kind = array.type
    values: list[Any]
    if pa.types.is_struct(kind):
        values = to_dicts([field.name for field in kind], array.flatten(), len(array), for_json)
    elif pa.types.is_map(kind):
        rows, keys, items = map_entries(array)
        values = [{} for _ in range(len(array))]
        entries = rows.tolist(), keys.to_pylist(), python_values(items, for_json=for_json)
        for row, key, item in zip(*entries, strict=True):
            values[row][key] = item
            if item is None:
                del values[row][key]
    elif is_list(kind):
        items = python_values(array.flatten(), for_json=for_json)
        values = [items[a:b] for a, b in pairwise([0, *list_sizes(array).cumsum().tolist()])]
    else:
        values = _scalars(array)
        return [_json_safe(value) for value in values] if for_json else values
    for row in np.flatnonzero(~valid(array)).tolist():
        values[row] = None
    return values


def to_dicts(names: list[str], arrays: list[pa.Array], rows: int, for_json: bool) -> list[Any]:
    """Turn columns into one dictionary for each row."""
    built: list[dict[str, Any]] = [{} for _ in range(rows)]
    for name, array in zip(names, arrays, strict=True):
        if array.null_count < rows:
            for each, value in zip(built, python_values(array, for_json=for_json), strict=True):
                if value is not None:
                    each[name] = value
    return built


def _scalars(array: pa.Array) -> list[Any]:
    if is_json(array.type):
        return [_parse_json(text) for text in array.storage.cast(pa.large_binary()).to_pylist()]
    values: list[Any] = array.to_pylist()
    if pa.types.is_large_binary(array.type):
        return [None if value is None else _decode(value) for value in values]
    if pa.types.is_floating(array.type):
        return [value if value == value else None for value in values]
    if pa.types.is_interval(array.type):
        return [None if value is None else b"\xff" for value in values]
    return values


def simplify(array: pa.Array) -> pa.Array:
    """Turn every kind of scalar into whole numbers, doubles, booleans or bytes."""
    kind, types = array.type, pa.types
    if types.is_floating(kind):
        return array if kind == pa.float64() else array.cast(pa.float64())
    if types.is_decimal(kind):
        return array.cast(pa.string()).cast(pa.float64())  # A direct cast rounds twice.
    if types.is_duration(kind):
        ticks = array.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(ticks, float(TICKS_PER_SECOND[kind.unit]))
    if types.is_timestamp(kind):
        return _timestamp_texts(array).cast(pa.large_binary())
    if types.is_date(kind) or types.is_time(kind):
        return array.cast(pa.large_string()).cast(pa.large_binary())
    if kind in (pa.string(), pa.large_string(), pa.binary()) or types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    return array


def _timestamp_texts(array: pa.Array) -> pa.Array:
    """Each time gets 0, 3, 6 or 9 decimals as it needs, so its text does not depend on the unit."""
    ticks, pending = array.cast(pa.int64()).fill_null(0).to_numpy(), valid(array)
    texts = pa.nulls(len(array), pa.string())
    for unit, per_second in TICKS_PER_SECOND.items():
        if not pending.any():
            break
        whole, rest = np.divmod(ticks, TICKS_PER_SECOND[array.type.unit] // per_second)
        exact = pending & (rest == 0)
        pending = pending & ~exact
        whole = whole[exact]
        if (np.abs(whole // per_second) > _MAX_FORMATTABLE_SECONDS).any():
            written = pa.array(np.datetime_as_string(whole.view(f"M8[{unit}]")), pa.string())
        else:
            written = pa.array(whole, pa.timestamp(unit)).cast(pa.string())
        texts = pc.replace_with_mask(texts, pa.array(exact), written)
    return pc.binary_join_element_wise(pc.replace_substring(texts, " ", "T"), "Z", "")


def list_sizes(array: pa.Array) -> Indexes:
    sizes: Indexes = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
    return sizes


def _decode(raw: bytes) -> str | bytes:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw


def _parse_json(text: bytes | None) -> Any:
    if text is None:
        return None
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        value = json.loads(text)  # A data frame's objects may hold NaN and infinities.
    except (ValueError, RecursionError):
        return text
    return value if value == value else None


def _json_safe(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    if isinstance(value, float) and math.isinf(value):
        return {"number": json.dumps(value)}
    return value
