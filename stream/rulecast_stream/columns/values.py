"""What a field and its value mean. Every faster reader is tested against these functions.

A Python export holds a copy of this module, so it may use only the imports in
export/templates/python.txt.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any

Event = dict[str, Any]

MAX_WHOLE_NUMBER = 2**53 - 1
MAX_FIELD_CHARS = 500

_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_NUMBERS = (int, float, Real, Decimal)  # The last two reach us from Python callers.
_ABSENT = object()
_PLAIN = frozenset((str, int, float, bool))


def as_number(value: object) -> float | None:
    """Read a value as a finite 64-bit float."""
    if isinstance(value, str):
        if not _JSON_NUMBER.fullmatch(value):
            return None
    elif isinstance(value, bool) or not isinstance(value, _NUMBERS):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def as_text(value: object) -> str | None:
    """Read a string, a boolean or an exactly held whole number as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    number = as_number(value)
    if number is not None and abs(number) <= MAX_WHOLE_NUMBER and number.is_integer():
        return str(int(number))
    return None


def as_length(value: object) -> int | None:
    """Count a string's code points or an array's items."""
    return len(value) if isinstance(value, str | list | tuple) else None


def names_any(names: Iterable[str], fields: Collection[str]) -> bool:
    """Whether a name is one of the fields, or lies under one."""
    starts = tuple(f"{field}." for field in fields)
    return any(f"{name}.".startswith(starts) for name in names)


def ancestors(path: str) -> Iterator[str]:
    """The paths above this one that are short enough to be fields, the shortest first."""
    dot = path.find(".", 0, MAX_FIELD_CHARS + 1)
    while dot >= 0:
        yield path[:dot]
        dot = path.find(".", dot + 1, MAX_FIELD_CHARS + 1)


def lookup(event: Event, field: str) -> Any:
    """Give a field's value, or None where it is missing.

    An object comes back as the flat dictionary of the fields under it, however they were spelt.
    """
    value = event.get(field)
    if type(value) in _PLAIN and value == value:  # NaN is not equal to itself.
        return value
    value = find(event, field)
    if isinstance(value, dict) or _is_null(value):
        return _fields_under(event, field) or None
    return value


def _is_null(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def find(event: Event, field: str, absent: object = None) -> Any:
    """The value at a dotted path. Where it is spelt in several ways, the longest key wins."""
    if field in event:
        return event[field]
    for key, rest in splits(field):
        inner = event.get(key)
        if isinstance(inner, dict):
            value = inner[rest] if rest in inner else find(inner, rest, _ABSENT)
            if value is not _ABSENT:
                return value
    return absent


@lru_cache(maxsize=4096)
def splits(field: str) -> list[tuple[str, str]]:
    """Each way to cut a path at a dot, the longest first part first."""
    dots = [place for place, char in enumerate(field) if char == "."]
    return [(field[:dot], field[dot + 1 :]) for dot in reversed(dots)]


def _fields_under(event: Event, field: str) -> Event:
    prefix = field + "."
    branches = {
        key: value
        for key, value in event.items()
        if key.startswith(prefix) or prefix.startswith(key + ".")
    }
    return {
        path.removeprefix(prefix): value
        for path, value in flatten(branches).items()
        if path.startswith(prefix)
    }


def flatten(event: Event) -> Event:
    """Give every present field by its dotted path. Nulls and empty objects are absent.

    No rule can name a path past `MAX_FIELD_CHARS`, so an object there stays whole: a long key
    over many short ones would otherwise be copied once for each.
    """
    found = _walk(event, longest_first=False) or _walk(event, longest_first=True) or {}
    return {
        path: value
        for path, value in found.items()
        if not _is_null(value)
        and (not isinstance(value, dict) or (len(path) > MAX_FIELD_CHARS and _has_value(value)))
    }


def _walk(event: Event, *, longest_first: bool) -> Event | None:
    """Map each path, objects too, to its value; None if a clash needs `longest_first`."""

    def members(inner: Event) -> Iterator[tuple[str, Any]]:
        items = inner.items()
        return iter(sorted(items, key=lambda item: -len(item[0])) if longest_first else items)

    found: Event = {}
    # A stack, because JSON may nest deeper than Python recurses.
    stack = [("", members(event))]
    while stack:
        prefix, remaining = stack[-1]
        for key, value in remaining:
            path = prefix + key
            if path not in found:
                found[path] = value
            elif not longest_first:
                return None
            if isinstance(value, dict) and len(path) <= MAX_FIELD_CHARS:
                stack.append((path + ".", members(value)))
                break
        else:
            stack.pop()
    return found


def _has_value(inner: Event) -> bool:
    pending = [inner]
    while pending:
        for value in pending.pop().values():
            if isinstance(value, dict):
                pending.append(value)
            elif not _is_null(value):
                return True
    return False
