"""The SQL export: one boolean expression over a table's columns.

What cannot be read is NULL. AND, OR and CASE treat NULL as a test that failed, so only a negation
and the final result need IS TRUE.
"""

import math
import string
from collections.abc import Iterator, Sequence
from itertools import groupby

from rulecast_stream.archive import format as archive_format
from rulecast_stream.export.language import (
    FieldAccess,
    Language,
    comment_text,
    heading,
    join_lines,
)
from rulecast_stream.export.sql.dialects import Dialect
from rulecast_stream.export.sql.readers import ColumnReaders
from rulecast_stream.export.sql.requests import RequestReaders, address_prefixes, marks_pattern
from rulecast_stream.export.sql.schema import TableSchema
from rulecast_stream.export.translation import PARSED_KINDS, DocumentCode, RuleCode, translate
from rulecast_stream.rules.document import Document

_MAX_TERMS = 50  # Engines parse a chain of terms recursively, and limit its length.
_INDENT = "    "
_ROW_NAME_SUFFIXES = ("", "_unused", "_excused", "_excused_unused")  # Spark binds two names.


class Sql(Language):
    syntax = Language.syntax | {
        "no text": "{x} IS NULL",
        "missing": "NOT ({x})",
        "and": " AND ",
        "not": "({}) IS NOT TRUE",
    }
    max_inline_items = math.inf
    has_lowered_variables = False
    max_variables = 1_500  # PostgreSQL selects at most 1,664 values.

    def __init__(self, dialect: Dialect, table: TableSchema, time_field: str | None) -> None:
        super().__init__()
        self.readers = ColumnReaders(dialect, table)
        self._requests = RequestReaders(dialect, lambda: self.unique_name("parts", "address"))
        self.row_name = "e"
        self.taken_names.update(name.lower() for name in table.root.members)
        while {self.row_name + suffix for suffix in _ROW_NAME_SUFFIXES} & self.taken_names:
            self.row_name += "_"
        self.excused_row_name = f"{self.row_name}_excused"
        self._sql_by_access: dict[FieldAccess, str] = {}
        self._json_spellings: dict[str, str | None] = {}  # By the SQL of a text as it is written.
        self._dialect = dialect
        self._time_field = time_field
        self._table = table

    def quote(self, text: str) -> str:
        return self._dialect.quote(text)

    def join_name(self, words: Sequence[str]) -> str:
        return "_".join(words)

    def gets_variable(self, access: FieldAccess, expected_uses: float) -> bool:
        sql = self.read(access)
        return len(sql) > self._dialect.max_inline_chars and not self._json_spellings.get(sql)

    def reference(self, variable: str) -> str:
        return f"{self.row_name}.{variable}"

    def excused_reference(self, variable: str) -> str:
        return f"{self.excused_row_name}.{variable}"

    def read(self, access: FieldAccess) -> str:
        if access not in self._sql_by_access:  # Cached, because each searches the columns.
            sql = self.readers.read(access)
            if access.kind in PARSED_KINDS:
                sql = getattr(self._requests, access.kind)(sql)
            self._sql_by_access[access] = sql
            if access.kind == "text":
                self._json_spellings[sql] = self.readers.json_spelling(access.field)
        return self._sql_by_access[access]

    def either(self, first: str, second: str) -> str:
        return f"({first} OR {second})"

    def lower(self, x: str) -> str:
        # An engine's own lower() takes other letters too.
        lowered = f"translate({x}, '{string.ascii_uppercase}', '{string.ascii_lowercase}')"
        if as_json := self._json_spellings.get(x):
            self._json_spellings[lowered] = self.lower(as_json)
        return lowered

    def compare(self, x: str, operator: str, limit: float, *, or_missing: bool) -> str:
        # With no exponent a literal is a decimal, which some engines round in their own way.
        literal = repr(limit) if "e" in repr(limit) else f"{limit!r}".removesuffix(".0") + "e0"
        test = f"{x} {operator} {literal}"
        return f"({test}) IS NOT FALSE" if or_missing else test

    def text_test(self, x: str, operator: str, texts: Sequence[str]) -> str:
        test, as_json = self._test_spelling(x, operator, texts), self._json_spellings.get(x)
        if not as_json or not any(map(_may_be_in_json_spelling, texts)):
            return test
        joiner = "AND" if operator == "not in" else "OR"
        return f"({test} {joiner} {self._test_spelling(as_json, operator, texts)})"

    def _test_spelling(self, x: str, operator: str, texts: Sequence[str]) -> str:
        value = ", ".join(self.quote(text) for text in texts if self._dialect.can_store(text))
        if not value:
            return f"{x} IS NOT NULL" if operator == "not in" else "FALSE"
        if operator in ("in", "not in"):
            return f"{x} {operator.upper()} ({value})"
        return self._dialect.syntax[operator].format(x=x, value=value)

    def marks_test(self, x: str, operator: str, marks: Sequence[str], field: str) -> str:
        pattern = marks_pattern(marks, listed=operator == "in")
        return self._dialect.matches(x, pattern) if pattern else "FALSE"

    def prefix_test(self, x: str, prefixes: Sequence[str], field: str) -> str:
        tests = [
            [self.text_test(f"left({x}, {size})", "in", list(group))]
            for size, group in groupby(sorted(prefixes, key=len), len)
        ]
        lines = _join_terms(tests, "OR") if len(tests) > 1 else tests[0]
        return " ".join(map(str.lstrip, lines))

    def network_test(self, x: str, ranges: Sequence[tuple[int, int]], field: str) -> str:
        # An engine plans a long list quickly and looks it up by hash, unlike a chain of ranges.
        prefixes = [prefix for each in ranges for prefix in address_prefixes(*each)]
        return self.prefix_test(x, prefixes, field) if prefixes else "FALSE"

    def time_before(self, time_ms: int) -> str:
        microseconds = self._dialect.syntax["zoned timestamp"]
        time = now = microseconds.format(x="now()")
        if self._table.is_archive:
            time = microseconds.format(x=self.archive_column(archive_format.TIME))
        elif self._time_field:
            time = f"coalesce({self.readers.microseconds(self._time_field)}, {now})"
        return f"{time} < {time_ms * 1000}"

    def archive_column(self, name: str) -> str:
        stored = [*map(self._dialect.identifier, sorted(self._table.archive_names[name]))]
        return stored[0] if len(stored) == 1 else f"coalesce({', '.join(stored)})"


