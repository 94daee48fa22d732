"""What differs between SQL engines."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import ClassVar

from rulecast_stream.core.text import escape_invisible
from rulecast_stream.export.sql.schema import ColumnPath

_JSON_NUMBER = "-?(0|[1-9][0-9]*)([.][0-9]+)?([eE][+-]?[0-9]+)?"
# These engines sort NaN above infinity.
_FINITE = "CASE WHEN abs({double}) <= 1.7976931348623157e308 THEN {double} END"
_TABS_AND_LINE_BREAKS = re.compile("[\t\n\r\u2028\u2029]")


class Dialect:
    """In `syntax`, `{x}` is a value, `{double}` that value as a double, and `{value}` a literal.

    An engine cannot read a kind of column that its `syntax` has no entry for.
    """

    title: ClassVar[str]
    double: ClassVar[str]
    string: ClassVar[str]
    syntax: ClassVar[dict[str, str]]
    max_inline_chars = 0  # A longer expression for a field is computed once, and named.

    def quote(self, text: str) -> str:
        raise NotImplementedError

    def bind(self, name: str, values: Mapping[str, str], test: str) -> str:
        """Evaluate `test`, in which `name.key` stands for each of the values."""
        raise NotImplementedError

    def matches(self, x: str, pattern: str) -> str:
        """Whether a pattern, in RE2's syntax, is found in the text."""
        return self.syntax["matches"].format(x=x, value=self.pattern(pattern))

    def extract(self, x: str, pattern: str) -> str:
        """The first match's first group, which may not be empty; NULL if there is no match."""
        return self.syntax["extract"].format(x=x, value=self.pattern(pattern))

    def replace(self, x: str, pattern: str, replacement: str) -> str:
        """Replaces every match. In `replacement`, a backslash and a number stand for a group."""
        arguments = f"{self.pattern(pattern)}, {self.quote(replacement)}"
        return self.syntax["replace"].format(x=x, value=arguments)

    def pattern(self, pattern: str) -> str:
        return self.quote(pattern)

    def identifier(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def can_name_column(self, column: str) -> bool:
        return bool(column) and "\0" not in column

    def can_store(self, text: str) -> bool:
        return True

    def clashing_name(self, ref: ColumnPath, columns: Sequence[str]) -> str | None:
        """Another name that the engine cannot tell from one of this path's keys."""
        return ref.case_clash

    def column_sql(self, ref: ColumnPath) -> str:
        first, *inner = ref.keys
        return self.identifier(first) + "".join(f"[{self.quote(key)}]" for key in inner)


class DuckDB(Dialect):
    title, double, string = "DuckDB", "DOUBLE", "VARCHAR"
    max_inline_chars = 140  # A named value is a struct member, ten times as slow as a column.
    syntax: ClassVar[dict[str, str]] = {
        "finite": "CASE WHEN isfinite({x}) THEN {x} END",
        "starts with": "starts_with({x}, {value})",
        "ends with": "ends_with({x}, {value})",
        "contains": "contains({x}, {value})",
        "matches": "regexp_matches({x}, {value})",
        "extract": "nullif(regexp_extract({x}, {value}, 1), '')",
        "replace": "regexp_replace({x}, {value}, 'g')",
        "hex": "to_hex({x})",
        "items": "len({x})",
        "whole": "trunc({x})",
        # Parquet's statistics leave NaN out, and DuckDB trusts them: it takes isnan(x) as false
        # and a test of x's range as true without looking.
        "not nan": "CAST({x} AS VARCHAR) NOT LIKE '%nan'",
        "safe cast": "TRY_CAST",
        "parse": (
            f"CASE WHEN regexp_full_match({{x}}, '{_JSON_NUMBER}') "
            "AND isfinite(TRY_CAST({x} AS DOUBLE)) THEN TRY_CAST({x} AS DOUBLE) END"
        ),
        "date": "CAST({x} AS VARCHAR)",
        "uuid": "CAST({x} AS VARCHAR)",
        "binary": "TRY(decode({x}))",
        "any entry": (
            "len(list_filter(map_entries({x}), "
            "lambda entry: starts_with(entry.key, {value}) AND {test})) > 0"
        ),
        "entry": "entry.value",
        "zoned timestamp": "epoch_us({x})",
        "timestamp": "epoch_us({x})",
    }

    def quote(self, text: str) -> str:
        pieces: list[str] = []
        for is_printable, run in groupby(text, str.isprintable):
            if is_printable:
                pieces.append("'" + "".join(run).replace("'", "''") + "'")
            else:
                pieces += [f"chr({ord(char)})" for char in run]
        return f"concat({', '.join(pieces)})" if len(pieces) > 1 else "".join(pieces) or "''"

    def bind(self, name: str, values: Mapping[str, str], test: str) -> str:
        members = ",\n".join(f"    {key}: {value}" for key, value in values.items())
        return f"list_transform([{{\n{members}\n}}], lambda {name}: {test})[1]"

    def can_name_column(self, column: str) -> bool:
        # A name has no escapes, and a control or bidirectional character could disguise the code.
        rest = _TABS_AND_LINE_BREAKS.sub("", column)  # A spreadsheet's headers often have these.
        return super().can_name_column(column) and escape_invisible(rest) == rest


class Postgres(Dialect):
    """Nested columns are read through `to_jsonb`, so they may be composite, arrays or jsonb."""

    title, double, string = "PostgreSQL", "double precision", "text"
    syntax: ClassVar[dict[str, str]] = {
        "finite": _FINITE,
        "starts with": "starts_with({x}, {value})",
        "ends with": "right({x}, length({value})) = {value}",
        "contains": "strpos({x}, {value}) > 0",
        "matches": "{x} ~ {value}",
        "extract": "substring({x} FROM {value})",
        "replace": "regexp_replace({x}, {value}, 'g')",
        "hex": "to_hex({x})",
        "items": "jsonb_array_length({x})",
        "whole": "trunc({x})",
        "not nan": "{x} <> 'NaN'",
        "safe cast": "CAST",
        # A cast stops the query at 1e999, which we read as no number, and at 1e-999, which is zero.
        "parse": (
            f"CASE WHEN {{x}} !~ '^{_JSON_NUMBER}$' THEN NULL "
            "WHEN length({x}) < 5 OR jsonb_path_exists(to_jsonb({x}), '$.double()', '{{}}', true) "
            "THEN CAST({x} AS double precision) "
            "WHEN length(substring({x} FROM '^-?[0-9]*')) "
            "- coalesce(length(substring({x} FROM '^-?0[.]0*')), 0) "
            "+ coalesce(CAST(left(substring({x} FROM '[eE](.*)'), 99999) AS numeric), 0) < 0 "
            "THEN 0 END"
        ),
        "date": "to_char(CAST({x} AS date), 'YYYY-MM-DD')",
        "uuid": "CAST({x} AS text)",
        "any entry": (
            "EXISTS (SELECT FROM jsonb_each_text({x}) AS entry "
            "WHERE starts_with(entry.key, {value}) AND {test})"
        ),
        "entry": "entry.value",
        "zoned timestamp": "extract(epoch FROM {x}) * 1000000",
        "timestamp": "extract(epoch FROM {x}) * 1000000",
    }
    _MAX_NAME_BYTES = 63
    _MEMBER_TYPES: ClassVar[dict[str, str]] = {
        "integer": "numeric",
        "decimal": "numeric",
        "float": "double precision",
        "float32": "real",
        "timestamp": "timestamp",
        "zoned timestamp": "timestamptz",
    }

    def quote(self, text: str) -> str:
        # An E string means the same whatever standard_conforming_strings is set to.
        plain = text.replace("'", "''")
        escaped = "".join(
            char if char.isprintable() else f"\\U{ord(char):08x}"
            for char in plain.replace("\\", "\\\\")
        )
        return f"'{plain}'" if escaped == plain else f"E'{escaped}'"

    def bind(self, name: str, values: Mapping[str, str], test: str) -> str:
        members = ",\n".join(f"    {value} AS {key}" for key, value in values.items())
        # OFFSET keeps the planner from copying each value into every condition.
        return f"(SELECT {test} FROM (SELECT\n{members}\nOFFSET 0) AS {name})"

    def pattern(self, pattern: str) -> str:
        return self.quote(pattern.replace(r"\z", r"\Z"))

    def identifier(self, name: str) -> str:
        if name.isprintable():
            return super().identifier(name)
        escaped = (c if c.isprintable() and c != "\\" else f"\\+{ord(c):06x}" for c in name)
        return "U&" + super().identifier("".join(escaped))

    def can_store(self, text: str) -> bool:
        return "\0" not in text

    def clashing_name(self, ref: ColumnPath, columns: Sequence[str]) -> str | None:
        truncated = ref.keys[0].encode()[: self._MAX_NAME_BYTES]
        alike = (each for each in columns if each.encode()[: self._MAX_NAME_BYTES] == truncated)
        return next((each for each in alike if each != ref.keys[0]), None)

    def column_sql(self, ref: ColumnPath) -> str:
        first, *inner = ref.keys
        kind, sql = ref.column.kind, self.identifier(first)
        is_nested = ref.column.is_object or kind == "list"
        if not (inner or is_nested):
            return sql
        sql = " -> ".join([f"to_jsonb({sql})", *map(self.quote, inner)])
        if is_nested:
            return f"nullif({sql}, 'null')"
        sql += " #>> '{}'"
        cast = self._MEMBER_TYPES.get(kind)
        return f"CAST({sql} AS {cast})" if cast else f"({sql})"


class SparkSql(Dialect):
    title, double, string = "Spark SQL", "DOUBLE", "STRING"
    syntax: ClassVar[dict[str, str]] = {
        "finite": _FINITE,
        "starts with": "startswith({x}, {value})",
        "ends with": "endswith({x}, {value})",
        "contains": "contains({x}, {value})",
        "matches": "{x} RLIKE {value}",
        "extract": "nullif(regexp_extract({x}, {value}, 1), '')",
        "replace": "regexp_replace({x}, {value})",
        "hex": "hex({x})",
        "items": "array_size({x})",
        "whole": "rint({x})",
        "not nan": "NOT isnan({x})",
        "safe cast": "CAST",
        # In Java's patterns, $ also matches before a final line break.
        "parse": (
            f"CASE WHEN {{x}} RLIKE '^{_JSON_NUMBER}\\\\z' "
            "AND abs(TRY_CAST({x} AS DOUBLE)) <= 1.7976931348623157e308 "
            "THEN TRY_CAST({x} AS DOUBLE) END"
        ),
        "date": "CAST({x} AS STRING)",
        "binary": "try_validate_utf8(CAST({x} AS STRING))",
        "any entry": "exists(map_entries({x}), entry -> startswith(entry.key, {value}) AND {test})",
        "entry": "entry.value",
        "zoned timestamp": "unix_micros({x})",
    }

    def quote(self, text: str) -> str:
        escaped = "".join(
            char if char.isprintable() and char not in "\\'$" else _spark_escape(char)
            for char in text
        )
        return f"'{escaped}'"

    def bind(self, name: str, values: Mapping[str, str], test: str) -> str:
        members = ",\n".join(f"    '{key}', {value}" for key, value in values.items())
        # Spark interprets zip_with. With transform, exists or no function at all it may compile
        # the rules as one Java method, and a scorecard of 600 rules then exhausts a 1 GB heap.
        row = f"array(named_struct(\n{members}\n))"
        return f"zip_with({row}, array(0), ({name}, {name}_unused) -> {test})[0]"

    def replace(self, x: str, pattern: str, replacement: str) -> str:
        return super().replace(x, pattern, replacement.replace("\\", "$"))

    def identifier(self, name: str) -> str:
        quoted = "`" + name.replace("`", "``") + "`"
        return quoted if name.isprintable() else f"IDENTIFIER({self.quote(quoted)})"

    def can_name_column(self, column: str) -> bool:
        # Spark replaces ${name} anywhere in a query, and a column's name has no escapes.
        return super().can_name_column(column) and "${" not in column


def _spark_escape(char: str) -> str:
    if char in "\\'":
        return "\\" + char
    return f"\\u{ord(char):04x}" if char.isascii() else json.dumps(char)[1:-1]


DIALECTS: dict[str, Dialect] = {"duckdb": DuckDB(), "postgres": Postgres(), "spark": SparkSql()}
