"""SQL: one boolean expression over a table's columns.

What cannot be read is NULL. AND, OR and CASE treat NULL as a test that failed, so only a negation
and the final result need IS TRUE.
"""

import math
from collections.abc import Iterator, Sequence

from rulecast_stream.archive import format as archive_format
from rulecast_stream.export.language import (
    Clause,
    Language,
    Reading,
    block,
    heading,
    outline,
    remark,
)
from rulecast_stream.export.sql.dialects import Dialect
from rulecast_stream.export.sql.readers import ColumnReaders
from rulecast_stream.export.sql.schema import TableSchema
from rulecast_stream.rules.document import Document

_GROUP_TERMS = 50  # Engines recurse over a chain of terms, and limit its length.
_INDENT = "    "


class Sql(Language):
    forms = Language.forms | {
        "no text": "{x} IS NULL",
        "missing": "NOT ({x})",
        "and": " AND ",
        "or": "({} OR {})",
        "not": "({}) IS NOT TRUE",
    }
    max_inline_items = math.inf
    max_variables = 1_500  # PostgreSQL selects at most 1,664 values.

    def __init__(self, dialect: Dialect, table: TableSchema, time_field: str | None) -> None:
        super().__init__()
        self.readers = ColumnReaders(dialect, table)
        self.row = "e"
        self.taken_names.update(name.lower() for name in table.root.members)
        while {self.row, f"{self.row}_unused"} & self.taken_names:
            self.row += "_"
        self._read: dict[Reading, str] = {}
        self._dialect = dialect
        self._time_field = time_field
        self._is_archive = table.is_archive

    def quote(self, text: str) -> str:
        return self._dialect.quote(text)

    def name(self, words: Sequence[str]) -> str:
        return "_".join(words)

    def is_worth_naming(self, reading: Reading, expected_uses: float) -> bool:
        return len(self.read(reading)) > self._dialect.longest_unnamed

    def refer(self, variable: str) -> str:
        return f"{self.row}.{variable}"

    def read(self, reading: Reading) -> str:
        if reading not in self._read:  # Each takes a search through the columns.
            self._read[reading] = self.readers.read(reading)
        return self._read[reading]

    def compare(self, x: str, operator: str, limit: float, *, or_missing: bool) -> str:
        # With no exponent a literal is a decimal, which some engines round in their own way.
        literal = repr(limit) if "e" in repr(limit) else f"{limit!r}".removesuffix(".0") + "e0"
        test = f"{x} {operator} {literal}"
        return f"({test}) IS NOT FALSE" if or_missing else test

    def test_text(self, x: str, operator: str, texts: Sequence[str]) -> str:
        value = ", ".join(self.quote(text) for text in texts if self._dialect.can_hold(text))
        if not value:
            return f"{x} IS NOT NULL" if operator == "not in" else "FALSE"
        if operator in ("in", "not in"):
            return f"{x} {operator.upper()} ({value})"
        return self._dialect.forms[operator].format(x=x, value=value)

    def before(self, time_ms: int) -> str:
        microseconds = self._dialect.forms["zoned timestamp"]
        time = now = microseconds.format(x="now()")
        if self._is_archive:
            time = microseconds.format(x=self._dialect.identifier(archive_format.TIME))
        elif self._time_field:
            time = f"coalesce({self.readers.microseconds(self._time_field)}, {now})"
        return f"{time} < {time_ms * 1000}"


def write_sql(
    document: Document, dialect: Dialect, table: TableSchema, time_field: str | None = None
) -> str:
    """Raises `InvalidData`, naming the field, where the columns cannot give the verdict."""
    language = Sql(dialect, table, time_field)
    parts = outline(document, language)
    needs = [[parts.where]] if parts.where else []
    if table.is_archive and document.topics:
        topic = dialect.identifier(archive_format.TOPIC)
        needs.append([language.test_text(topic, "in", document.topics)])
    alternatives = _tests(parts.any_of)
    if parts.scored:
        alternatives.append(_total_reaches(parts.scored, parts.threshold))
    needs.append(_chain(alternatives, "OR") if alternatives else ["FALSE"])
    if parts.unless:
        needs.append(_followed_by(_chain(_tests(parts.unless), "OR"), " IS NOT TRUE"))
    test = block(_followed_by(_chain(needs, "AND"), " IS TRUE"))
    values = {name: language.read(reading) for name, reading in parts.variables.items()}
    expression = dialect.bind(language.row, values, test) if values else test
    return block([*_comment(document, dialect, language.readers), expression, ""])


def _tests(rules: list[Clause]) -> list[list[str]]:
    return [[f"{rule.test} /* {rule.label} */"] for rule in rules]


def _total_reaches(rules: list[Clause], threshold: int) -> list[str]:
    fits_32_bits = sum(abs(rule.points) for rule in rules) < 2**31
    zero = "0" if fits_32_bits else "CAST(0 AS BIGINT)"
    terms = [
        [f"CASE WHEN {rule.test} THEN {rule.points} ELSE {zero} END /* {rule.label} */"]
        for rule in rules
    ]
    return _followed_by(_chain(terms, "+"), f" >= {threshold}")


def _chain(terms: list[list[str]], joint: str) -> list[str]:
    """Join terms, each a list of lines, within brackets."""
    while len(terms) > _GROUP_TERMS:
        starts = range(0, len(terms), _GROUP_TERMS)
        terms = [_chain(terms[at : at + _GROUP_TERMS], joint) for at in starts]
    lines = [*terms[0]]
    for first, *others in terms[1:]:
        lines += [f"{joint} {first}", *others]
    return ["(", *(_INDENT + line for line in lines), ")"]


def _followed_by(lines: list[str], ending: str) -> list[str]:
    return [*lines[:-1], lines[-1] + ending]


def _comment(document: Document, dialect: Dialect, readers: ColumnReaders) -> Iterator[str]:
    yield f"/* {heading(document)}"
    yield f"   True for an anomaly, and never NULL. Written for {dialect.title} and these columns."
    for keys, kind in readers.used.items():
        advice = "string (read it as text, with no type detection)"
        yield f"     {remark('.'.join(keys))}: {advice if kind in ('cell', 'label') else kind}"
    yield "*/"
