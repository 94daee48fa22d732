"""The functions that generated Python calls: fast paths in front of those in `columns`.

A Python export copies what it needs from this module and from those that it imports, so all may
use only the imports in templates/python.txt.
"""

import math
import re
import time
from functools import lru_cache
from math import isfinite
from typing import Any

from rulecast_stream.columns.addresses import address_of
from rulecast_stream.columns.request_parts import family_of, punctuation_of, route_of
from rulecast_stream.columns.values import (
    Event,
    as_length,
    as_number,
    as_text,
    find,
    lookup,
    splits,
)

EMPTY = dict[str, Any]()
_MAX_CACHED_CHARS = 500  # So that long texts cannot fill the memory.
_BLANK_WORDS = bytes(ord(" ") if bytes([code]).isalnum() else code for code in range(256))
_END_OF_ID = re.compile(r"[0-9][A-Za-z_%-]*[0-9][A-Za-z0-9_%-]*")
_cached_family = lru_cache(maxsize=4096)(family_of)
_cached_marks = lru_cache(maxsize=4096)(punctuation_of)
_cached_address = lru_cache(maxsize=4096)(address_of)


def number(value: object) -> float:
    """NaN if the value is not a number, so that every comparison fails."""
    if value is None:
        return math.nan
    if type(value) is int and -1_000_000_000 < value < 1_000_000_000:
        return value + 0.0
    if type(value) is float and isfinite(value):
        return value
    result = as_number(value)
    return math.nan if result is None else result


def length(value: object) -> float:
    if value is None:
        return math.nan
    result = len(value) if type(value) is str else as_length(value)
    return math.nan if result is None else result + 0.0


def text(value: object) -> str | None:
    if value is None or type(value) is str:
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int and -1_000_000_000 < value < 1_000_000_000:
        return str(value)
    return as_text(value)


def as_string(value: object) -> str | None:
    return value if isinstance(value, str) else None


def route(value: object) -> str | None:
    if (url := value if type(value) is str else as_string(value)) is None:
        return None
    if "?" in url:
        url = url[: url.index("?") + 1]
    return _cached_route(url) if len(url) <= _MAX_CACHED_CHARS else route_of(url)


@lru_cache(maxsize=4096)
def _cached_route(url: str) -> str:
    # A word with two digits is an id whatever follows them, so a new id can find a cached result.
    alike = _END_OF_ID.sub("00", url)
    return route_of(url) if alike == url else _cached_route(alike)


def family(value: object) -> str | None:
    if (agent := value if type(value) is str else as_string(value)) is None:
        return None
    return _cached_family(agent) if len(agent) <= _MAX_CACHED_CHARS else family_of(agent)


def punctuation(value: object) -> list[str] | None:
    if (url := value if type(value) is str else as_string(value)) is None:
        return None
    if url[:1] == "/" and "%" not in url and " " not in url and url.isprintable():
        # Its letters and digits only keep marks apart, so many URLs can share a cached result.
        url = b"a".join(url.encode().translate(_BLANK_WORDS).split()).decode()
    return _cached_marks(url) if len(url) <= _MAX_CACHED_CHARS else punctuation_of(url)


def address(value: object) -> str | None:
    if (written := value if type(value) is str else as_string(value)) is None:
        return None
    read = _cached_address(written) if len(written) <= _MAX_CACHED_CHARS else None
    return None if read is None else read.to_bytes(16, "big").hex()


def present(event: Event, field: str) -> bool:
    value = find(event, field)
    if type(value) in (str, int, bool, list) or (type(value) is float and value == value):
        return True
    if value is None and not _may_have_fields_under(event, field):
        return False
    return lookup(event, field) is not None


class DottedView:
    """The fields under `prefix`, in an event that has dotted keys. `keys` is its keys, joined."""

    __slots__ = ("event", "keys", "prefix")

    def __init__(self, event: Event, keys: str, prefix: str) -> None:
        self.event, self.keys, self.prefix = event, keys, prefix

    def get(self, key: str) -> Any:
        return find(self.event, self.prefix + key)


def view(event: Event) -> "Event | DottedView":
    """The event itself if `get` finds its fields, or a view if it has dotted keys."""
    try:
        keys = "".join(event)
    except TypeError:  # A key is not a string.
        keys = "".join(map(str, event))
    return DottedView(event, keys, "") if "." in keys else event


def child(outer: "Event | DottedView", key: str) -> "Event | DottedView":
    """The object under a key, as `view` gives it, or `EMPTY`."""
    if isinstance(outer, DottedView):
        key, event = outer.prefix + key, outer.event
        # A view is needed only if some key extends this path or is a prefix of it.
        if key + "." in outer.keys:
            return DottedView(event, outer.keys, key + ".")
        for shorter, _ in splits(key):
            if shorter in event:
                return DottedView(event, outer.keys, key + ".")
        outer = event
    inner = outer.get(key)
    return view(inner) if isinstance(inner, dict) else EMPTY


def has_field(outer: "Event | DottedView", key: str) -> bool:
    if isinstance(outer, DottedView):
        return present(outer.event, outer.prefix + key)
    value = outer.get(key)
    return value is not None and (type(value) is str or present(outer, key))


def current_ms() -> float:
    return time.time() * 1000


def _may_have_fields_under(event: Event, field: str) -> bool:
    # One search of the joined keys is much faster than a test of each key.
    if event.get(field) is not None or field + "." in "".join(event):
        return True
    for key, rest in splits(field):
        inner = event.get(key)
        if isinstance(inner, dict) and _may_have_fields_under(inner, rest):
            return True
    return False
