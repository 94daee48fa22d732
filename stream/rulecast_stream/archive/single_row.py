"""One row of the archive as its event, without Arrow, for `RuleSet.check`."""

from rulecast_stream.archive.column_names import column_name, field_name
from rulecast_stream.archive.format import (
    FORMAT_1_NAMES,
    OFFSET,
    REST,
    has_format_1_columns,
    is_archive,
    is_excerpt,
)
from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.values import Event


def is_stored_row(row: Event) -> bool:
    """No column holds an object, so an event that has one is no row, whatever its keys."""
    return (is_archive(row) or is_excerpt(row)) and dict not in map(type, row.values())


def stored_event(row: Event) -> Event:
    """Raises `InvalidEvent` if `REST` is damaged."""
    # NaN, which is not equal to itself, is pandas' null.
    filled = {name: value for name, value in row.items() if value is not None and value == value}
    is_old = has_format_1_columns(row) and FORMAT_1_NAMES[OFFSET] in filled
    own = FORMAT_1_NAMES.values() if is_old else FORMAT_1_NAMES
    event = {
        name if is_old else _field_in(name): value
        for name, value in filled.items()
        if name not in own
    }
    rest = row.get(FORMAT_1_NAMES[REST] if is_old else REST)
    return parse_event(rest) | event if isinstance(rest, str) else event


def _field_in(name: str) -> str:
    """A column that the archiver cannot have written keeps its name."""
    return field if column_name(field := field_name(name)) == name else name
