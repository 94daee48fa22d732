"""Checking that data has the fields and types that rules read, since otherwise none matches."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from rulecast_stream.columns.formatted_numbers import ADVICE
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import names_any
from rulecast_stream.core.text import format_names, pluralize, shorten
from rulecast_stream.datasets.source import Source
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.lookalikes import encoding_note

_READABLE = {
    "number": "a number",
    "length": "text or an array",
    "text": "text, a whole number or a boolean",
}


class SchemaCheck:
    def __init__(self, document: Document, source: Source, secrets: Secrets) -> None:
        self.stats = FieldStats(document)
        self._document = document
        self._source = source
        self._secrets = secrets

    @property
    def events(self) -> int:
        return self.stats.events

    @property
    def in_scope(self) -> int:
        return self.stats.in_scope

    @property
    def no_fields_message(self) -> str | None:
        """A message while the events so far have none of the rules' fields."""
        fields = self._document.fields
        if not self.events or not fields or len(self.stats.absent) < len(fields):
            return None
        if not self._document.needs_a_field:
            return None
        has = self._head_fields()
        if names_any(has, fields):
            return None  # A table has the column, and it is empty.
        message = f"{self._source.name} has none of the rules' fields ({format_names(fields)})"
        return f"{message}; it has {format_names(has)}" if has else message

    def problems(self) -> Iterator[str]:
        """Findings that make the verdicts unreliable. A command exits with 1 on any."""
        if self.no_fields_message:
            yield self.no_fields_message
        else:
            for field, spelt in self._other_spellings().items():
                words = f"{spelt!r}{encoding_note(field, spelt)}"
                yield f"the rules read {field!r}, which the data spells {words}"
        yield from map(self._formatted_number_message, sorted(self.stats.spreadsheet_fields))
        if self._source.times.problem and self._needs_missing_times:
            yield self._source.times.problem

    def remarks(self) -> Iterator[str]:
        """Findings that may be harmless, but may explain why little was flagged."""
        name = self._source.name
        if not self.events:
            yield f"{name} holds no events"
        elif not self.no_fields_message:
            misspelt = self._other_spellings()
            if absent := [field for field in self.stats.absent if field not in misspelt]:
                yield f"no event has a value for these fields of the rules: {format_names(absent)}"
            if not self.in_scope:
                yield "no event is in the rules' scope (their 'where' and 'topics')"
            yield from self._value_remarks()
            if problem := self._source.times.problem:
                yield from () if self._needs_missing_times else [problem]
            elif self._source.time_field and not self.stats.has_times:
                yield f"no event has the time field {self._source.time_field!r}"

    def _value_remarks(self) -> Iterator[str]:
        stats = self.stats
        yield from map(
            self._formatted_number_message,
            sorted(stats.formatted.keys() - stats.spreadsheet_fields),
        )
        explained = {*stats.absent, *stats.formatted}
        for field, reading in stats.unreadable:
            if field not in explained:
                yield f"{field!r} is never {_READABLE[reading]}, which the rules need it to be"
        for field, (expected, found) in sorted(stats.lookalikes.found.items()):
            if field in self._secrets:
                words = "a text of the rules in another spelling"
            else:
                words = f"{shorten(found)} where the rules say {shorten(expected)}"
                words += encoding_note(expected, found)
            yield f"{field!r} has {words}; texts match only if they are exactly the same"

    def _formatted_number_message(self, field: str) -> str:
        count, first = self.stats.formatted[field]
        example = "" if field in self._secrets else f", such as {shorten(first)},"
        return (
            f"{field!r} has {pluralize(count, 'value')}{example} that no comparison "
            f"can read; {ADVICE}"
        )

    @property
    def _needs_missing_times(self) -> bool:
        return not self.stats.has_times or self._document.has_expiry

    def _other_spellings(self) -> dict[str, str]:
        if not self.stats.absent or not self.events:
            return {}
        spellings = {_normal_form(field): field for field in self._head_fields()}
        found = {field: spellings.get(_normal_form(field), field) for field in self.stats.absent}
        known = self._document.fields
        return {field: spelt for field, spelt in found.items() if spelt not in known}

    def _head_fields(self) -> list[str]:
        head = self._source.head()
        return list(dict.fromkeys(map(self._secrets.root_of, head.fields if head else ())))


def _normal_form(field: str) -> str:
    return re.sub(r"[\s_-]", "", normalize("NFKC", field).casefold()).removesuffix(".")
