"""CSV and its relatives. Every cell is a string, and an empty one is absent."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulecast_stream.columns.arrow.rows import PathFilter
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.datasets.readers.csv_layout import GROUPED_BY_POINTS, CsvLayout, find_layout
from rulecast_stream.datasets.skipped import SkipLog

MAX_ROW_BYTES = 2 * 2**20

_DECIMAL_COMMA = r"^(-?[0-9]+),([0-9]+(?:[eE][+-]?[0-9]+)?)$"
_GROUPED_DECIMAL_COMMA = r"^-?[1-9][0-9]{0,2}(\.[0-9]{3})+,[0-9]+$"
_BOOLEANS = ("TRUE", "FALSE", "True", "False")  # As spreadsheets and pandas write them.
_TOTALS = (
    r"(?i)^\s*((grand )?totals?|sum|summe|gesamt(ergebnis)?|totale|totaal|somme|合計|合计):?\s*$"
)
_AMOUNT = re.compile(r"-|[^\w:]*\d+([.,'\s]\d{3})*([.,]\d+)?([eE][+-]?\d+)?[^\w:]*")


def read_csv(
    file: DataFile, fields: Sequence[str] | None, verbatim: Collection[str], skipped: SkipLog
) -> Iterator[pa.RecordBatch]:
    layout = find_layout(file)
    if layout is None:
        return
    for remark in layout.remarks:
        skipped.add_remark(f"{file.name}: {remark}")
    names = _match_field_case(layout.names, fields or ())
    wanted = None if fields is None else PathFilter(fields)
    chosen = [index for index, name in enumerate(names) if name and (not wanted or name in wanted)]
    tables = _CsvParser(file, layout, skipped).tables(chosen)
    tables = (_drop_empty_and_header_rows(each, layout) for each in tables)
    for table in _drop_totals_row(tables, file, skipped):
        columns = [
            _normalize_cells(table[str(index)], layout, index, keeps_case=names[index] in verbatim)
            for index in chosen
        ]
        yield pa.record_batch(columns, [names[at] for at in chosen]) if chosen else table.select([])


class _CsvParser:
    """Its tables' columns are named by their index in the file."""

    def __init__(self, file: DataFile, layout: CsvLayout, skipped: SkipLog) -> None:
        self._file, self._layout, self._skipped = file, layout, skipped
        self._last_reported_row = 0

    def tables(self, chosen: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Parses only the wanted columns, until a row may be blank or a totals row; then all."""
        all_columns = range(len(self._layout.names))
        named = [at for at in all_columns if self._layout.names[at]]
        subset = sorted({all_columns[0], all_columns[-1], *named[:1], *named[-1:], *chosen})
        for yielded, table in enumerate(self._parse(subset)):
            if len(subset) < len(all_columns) and (
                _empty_rows(table) is not None or _ends_in_totals_label(table)
            ):
                yield from islice(self._parse(all_columns), yielded, None)
                return
            yield table

    def _parse(self, indexes: Sequence[int]) -> Iterator[pa.RecordBatch]:
        layout, name, included = self._layout, self._file.name, list(map(str, indexes))
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # Rows have numbers only when they are read in order.
            block_size=MAX_ROW_BYTES,
            skip_rows=layout.header_lines,
            column_names=list(map(str, range(len(layout.names)))),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=layout.delimiter,
            newlines_in_values=True,
            invalid_row_handler=self._skip_invalid_row,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(included, pa.string()),
            include_columns=included,
            null_values=[""],
            strings_can_be_null=True,
        )
        last_cell, rows = "", 0
        try:
            with self._file.open(native=True) as stream:
                for table in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    last_cell = table.columns[-1][-1].as_py() or "" if len(table) else last_cell
                    rows += len(table)
                    yield table
        except pa.ArrowInvalid as error:
            if "straddl" not in str(error):
                raise
            raise InvalidData(
                f"{name}: a quote is never closed or a row is longer than {MAX_ROW_BYTES >> 20} "
                f"MiB, near row {layout.header_lines + rows + 1:,}"
            ) from None
        has_rows = last_cell.endswith("\n") and layout.delimiter in last_cell.partition("\n")[2]
        if has_rows and not self._ends_in_quote():
            raise InvalidData(f"{name}: a quote is never closed, so the last cell holds whole rows")

    def _ends_in_quote(self) -> bool:
        end = b""
        with self._file.open() as stream:
            while block := stream.read(MAX_ROW_BYTES):
                end = block.rstrip() or end
        return end.endswith(b'"') and not end.endswith(b'""')

    def _skip_invalid_row(self, row: pyarrow.csv.InvalidRow) -> str:
        if row.number > self._last_reported_row and row.text.strip(f' \t"{self._layout.delimiter}'):
            self._last_reported_row = row.number
            cause = f"the header has {row.expected_columns} cells and this has {row.actual_columns}"
            if lines := row.text.rstrip().count("\n"):
                cause += f"; a quote joins {lines + 1:,} lines into this row"
            self._skipped.add(self._file.name, row.number, cause, "row")
        return "skip"


def _match_field_case(names: list[str], fields: Sequence[str]) -> list[str]:
    """Renames a column to the field that differs only in case, if that is unambiguous."""
    indexes: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        indexes.setdefault(name.casefold(), []).append(at)
    renamed, taken = list(names), set(fields)
    for field in fields:
        matches = indexes.get(field.casefold(), [])
        if len(matches) == 1 and renamed[matches[0]] not in taken:
            renamed[matches[0]] = field
    return renamed


def _empty_rows(table: pa.RecordBatch) -> pa.Array | None:
    if not all(column.null_count for column in table.columns):
        return None
    empty = reduce(pc.and_, map(pc.is_null, table.columns))
    return empty if empty.true_count else None


def _drop_empty_and_header_rows(table: pa.RecordBatch, layout: CsvLayout) -> pa.RecordBatch:
    """Headers repeat in files that were joined with `cat`."""
    if (empty := _empty_rows(table)) is not None:
        table = table.filter(pc.invert(empty))
    names = (layout.names[int(index)] for index in table.schema.names)
    named = [pair for pair in zip(names, table.columns, strict=True) if pair[0]]
    if len(named) > 1 and pc.ends_with(named[-1][1], named[-1][0]).true_count:
        same = (pc.equal(pc.utf8_trim(cells, " \ufeff"), name) for name, cells in named)
        table = table.filter(pc.invert(reduce(pc.and_, same).fill_null(False)))
    return table


def _ends_in_totals_label(table: pa.RecordBatch) -> bool:
    return bool(len(table) and re.match(_TOTALS, table[0][-1].as_py() or ""))


def _drop_totals_row(
    tables: Iterator[pa.RecordBatch], file: DataFile, skipped: SkipLog
) -> Iterator[pa.RecordBatch]:
    """Drops a last row of amounts that is labelled "Total" or alike, if no other row is."""
    last_row, labels = None, 0
    for table in filter(len, tables):
        if last_row is not None:
            yield last_row
        labels += pc.match_substring_regex(table[0], _TOTALS).true_count
        last_row = table[-1:] if labels == 1 and _ends_in_totals(table) else None
        yield table if last_row is None else table[:-1]
    if last_row is not None:
        skipped.add_remark(f"{file.name}: the last row is read as totals, not as an event")


def _ends_in_totals(table: pa.RecordBatch) -> bool:
    if not _ends_in_totals_label(table):
        return False
    amounts = list(filter(None, (column[-1].as_py() for column in table.columns[1:])))
    return bool(amounts) and all(map(_AMOUNT.fullmatch, amounts))


def _normalize_cells(
    cells: pa.Array, layout: CsvLayout, column: int, *, keeps_case: bool
) -> pa.Array:
    """Strips padding, and rewrites a spreadsheet's numbers and booleans as JSON has them."""
    if layout.is_padded:
        cells = pc.utf8_trim(cells, " ")
        if pc.starts_with(cells, '"').true_count:  # After a space, Arrow takes a quote as text.
            unquoted = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
            cells = pc.if_else(pc.match_substring_regex(cells, '^".*"$'), unquoted, cells)
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    if column in layout.grouped_columns:
        cells = _strip_thousands_points(cells, GROUPED_BY_POINTS)
    if layout.delimiter == ";" and pc.any(pc.match_substring(cells, ",")).as_py():
        cells = _strip_thousands_points(cells, _GROUPED_DECIMAL_COMMA)
        cells = pc.replace_substring_regex(cells, _DECIMAL_COMMA, r"\1.\2")
    if not keeps_case and pc.any(is_boolean := pc.is_in(cells, pa.array(_BOOLEANS))).as_py():
        cells = pc.if_else(is_boolean, pc.ascii_lower(cells), cells)
    return cells


def _strip_thousands_points(cells: pa.Array, pattern: str) -> pa.Array:
    is_grouped = pc.match_substring_regex(cells, pattern)
    return pc.if_else(is_grouped, pc.replace_substring(cells, ".", ""), cells)
