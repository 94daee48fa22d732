"""A batch of CSV rows. What a field holds never depends on which other fields are read."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.arrow.rows import PathFilter, TableRows
from rulecast_stream.columns.columns import Columns, Indexes
from rulecast_stream.columns.spellings import Spellings, TwoSpellingColumns
from rulecast_stream.columns.values import Event
from rulecast_stream.datasets.readers.csv_cells import find_spellings
from rulecast_stream.datasets.readers.csv_layout import CsvLayout


class CsvRows:
    """`written` may also have columns that are not the file's, from the names of its folders."""

    def __init__(self, written: pa.RecordBatch, layout: CsvLayout) -> None:
        self.written = written
        self.layout = layout
        self._found: dict[tuple[str, bool], Spellings | None] = {}

    def __len__(self) -> int:
        return int(self.written.num_rows)

    def take(self, rows: Indexes) -> Self:
        return type(self)(TableRows(self.written).take(rows).table, self.layout)

    def fields(self) -> list[str]:
        return TableRows(self.written).fields()

    def columns(self, fields: Sequence[str]) -> Columns:
        names = list(map(self._column_name, fields))
        found = self._rows(names).columns(list(dict.fromkeys(names)))
        slots = [found.slots[name] for name in names]
        return TwoSpellingColumns(fields, found, slots, self._spellings)

    def events(self, fields: Sequence[str] | None = None) -> list[Event]:
        names = {field: self._column_name(field) for field in fields or ()}
        events = self._rows(None if fields is None else list(names.values())).events()
        for field, name in names.items():
            for event in events if name != field else ():
                if name in event:
                    event[field] = event[name]
        return events

    def messages(self) -> list[bytes]:
        return self._rows(None).messages()

    def _column_name(self, field: str) -> str:
        is_exact = self.written.schema.get_field_index(field) >= 0
        return field if is_exact else self.layout.column_name(field)

    def _rows(self, names: Sequence[str] | None) -> TableRows:
        wanted = None if names is None else PathFilter(names)
        chosen = [name for name in self.written.schema.names if not wanted or name in wanted]
        if not chosen:
            return TableRows(self.written.select([]))
        return TableRows(pa.record_batch(list(map(self._cells, chosen)), chosen))

    def _cells(self, name: str) -> pa.Array:
        """The spelling for reasons and training. 1.0 stays so beside 1.10, which may be a text."""
        cells = self.written[name]
        if not (found := self._find(name, with_numbers=name in self.layout.whole_columns)):
            return cells
        if len(found.rows) == len(cells):
            return found.as_json
        is_respelt = np.zeros(len(cells), np.bool_)
        is_respelt[found.rows] = True
        return pc.replace_with_mask(cells, pa.array(is_respelt), found.as_json.dictionary_decode())

    def _spellings(self, field: str) -> Spellings | None:
        return self._find(self._column_name(field), with_numbers=True)

    def _find(self, name: str, *, with_numbers: bool) -> Spellings | None:
        if (key := (name, with_numbers)) not in self._found and name in self.layout.name_set:
            self._found[key] = find_spellings(self.written[name], with_numbers=with_numbers)
        return self._found.get(key)
