"""Taking what `RuleSet.check` is given as an event, at no cost to a plain dict."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rulecast_stream.archive.column_names import column_name, field_name, lookalike_remark
from rulecast_stream.archive.format import FORMAT_1_NAMES, REST
from rulecast_stream.archive.single_row import is_stored_row, stored_event
from rulecast_stream.columns import values
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.python_objects import JSON_TYPES, to_json_value
from rulecast_stream.columns.values import Event
from rulecast_stream.core.errors import InvalidEvent
from rulecast_stream.core.text import shorten
from rulecast_stream.export.python import compile_check
from rulecast_stream.export.python_readers import as_string
from rulecast_stream.rules.document import Document

# A key in a field's path that a number, a date, a tuple or a constant may be spelt as.
_OTHER_KEY = re.compile(r"(^|\.)([-\d(]|(true|false|null|none)(\.|$))", re.IGNORECASE)


class _NotPlain(TypeError):
    """The rules met something that JSON does not have, so the event needs `to_event`."""


class _NoRow(dict[str, Any]):
    """An event that is not to be read as a row of the archive, though it may have its keys."""


def compile_plain_check(document: Document) -> Callable[[Event, int | None], list[str]]:
    """The ids of the rules that flag a dict. It raises `TypeError` if the dict needs `to_event`.

    Looking at all of an event's values would take as long as the rules do, so only the readers'
    slow paths look at types.
    """
    check = _compile_strict_check(document)
    renamed = {column_name(field): field for field in document.fields}
    renamed = {name: field for name, field in renamed.items() if name not in document.fields}
    ambiguous = [field for field in document.fields if field_name(field) != field]
    # Without any of these keys, a row of the archive gets the verdict of its event as it is.
    signs = (REST, FORMAT_1_NAMES[REST], *renamed, *ambiguous)

    def check_event(event: Event, time_ms: int | None) -> list[str]:
        for name in signs:
            if name in event and type(event) is not _NoRow:
                if is_stored_row(event):
                    raise _NotPlain
                if name in renamed and values.lookup(event, renamed[name]) is None:
                    warnings.warn(lookalike_remark(name), stacklevel=3)
        return check(event, time_ms)

    return check_event


def _compile_strict_check(document: Document) -> Callable[[Event, int | None], list[str]]:
    if any(map(_OTHER_KEY.search, document.fields)):
        check = compile_check(document)
        return lambda event, time_ms: check(to_event(event), time_ms)
    readers = {
        read.__name__: _strict(read)
        for read in (values.as_number, values.as_text, values.as_length, as_string)
    }
    check = compile_check(document, lookup=_strict_lookup, **readers)
    parents = {tuple(field.split(".")[:-1]) for field in document.fields if "." in field}

    def check_nested(event: Event, time_ms: int | None) -> list[str]:
        for keys in parents:  # The readers enter only dicts.
            inner: Any = event
            for key in keys:
                if type(inner := inner.get(key)) is not dict:
                    if type(inner) not in JSON_TYPES:
                        raise _NotPlain
                    break
        return check(event, time_ms)

    return check_nested if parents else check


def to_event(given: Any, fields: Sequence[str] = ()) -> Event:
    """Raises `InvalidEvent`. `fields` are those that the rules read."""
    if isinstance(given, str | bytes | bytearray | memoryview):
        return _NoRow(parse_event(given))
    if isinstance(given, Mapping):
        row = given
    elif hasattr(given, "_asdict"):
        _refuse_renamed_fields(given._fields, fields)
        row = given._asdict()
    elif hasattr(given, "columns") and hasattr(given, "shape"):
        return _only_row(given)
    elif hasattr(given, "keys"):  # A pandas row, or a database's.
        row = dict(given.items() if hasattr(given, "items") else given)
    else:
        found = type(given).__name__
        if found == "tuple":
            found += ", which has no field names; in Polars, use row(named=True)"
        raise InvalidEvent(
            "not_an_object",
            f"an event is a mapping, a row with names or JSON text, got {found}",
        )
    named = {key if isinstance(key, str) else str(key): value for key, value in row.items()}
    event: Event = to_json_value(named, (id(given),))
    if type(given) is _NoRow:
        return _NoRow(event)
    return _NoRow(stored_event(event)) if is_stored_row(event) else event


def _only_row(table: Any) -> Event:
    from rulecast_stream.archive.reader import StoredFields, read_rows
    from rulecast_stream.datasets.readers.frames import record_batches

    if (rows := table.shape[0]) != 1:
        raise InvalidEvent("not_an_object", f"got a table of {rows:,} rows; use flags for a table")
    found = read_rows(next(record_batches(table)))
    event = found.events()[0]
    return to_event(_NoRow(event) if isinstance(found, StoredFields) else event)


def _refuse_renamed_fields(names: Sequence[str], fields: Sequence[str]) -> None:
    """`itertuples` names a column by its position if its name is no identifier."""
    if not any(name.startswith("_") for name in names):
        return
    for field in fields:
        if field.partition(".")[0] not in names:
            raise InvalidEvent(
                "not_an_object",
                f"the named tuple has fields that are named by position, and not {shorten(field)}; "
                "use iterrows or to_dict('records')",
            )


def _strict(read: Callable[[object], Any]) -> Callable[[object], Any]:
    def read_plain(value: object) -> Any:
        if type(value) not in JSON_TYPES:
            raise _NotPlain
        return read(value)

    return read_plain


def _strict_lookup(event: Event, field: str) -> Any:
    try:
        value = values.lookup(event, field)
    except AttributeError:  # A key is not text.
        raise _NotPlain from None
    if not JSON_TYPES.issuperset(map(type, value.values() if type(value) is dict else [value])):
        raise _NotPlain
    return value
