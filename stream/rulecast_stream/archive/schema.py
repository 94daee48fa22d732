"""Which fields have a column, and of what type.

Query engines misread or refuse a folder whose files disagree about a column, so the choice is
made once for the whole archive. It is kept as numbered files that only add columns: of two
archivers that add at once, one creates the next file and the other adopts its choice.
"""

from collections import Counter
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import orjson
import pyarrow as pa

from rulecast_stream.archive import format as archive_format
from rulecast_stream.columns.values import MAX_FIELD_CHARS, MAX_WHOLE_NUMBER
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import read_if_exists

# Whole numbers are doubles too, or a field that was 12 could never hold 12.5. Only a field that
# starts out past a double's exact range, such as an id or nanoseconds, is an integer.
TYPES = {
    "double": pa.float64(),
    "integer": pa.int64(),
    "boolean": pa.bool_(),
    "string": pa.string(),
    "array": pa.list_(pa.json_()),
}
INT64 = range(-(2**63), 2**63)


class ArchiveSchema:
    def __init__(self, folder: AtomicFolder, max_columns: int) -> None:
        self.columns: dict[str, str] = {}  # Field to the name of its type, oldest first.
        self._folder = folder
        self._max_columns = max_columns
        self._folded_names = {_fold_case(name) for name in archive_format.RESERVED}
        self._next_number = 1
        self._read_additions()

    def can_add(self, field: str) -> bool:
        return (
            len(self.columns) < self._max_columns
            and 0 < len(field) <= MAX_FIELD_CHARS
            and field.isprintable()
            and _fold_case(field) not in self._folded_names
        )

    def add(self, values: Iterable[tuple[str, Any]]) -> None:
        """Adds columns for these fields, the commonest first, each with its commonest type."""
        counts: dict[str, Counter[str]] = {}
        for field, value in values:
            if type_name := _type_of(value):
                counts.setdefault(field, Counter())[type_name] += 1
        while additions := self._choose_columns(counts):
            self._folder.add(self._next_file, orjson.dumps({"columns": additions}))
            self._read_additions()

    def _choose_columns(self, counts: dict[str, Counter[str]]) -> dict[str, str]:
        fields: dict[str, str] = {}
        for field in sorted(filter(self.can_add, counts), key=lambda each: -counts[each].total()):
            fields.setdefault(_fold_case(field), field)
        free_columns = max(self._max_columns - len(self.columns), 0)
        chosen = list(fields.values())[:free_columns]
        return {field: counts[field].most_common(1)[0][0] for field in chosen}

    @property
    def _next_file(self) -> str:
        return f".columns/{self._next_number:06}.json"

    def _read_additions(self) -> None:
        while (content := read_if_exists(path := self._folder.root / self._next_file)) is not None:
            try:
                additions = dict(orjson.loads(content)["columns"])
            except (ValueError, LookupError, TypeError) as error:
                raise InvalidData(f"{path} is damaged: {error!r}") from None
            if unknown := set(additions.values()) - set(TYPES):
                raise InvalidData(f"{path} is from a newer release: it has type {unknown.pop()}")
            self.columns |= additions
            self._folded_names.update(map(_fold_case, additions))
            self._next_number += 1


def with_schema(rows: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table | pa.RecordBatch:
    """The rows with all of the schema's columns, in its order. Those that they lack are null."""
    present = dict(zip(rows.column_names, rows.columns, strict=True))
    nulls = cache(partial(pa.nulls, len(rows)))
    columns = [present[each.name] if each.name in present else nulls(each.type) for each in schema]
    return type(rows).from_arrays(columns, schema=schema)


def _fold_case(field: str) -> str:
    """DuckDB and Spark ignore the letter case of column names."""
    return field.upper().casefold()


def _type_of(value: Any) -> str | None:
    if type(value) is int and abs(value) > MAX_WHOLE_NUMBER:
        return "integer" if value in INT64 else None
    return {bool: "boolean", int: "double", float: "double", str: "string", list: "array"}.get(
        type(value)
    )