def write_sql(
    document: Document, dialect: Dialect, table: TableSchema, time_field: str | None = None
) -> str:
    """Raises `InvalidData`, naming the field, where the columns cannot give the verdict."""
    language = Sql(dialect, table, time_field)
    code = translate(document, language)
    conjuncts = [[code.where]] if code.where else []
    if table.is_archive and document.topics:
        topic = language.archive_column(archive_format.TOPIC)
        conjuncts.append([language.text_test(topic, "in", document.topics)])
    alternatives = _tests(code.any_of)
    if code.scored:
        alternatives.append(_total_reaches(code.scored, code.threshold))
    conjuncts.append(_join_terms(alternatives, "OR") if alternatives else ["FALSE"])
    if code.unless:
        conjuncts.append(_with_suffix(_join_terms(_tests(code.unless), "OR"), " IS NOT TRUE"))
    test = join_lines(_with_suffix(_join_terms(conjuncts, "AND"), " IS TRUE"))
    if code.excused:
        test = dialect.bind(language.excused_row_name, _excused_values(code), test)
    values = {name: language.read(access) for name, access in code.variables.items()}
    expression = dialect.bind(language.row_name, values, test) if values else test
    return join_lines([*_comment(document, dialect, language.readers), expression, ""])


def _tests(rules: list[RuleCode]) -> list[list[str]]:
    return [[f"{rule.test} /* {rule.label} */"] for rule in rules]


def _excused_values(code: DocumentCode) -> dict[str, str]:
    exceptions: dict[str, list[RuleCode]] = {name: [] for name in code.excused}
    for rule, names in code.excusing:
        for name in names:
            exceptions[name].append(rule)
    return {
        name: f"\n{_INDENT}".join(_join_terms(_tests(rules), "OR"))
        for name, rules in exceptions.items()
    }


def _total_reaches(rules: list[RuleCode], threshold: int) -> list[str]:
    fits_32_bits = sum(abs(rule.points) for rule in rules) < 2**31
    zero = "0" if fits_32_bits else "CAST(0 AS BIGINT)"
    terms = [
        [f"CASE WHEN {rule.test} THEN {rule.points} ELSE {zero} END /* {rule.label} */"]
        for rule in rules
    ]
    return _with_suffix(_join_terms(terms, "+"), f" >= {threshold}")


def _may_be_in_json_spelling(text: str) -> bool:
    return text in "true" or text in "false" or not text.strip("-0123456789")


def _join_terms(terms: list[list[str]], operator: str) -> list[str]:
    """Join terms, each a list of lines, within brackets."""
    while len(terms) > _MAX_TERMS:
        starts = range(0, len(terms), _MAX_TERMS)
        terms = [_join_terms(terms[at : at + _MAX_TERMS], operator) for at in starts]
    lines = [*terms[0]]
    for first, *others in terms[1:]:
        lines += [f"{operator} {first}", *others]
    return ["(", *(_INDENT + line for line in lines), ")"]


def _with_suffix(lines: list[str], suffix: str) -> list[str]:
    return [*lines[:-1], lines[-1] + suffix]


def _comment(document: Document, dialect: Dialect, readers: ColumnReaders) -> Iterator[str]:
    yield f"/* {heading(document)}"
    yield f"   True for an anomaly, and never NULL. Written for {dialect.title} and these columns."
    for keys, kind in readers.used_columns.items():
        advice = "string (read it as text, with no type detection)"
        name = comment_text(".".join(keys))
        yield f"     {name}: {advice if kind in ('cell', 'label') else kind}"
    yield "*/"
