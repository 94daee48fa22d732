"""Which fields have a column, and of what type.

Query engines misread or refuse a folder whose files disagree about a column, so the choice is
made once for the whole archive. It is kept as numbered files that only add columns: of two
archivers that add at once, one creates the next file and the other adopts its choice.

A key can turn out to be data after it got a column. That column is then retired: its type stays on
record, but it is in no new file and takes no room.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any, Self

import orjson
import pyarrow as pa

from rulecast_stream.archive.column_names import can_have_column
from rulecast_stream.columns.data_keys import MIN_EVENTS, find_data_keys, looks_like_data
from rulecast_stream.columns.values import MAX_WHOLE_NUMBER, ancestors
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
    def __init__(self, folder: AtomicFolder | None, max_columns: int) -> None:
        self.columns: dict[str, str] = {}  # Field to the name of its type, for those not retired.
        self._types: dict[str, str] = {}  # The same for all, oldest first.
        self._maps: set[str] = set()  # Objects whose keys have been data in many events.
        self._folder = folder
        self._max_columns = max_columns
        self._folded_names: set[str] = set()
        self._next_number = 1
        self._read_additions()
        self.retire_data_keys((), ())

    @classmethod
    def fixed(cls, columns: Mapping[str, str]) -> Self:
        """Exactly these columns. It adds none, retires none and stores nothing."""
        schema = cls(None, 0)
        schema.columns = dict(columns)
        return schema

    def is_new_in_map(self, field: str) -> bool:
        return field not in self._types and not self._maps.isdisjoint(ancestors(field))

    def retire_data_keys(
        self, events: Sequence[Collection[str]], in_use: Collection[str]
    ) -> Collection[str]:
        """Returns the fields whose keys are data. Those `in_use` keep their columns for now."""
        found = find_data_keys(events, self._types, self._maps)
        for field in (found.keys() & self._types.keys()).difference(in_use):
            self.columns.pop(field, None)
        churning = {
            field: parent
            for field, parent in found.items()
            if parent and parent not in self._maps and not looks_like_data(field)
        }
        # One odd event must not mark an object for good.
        counts = Counter(p for each in events for p in set(filter(None, map(churning.get, each))))
        maps = {parent for parent, count in counts.items() if count >= MIN_EVENTS}
        while self._folder and not maps <= self._maps:
            self._store({"columns": {}, "maps": sorted(maps - self._maps)})
        return found

    def add(self, values: Iterable[tuple[str, Any]]) -> None:
        """Adds columns for these fields, the commonest first, each with its commonest type."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for field, value in values:
            if type_name := _type_of(value):
                counts[field][type_name] += 1
        while chosen := self._choose_fields(counts):
            self.columns |= {field: self._types[field] for field in chosen if field in self._types}
            if new := [field for field in chosen if field not in self._types]:
                self._store({"columns": {each: counts[each].most_common(1)[0][0] for each in new}})

    def _choose_fields(self, counts: dict[str, Counter[str]]) -> list[str]:
        fields: dict[str, str] = {}
        for field in sorted(filter(self._can_add, counts), key=lambda each: -counts[each].total()):
            fields.setdefault(_fold_case(field), field)
        return list(fields.values())[: max(self._max_columns - len(self.columns), 0)]

    def _can_add(self, field: str) -> bool:
        if field in self._types:
            return field not in self.columns
        return deserves_column(field) and _fold_case(field) not in self._folded_names

    @property
    def _next_file(self) -> str:
        return f".columns/{self._next_number:06}.json"

    def _store(self, addition: dict[str, Any]) -> None:
        """If another archiver was first, its addition is read instead."""
        if self._folder:
            self._folder.add(self._next_file, orjson.dumps(addition))
        self._read_additions()

    def _read_additions(self) -> None:
        while self._folder:
            if (content := read_if_exists(path := self._folder.root / self._next_file)) is None:
                return
            try:
                addition = orjson.loads(content)
                types, maps = dict(addition["columns"]), set(addition.get("maps", ()))
            except (ValueError, LookupError, TypeError) as error:
                raise InvalidData(f"{path} is damaged: {error!r}") from None
            if unknown := set(types.values()) - set(TYPES):
                raise InvalidData(f"{path} is from a newer release: it has type {unknown.pop()}")
            types = {field: name for field, name in types.items() if deserves_column(field)}
            self.columns |= types
            self._types |= types
            self._maps |= maps
            self._folded_names.update(map(_fold_case, types))
            self._next_number += 1


def with_schema(rows: pa.Table | pa.RecordBatch, schema: pa.Schema) -> pa.Table | pa.RecordBatch:
    """The rows with all of the schema's columns, in its order. Those that they lack are null."""
    present = dict(zip(rows.column_names, rows.columns, strict=True))
    nulls = cache(partial(pa.nulls, len(rows)))
    columns = [present[each.name] if each.name in present else nulls(each.type) for each in schema]
    return type(rows).from_arrays(columns, schema=schema)


def deserves_column(field: str) -> bool:
    return can_have_column(field) and not looks_like_data(field)


def _fold_case(field: str) -> str:
    """Most SQL engines ignore the letter case of column names."""
    return field.upper().casefold()


def _type_of(value: Any) -> str | None:
    if type(value) is int and abs(value) > MAX_WHOLE_NUMBER:
        return "integer" if value in INT64 else None
    return {bool: "boolean", int: "double", float: "double", str: "string", list: "array"}.get(
        type(value)
    )
