"""What generated Python calls. Common values take a short cut, and `values` decides the rest.

An export carries the source of whatever it uses from here and from there.
"""

import math
import time
from math import isfinite
from typing import Any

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


def number(value: object) -> float:
    """NaN where the value is no number, so that every comparison fails."""
    if value is None:
        return math.nan
    if type(value) is int and -1_000_000_000 < value < 1_000_000_000:
        return value + 0.0
    if type(value) is float and isfinite(value):
        return value
    read = as_number(value)
    return math.nan if read is None else read


def length(value: object) -> float:
    if value is None:
        return math.nan
    read = len(value) if type(value) is str else as_length(value)
    return math.nan if read is None else read + 0.0


def text(value: object) -> str | None:
    if value is None or type(value) is str:
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if type(value) is int and -1_000_000_000 < value < 1_000_000_000:
        return str(value)
    return as_text(value)


def present(event: Event, field: str) -> bool:
    value = find(event, field)
    if type(value) in (str, int, bool, list) or (type(value) is float and value == value):
        return True
    if value is None and not _may_have_fields_under(event, field):
        return False
    return lookup(event, field) is not None


class Under:
    """Stands for an object whose fields may be spelt with dotted keys."""

    __slots__ = ("event", "keys", "prefix")

    def __init__(self, event: Event, keys: str, prefix: str) -> None:
        self.event, self.keys, self.prefix = event, keys, prefix

    def get(self, key: str) -> Any:
        return find(self.event, self.prefix + key)


def by_key(event: Event) -> "Event | Under":
    """An object whose `get` gives the field of that name, however it is spelt."""
    try:
        keys = "".join(event)
    except TypeError:  # A key that is no string.
        keys = "".join(map(str, event))
    return Under(event, keys, "") if "." in keys else event


def enter(outer: "Event | Under", key: str) -> "Event | Under":
    if isinstance(outer, Under):
        key, event = outer.prefix + key, outer.event
        # Only if some key goes on past this path, or stops short of it, has it other spellings.
        if key + "." in outer.keys:
            return Under(event, outer.keys, key + ".")
        for shorter, _ in splits(key):
            if shorter in event:
                return Under(event, outer.keys, key + ".")
        outer = event
    inner = outer.get(key)
    return by_key(inner) if isinstance(inner, dict) else EMPTY


def holds(outer: "Event | Under", key: str) -> bool:
    if isinstance(outer, Under):
        return present(outer.event, outer.prefix + key)
    value = outer.get(key)
    return value is not None and (type(value) is str or present(outer, key))


def current_ms() -> float:
    return time.time() * 1000


def _may_have_fields_under(event: Event, field: str) -> bool:
    # One search through all the keys costs far less than a look at each.
    if event.get(field) is not None or field + "." in "".join(event):
        return True
    for key, rest in splits(field):
        inner = event.get(key)
        if isinstance(inner, dict) and _may_have_fields_under(inner, rest):
            return True
    return False
