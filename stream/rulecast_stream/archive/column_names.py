"""The name of a field's column, which every query engine takes, and the field that a name means.

Each follows from the other alone, since data frames and other tools drop a file's metadata. Stored
files depend on this mapping, so a change to it needs a new format.
"""

import re
from collections.abc import Collection
from functools import lru_cache

from rulecast_stream.archive.format import (
    FORMAT_1_NAMES,
    RESERVED,
    REST,
    has_current_columns,
    has_format_1_columns,
    is_excerpt,
)
from rulecast_stream.core.text import shorten

LOOKALIKE_ADVICE = f"rename it, or keep the column {REST} with it in a frame or in Parquet"

_MAX_NAME_BYTES = 255  # Athena's limit. BigQuery's is 300.
_CACHED_NAMES = 1 << 15

_PREFIX = "_x_"  # Goes before a name that is taken, or that starts in a way that is refused.
_REFUSED_STARTS = (
    _PREFIX,
    *"0123456789",
    # BigQuery's.
    *("_table_", "_file_", "_partition", "_row_timestamp", "__root__", "_colidentifier"),
    *("_change_sequence_number", "_change_type", "_change_timestamp"),
    "__index_level_",  # pandas' unnamed indexes.
)
_TAKEN = {
    *RESERVED,
    # The virtual columns of pyarrow's datasets, and of Hive.
    *("__filename", "__fragment_index", "__batch_index", "__last_in_fragment"),
    *("input__file__name", "block__offset__inside__file", "row__offset__inside__block"),
    *("raw__data__size", "grouping__id", "row__id", "row__is__deleted", "row__position"),
    *("file__path", "partition__spec__id", "partition__hash"),
}

# A dot at either end is escaped, so that `__typename` and `__name__` can stay as they are.
_INNER_DOT = re.compile(r"(?<=.)\.(?=.)", re.DOTALL)
_UNSAFE = re.compile(r"[^A-Za-z0-9_]+")
_UNSAFE_OR_UNDERSCORE = re.compile(r"[^A-Za-z0-9]+")
# In any letter case, so that two names differ only in case only if their fields do.
_ESCAPE = re.compile(r"_[xX]((?:[0-9a-fA-F]{2})+)_|(?<=.)__(?=.)")


@lru_cache(_CACHED_NAMES)
def column_name(field: str) -> str:
    """`client.country` is `client__country`, and `user-agent` is `user_x2d_agent`."""
    name = _escape(field, _UNSAFE)
    if _unescape(name) != field:  # Its own underscores would be read as a dot or an escape.
        name = _escape(field, _UNSAFE_OR_UNDERSCORE)
    is_refused = name.lower() in _TAKEN or name.lower().startswith(_REFUSED_STARTS)
    return _PREFIX + name if is_refused else name


@lru_cache(_CACHED_NAMES)
def field_name(column: str) -> str:
    """The inverse of `column_name`."""
    return _unescape(column.removeprefix(_PREFIX))


def can_have_column(field: str) -> bool:
    """Any other field is kept in `REST`."""
    return field != "" and field.isprintable() and len(column_name(field)) <= _MAX_NAME_BYTES


def fields_by_column(columns: Collection[str]) -> dict[str, tuple[str, ...]]:
    """For each column of any table, the field that it holds. The archive's own hold none.

    A frame of both formats may have a column from either, so there both readings are given.
    """
    is_current = has_current_columns(columns) or is_excerpt(columns)
    is_old = has_format_1_columns(columns)
    own = {*(FORMAT_1_NAMES if is_current else ()), *(FORMAT_1_NAMES.values() if is_old else ())}
    fields: dict[str, tuple[str, ...]] = {name: (name,) for name in columns if name not in own}
    if is_current:
        return {name: (field_name(name), *(old if is_old else ())) for name, old in fields.items()}
    return fields


def lookalikes(columns: Collection[str]) -> dict[str, str]:
    """The columns that would hold another field if they were the archive's, by that field."""
    names = {field_name(name): name for name in columns if field_name(name) != name}
    return {field: name for field, name in names.items() if column_name(field) == name}


def lookalike_remark(column: str) -> str:
    return (
        f"{shorten(column)} is read as a field of that name; if it is the archive's column for "
        f"{shorten(field_name(column))}, {LOOKALIKE_ADVICE}"
    )


def _escape(field: str, unsafe: re.Pattern[str]) -> str:
    keys = _INNER_DOT.split(field)
    return "__".join(unsafe.sub(lambda run: f"_x{run[0].encode().hex()}_", key) for key in keys)


def _unescape(name: str) -> str:
    return _ESCAPE.sub(_unescaped, name)


def _unescaped(found: re.Match[str]) -> str:
    try:
        return bytes.fromhex(found[1]).decode() if found[1] else "."
    except UnicodeDecodeError:  # As in `arch_x86_64`.
        return found[0]
