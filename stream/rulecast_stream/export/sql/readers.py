"""Reading a field from typed columns as the scorer would. What cannot be read is NULL."""

from rulecast_stream.columns.values import MAX_WHOLE_NUMBER
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.text import shorten
from rulecast_stream.export.language import Reading
from rulecast_stream.export.sql.dialects import Dialect
from rulecast_stream.export.sql.schema import MIXED, UNSUPPORTED, Column, ColumnPath, TableSchema

_FLOATS = ("float", "float32")
_NUMBERS = ("integer", "decimal", *_FLOATS)
_NO_SCALAR = ("null", "list", "struct", "map")
_NEVER_NUMBERS = ("boolean", "date", "uuid", "time", "timestamp", "zoned timestamp", *_NO_SCALAR)
_UNREADABLE = {
    "json": "holds JSON text",
    MIXED: "has values of several types",
    UNSUPPORTED: "has a type that engines read in different ways",
}


def refusal(field: str, cause: str) -> InvalidData:
    return InvalidData(f"SQL cannot give the scorer's verdict on field {shorten(field)}: {cause}")


class ColumnReaders:
    """Raises `InvalidData` for a field that the engine cannot read exactly."""

    def __init__(self, dialect: Dialect, table: TableSchema) -> None:
        self._dialect = dialect
        self._table = table
        self.used: dict[tuple[str, ...], str] = {}  # The keys and kind of each column that is read.

    def read(self, reading: Reading) -> str:
        way, field = reading
        if way == "present":
            return self._present(field)
        self._check_the_way(field)
        convert = {"number": self._number, "length": self._length, "text": self._text}[way]
        places = self._spellings(field)
        values = [convert(self._locate(place), place) for place in places]
        null = f"CAST(NULL AS {self._dialect.string if way == 'text' else self._dialect.double})"
        return self._first(places, [value or null for value in values]) if any(values) else null

    def microseconds(self, field: str) -> str:
        """A timestamp column, counted from 1970."""
        places = self._spellings(field)
        kind = places[0].column.kind if len(places) == 1 else ""
        if not kind.endswith("timestamp") or kind not in self._dialect.forms:
            raise refusal(field, "it decides which rules have expired, and is no UTC timestamp")
        return self._dialect.forms[kind].format(x=self._locate(places[0]))

    def _spellings(self, field: str) -> list[ColumnPath]:
        places = [each for each in self._table.spellings(field) if each.column.kind != "null"]
        if self._table.is_json and len(self._table.spellings(field)) > 1 and places:
            raise refusal(field, "the JSON spells it both with nested and with dotted keys")
        return places

    def _first(self, places: list[ColumnPath], values: list[str]) -> str:
        """In a table, a null never hides another spelling."""
        if len(places) == 1:
            return values[0]
        cases = (
            f"WHEN {self._is_set(self._locate(place), place.column)} THEN {value}"
            for place, value in zip(places, values, strict=True)
        )
        return f"CASE {' '.join(cases)} END"

    def _number(self, x: str, place: ColumnPath) -> str | None:
        kind = place.column.kind
        if kind in _NEVER_NUMBERS:
            return None
        if kind not in _NUMBERS:
            return self._dialect.forms["parse"].format(x=self._string(x, place))
        number = self._double(x, kind)
        if kind not in _FLOATS:
            return number
        return self._dialect.forms["finite"].format(x=x, double=number)

    def _length(self, x: str, place: ColumnPath) -> str | None:
        kind = place.column.kind
        if kind == "list":
            return self._dialect.forms["items"].format(x=x)
        if kind in ("boolean", *_NUMBERS, *_NO_SCALAR):
            return None
        return f"length({self._string(x, place)})"

    def _text(self, x: str, place: ColumnPath) -> str | None:
        kind, string = place.column.kind, self._dialect.string
        if kind in _NO_SCALAR:
            return None
        if kind == "boolean":
            return f"CAST({x} AS {string})"
        if kind in _NUMBERS:
            number = self._double(x, kind)
            is_whole = f"abs({number}) <= {MAX_WHOLE_NUMBER}e0"
            if kind != "integer":
                is_whole += f" AND {number} = {self._dialect.forms['whole'].format(x=number)}"
            whole = f"{self._dialect.forms['safe cast']}({number} AS BIGINT)"
            return f"CASE WHEN {is_whole} THEN CAST({whole} AS {string}) END"
        text = self._string(x, place)
        if kind == "cell":  # As the CSV reader takes them.
            is_boolean = f"{text} IN ('TRUE', 'FALSE', 'True', 'False')"
            return f"CASE WHEN {is_boolean} THEN lower({text}) ELSE {text} END"
        return text

    def _double(self, x: str, kind: str) -> str:
        if kind == "decimal":  # A direct cast may round twice.
            x = f"CAST({x} AS {self._dialect.string})"
        return f"CAST({x} AS {self._dialect.double})"

    def _string(self, x: str, place: ColumnPath) -> str:
        kind = place.column.kind
        if kind == "string":
            return x
        if kind in ("cell", "label"):  # An engine may have guessed a type for them.
            return f"CAST({x} AS {self._dialect.string})"
        if kind in ("date", "uuid", "binary") and kind in self._dialect.forms:
            return self._dialect.forms[kind].format(x=x)
        raise refusal(place.path, f"{self._dialect.title} cannot read a {kind} column as text")

    def _present(self, field: str) -> str:
        self._check_the_way(field)
        around = self._table.around(field)
        under = [each.path for each in around if each.path.startswith(field + ".")]
        tests = [self._has_value(path) for path in dict.fromkeys([field, *under])]
        tests += [self._has_entry(each, field) for each in around if each.column.kind == "map"]
        found = [test for test in tests if test]
        return f"({' OR '.join(found)}) IS TRUE" if found else "FALSE"

    def _has_value(self, path: str) -> str | None:
        places = self._spellings(path)
        if all(place.column.is_object for place in places):
            return None
        values = [
            "FALSE" if place.column.is_object else self._is_set(self._locate(place), place.column)
            for place in places
        ]
        return self._first(places, values)

    def _has_entry(self, place: ColumnPath, field: str) -> str:
        """Whether a map has a value under the field. Its keys may hold dots."""
        forms, item = self._dialect.forms, place.column.item
        if item is None or item.is_object or item.kind == "json":
            raise refusal(field, "its presence depends on a map of objects")
        is_inside = field.startswith(place.path + ".")
        prefix = self._dialect.quote(field[len(place.path) + 1 :] + "." if is_inside else "")
        test = self._is_set(forms["entry"], item)
        return forms["any entry"].format(x=self._locate(place), value=prefix, test=test)

    def _is_set(self, x: str, column: Column) -> str:
        if column.kind in _FLOATS:
            return f"{x} IS NOT NULL AND {self._dialect.forms['not nan'].format(x=x)}"
        return f"{x} IS NOT NULL"

    def _check_the_way(self, field: str) -> None:
        for place in self._table.around(field):
            if not place.path.startswith(field + "."):
                self._check_kind(place.column.item or place.column, place.path, field)

    def _check_kind(self, column: Column, path: str, field: str) -> None:
        if cause := _UNREADABLE.get(column.kind):
            raise refusal(field, f"column {shorten(path)} {cause}")

    def _locate(self, place: ColumnPath) -> str:
        dialect = self._dialect
        self._check_kind(place.column, place.path, place.path)
        if not (dialect.can_name(place.keys[0]) and all(map(dialect.can_hold, place.keys))):
            raise refusal(place.path, f"{dialect.title} has no way to write its column's name")
        if other := dialect.confuses(place, list(self._table.root.members)):
            raise refusal(place.path, f"{dialect.title} cannot tell it from {shorten(other)}")
        self.used[place.keys] = place.column.kind
        return dialect.locate(place)
