"""SQL that reads a field from typed columns as the scorer does. What cannot be read is NULL."""

from rulecast_stream.columns.values import MAX_WHOLE_NUMBER
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten
from rulecast_stream.datasets.readers.csv_cells import BOOLEANS
from rulecast_stream.export.language import FieldAccess
from rulecast_stream.export.sql.dialects import Dialect
from rulecast_stream.export.sql.schema import MIXED, UNSUPPORTED, Column, ColumnPath, TableSchema

_FLOATS = ("float", "float32")
_NUMBERS = ("integer", "decimal", *_FLOATS)
_NOT_SCALARS = ("null", "list", "struct", "map")
_NEVER_NUMBERS = ("boolean", "date", "uuid", "time", "timestamp", "zoned timestamp", *_NOT_SCALARS)
_UNREADABLE = {
    "json": "holds JSON text",
    MIXED: "has values of several types",
    UNSUPPORTED: "has a type that engines read in different ways",
}


def field_error(field: str, cause: str) -> InvalidData:
    return InvalidData(f"SQL cannot give the scorer's verdict on field {shorten(field)}: {cause}")


class ColumnReaders:
    """Raises `InvalidData` for a field that the engine cannot read exactly."""

    def __init__(self, dialect: Dialect, table: TableSchema) -> None:
        self._dialect = dialect
        self._table = table
        self.used_columns: dict[tuple[str, ...], str] = {}  # Each one's kind, by its keys.

    def read(self, access: FieldAccess) -> str:
        """For a kind that is parsed from a string, such as a route, this gives the string."""
        kind, field = access
        if kind == "presence":
            return self._present(field)
        self._check_path(field)
        converters = {"number": self._number, "length": self._length, "text": self._text}
        convert = converters.get(kind, self._only_string)
        refs = self._resolve(field)
        values = [convert(self._column_sql(ref), ref) for ref in refs]
        is_number = kind in ("number", "length")
        null = f"CAST(NULL AS {self._dialect.double if is_number else self._dialect.string})"
        return self._first_set(refs, [value or null for value in values]) if any(values) else null

    def json_spelling(self, field: str) -> str | None:
        """For a CSV column, the text that also stands for a cell such as True or 503.0."""
        refs = self._resolve(field)
        if [ref.column.kind for ref in refs] != ["cell"]:
            return None
        text = self._string(self._column_sql(refs[0]), refs[0])
        number = self._dialect.syntax["parse"].format(x=text)
        whole = self._text(number, ColumnPath((), Column("float")))
        is_float = " OR ".join(f"{text} LIKE '%{mark}%'" for mark in ".+-")
        cases = f"WHEN {text} IN {BOOLEANS!r} THEN lower({text}) WHEN {is_float} THEN {whole}"
        return f"coalesce(CASE {cases} END, {text})"

    def microseconds(self, field: str) -> str:
        """A timestamp column, in microseconds since 1970."""
        refs = self._resolve(field)
        kind = refs[0].column.kind if len(refs) == 1 else ""
        if not kind.endswith("timestamp") or kind not in self._dialect.syntax:
            raise field_error(field, "it decides which rules have expired, and is no UTC timestamp")
        return self._dialect.syntax[kind].format(x=self._column_sql(refs[0]))

    def _resolve(self, field: str) -> list[ColumnPath]:
        refs = [each for each in self._table.resolve(field) if each.column.kind != "null"]
        if self._table.is_json and len(self._table.resolve(field)) > 1 and refs:
            raise field_error(field, "the JSON spells it both with nested and with dotted keys")
        return refs

    def _first_set(self, refs: list[ColumnPath], values: list[str]) -> str:
        """The value of the first column that is not null. Unlike in JSON, a null hides no other."""
        if len(refs) == 1:
            return values[0]
        cases = (
            f"WHEN {self._is_set(self._column_sql(ref), ref.column)} THEN {value}"
            for ref, value in zip(refs, values, strict=True)
        )
        return f"CASE {' '.join(cases)} END"

    def _number(self, x: str, ref: ColumnPath) -> str | None:
        kind = ref.column.kind
        if kind in _NEVER_NUMBERS:
            return None
        if kind not in _NUMBERS:
            return self._dialect.syntax["parse"].format(x=self._string(x, ref))
        number = self._double(x, kind)
        if kind not in _FLOATS:
            return number
        return self._dialect.syntax["finite"].format(x=x, double=number)

    def _length(self, x: str, ref: ColumnPath) -> str | None:
        if ref.column.kind == "list":
            return self._dialect.syntax["items"].format(x=x)
        return (string := self._only_string(x, ref)) and f"length({string})"

    def _only_string(self, x: str, ref: ColumnPath) -> str | None:
        if ref.column.kind in ("boolean", *_NUMBERS, *_NOT_SCALARS):
            return None
        return self._string(x, ref)

    def _text(self, x: str, ref: ColumnPath) -> str | None:
        kind, string = ref.column.kind, self._dialect.string
        if kind in _NOT_SCALARS:
            return None
        if kind == "boolean":
            return f"CAST({x} AS {string})"
        if kind in _NUMBERS:
            number = self._double(x, kind)
            is_whole = f"abs({number}) <= {MAX_WHOLE_NUMBER}e0"
            if kind != "integer":
                is_whole += f" AND {number} = {self._dialect.syntax['whole'].format(x=number)}"
            whole = f"{self._dialect.syntax['safe cast']}({number} AS BIGINT)"
            return f"CASE WHEN {is_whole} THEN CAST({whole} AS {string}) END"
        return self._string(x, ref)

    def _double(self, x: str, kind: str) -> str:
        if kind == "decimal":  # A direct cast may round twice.
            x = f"CAST({x} AS {self._dialect.string})"
        return f"CAST({x} AS {self._dialect.double})"

    def _string(self, x: str, ref: ColumnPath) -> str:
        kind = ref.column.kind
        if kind == "string":
            return x
        if kind in ("cell", "label"):  # An engine may have guessed a type for them.
            return f"CAST({x} AS {self._dialect.string})"
        if kind in ("date", "uuid", "binary") and kind in self._dialect.syntax:
            return self._dialect.syntax[kind].format(x=x)
        raise field_error(ref.path, f"{self._dialect.title} cannot read a {kind} column as text")

    def _present(self, field: str) -> str:
        self._check_path(field)
        related = self._table.overlapping(field)
        under = [each.path for each in related if each.path.startswith(field + ".")]
        tests = [self._has_value(path) for path in dict.fromkeys([field, *under])]
        tests += [self._has_entry(each, field) for each in related if each.column.kind == "map"]
        found = [test for test in tests if test]
        return f"({' OR '.join(found)}) IS TRUE" if found else "FALSE"

    def _has_value(self, path: str) -> str | None:
        refs = self._resolve(path)
        if all(ref.column.is_object for ref in refs):
            return None
        values = [
            "FALSE" if ref.column.is_object else self._is_set(self._column_sql(ref), ref.column)
            for ref in refs
        ]
        return self._first_set(refs, values)

    def _has_entry(self, ref: ColumnPath, field: str) -> str:
        """Whether a map has a value under the field. Its keys may hold dots."""
        syntax, item = self._dialect.syntax, ref.column.item
        if item is None or item.is_object or item.kind == "json":
            raise field_error(field, "its presence depends on a map of objects")
        is_inside = field.startswith(ref.path + ".")
        prefix = self._dialect.quote(field[len(ref.path) + 1 :] + "." if is_inside else "")
        test = self._is_set(syntax["entry"], item)
        return syntax["any entry"].format(x=self._column_sql(ref), value=prefix, test=test)

    def _is_set(self, x: str, column: Column) -> str:
        if column.kind in _FLOATS:
            return f"{x} IS NOT NULL AND {self._dialect.syntax['not nan'].format(x=x)}"
        return f"{x} IS NOT NULL"

    def _check_path(self, field: str) -> None:
        for ref in self._table.overlapping(field):
            if not ref.path.startswith(field + "."):
                self._check_kind(ref.column.item or ref.column, ref.path, field)

    def _check_kind(self, column: Column, path: str, field: str) -> None:
        if cause := _UNREADABLE.get(column.kind):
            raise field_error(field, f"column {shorten(path)} {cause}")

    def _column_sql(self, ref: ColumnPath) -> str:
        dialect = self._dialect
        self._check_kind(ref.column, ref.path, ref.path)
        if not (dialect.can_name_column(ref.keys[0]) and all(map(dialect.can_store, ref.keys))):
            cause = f"{dialect.title} has no way to write its column's name; rename the column"
            raise field_error(ref.path, cause)
        if other := dialect.clashing_name(ref, list(self._table.root.members)):
            raise field_error(ref.path, f"{dialect.title} cannot tell it from {shorten(other)}")
        self.used_columns[ref.keys] = ref.column.kind
        return dialect.column_sql(ref)
