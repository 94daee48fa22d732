"""Whether data suits a rule document. Rules that cannot read their fields just stay silent."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from rulecast_stream.columns.columns import Mask
from rulecast_stream.columns.formatted_numbers import ADVICE
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import names_any
from rulecast_stream.core.text import format_names, pluralize, shorten
from rulecast_stream.datasets.batch import EventBatch
from rulecast_stream.datasets.source import Source
from rulecast_stream.rules.document import Document
from rulecast_trainer.evaluation.field_stats import FieldStats
from rulecast_trainer.evaluation.lookalikes import difference

_READABLE = {
    "number": "a number",
    "length": "text or an array",
    "text": "text, a whole number or a boolean",
}


class SchemaCheck:
    def __init__(self, document: Document, source: Source, secrets: Secrets) -> None:
        self.seen = FieldStats(document)
        self._document = document
        self._source = source
        self._secrets = secrets

    @property
    def events(self) -> int:
        return self.seen.events

    @property
    def in_scope(self) -> int:
        return self.seen.in_scope

    def add(self, batch: EventBatch, in_scope: Mask) -> None:
        self.seen.add(batch, in_scope)

    @property
    def no_fields(self) -> str | None:
        """A message while the events so far have none of the rules' fields."""
        fields = self._document.fields
        if not self.events or not fields or len(self.seen.absent) < len(fields):
            return None
        if not self._document.needs_a_field:
            return None
        has = self._head_fields()
        if names_any(has, fields):
            return None  # A table has the column, and it is empty.
        message = f"{self._source.name} has none of the rules' fields ({format_names(fields)})"
        return f"{message}; it has {format_names(has)}" if has else message

    def problems(self) -> Iterator[str]:
        """What makes the verdicts doubtful."""
        if self.no_fields:
            yield self.no_fields
        else:
            for field, spelt in self._misspelt().items():
                words = f"{spelt!r}{difference(field, spelt)}"
                yield f"the rules read {field!r}, which the data spells {words}"
        yield from map(self._dressed_words, sorted(self.seen.formatted))
        if self._source.times.problem and self._needs_missing_times:
            yield self._source.times.problem

    def remarks(self) -> Iterator[str]:
        """What may be as it should, and may explain why little was flagged."""
        name = self._source.name
        if not self.events:
            yield f"{name} holds no events"
        elif not self.no_fields:
            misspelt = self._misspelt()
            if absent := [field for field in self.seen.absent if field not in misspelt]:
                yield f"no event has a value for these fields of the rules: {format_names(absent)}"
            if not self.in_scope:
                yield "no event is in the rules' scope (their 'where' and 'topics')"
            yield from self._value_remarks()
            if problem := self._source.times.problem:
                yield from () if self._needs_missing_times else [problem]
            elif self._source.time_field and not self.seen.has_times:
                yield f"no event has the time field {self._source.time_field!r}"

    def _value_remarks(self) -> Iterator[str]:
        seen = self.seen
        yield from map(self._dressed_words, sorted(seen.dressed.keys() - seen.formatted))
        explained = {*seen.absent, *seen.dressed}
        for field, reading in seen.unread:
            if field not in explained:
                yield f"{field!r} is never {_READABLE[reading]}, which the rules need it to be"
        for field, (meant, found) in sorted(seen.lookalikes.found.items()):
            if field in self._secrets:
                words = "a text of the rules in another spelling"
            else:
                words = f"{shorten(found)} where the rules say {shorten(meant)}"
                words += difference(meant, found)
            yield f"{field!r} has {words}; texts match only if they are exactly the same"

    def _dressed_words(self, field: str) -> str:
        count, first = self.seen.dressed[field]
        example = "" if field in self._secrets else f", such as {shorten(first)},"
        return (
            f"{field!r} has {pluralize(count, 'value')}{example} that no comparison "
            f"can read; {ADVICE}"
        )

    @property
    def _needs_missing_times(self) -> bool:
        return not self.seen.has_times or any(rule.expires for rule in self._document.rules)

    def _misspelt(self) -> dict[str, str]:
        if not self.seen.absent or not self.events:
            return {}
        spellings = {_folded(field): field for field in self._head_fields()}
        found = {field: spellings.get(_folded(field), field) for field in self.seen.absent}
        known = self._document.fields
        return {field: spelt for field, spelt in found.items() if spelt not in known}

    def _head_fields(self) -> list[str]:
        head = self._source.head()
        return list(dict.fromkeys(map(self._secrets.root_of, head.fields if head else ())))


def _folded(field: str) -> str:
    return re.sub(r"[\s_-]", "", normalize("NFKC", field).casefold()).removesuffix(".")
