"""What a pass over the data has to read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from rulecast_stream.core.time import LATEST_MS
from rulecast_stream.rules.document import MEMBERSHIPS, SEARCHES, Document


class Period(NamedTuple):
    """From `since_ms` up to, but not including, `until_ms`. A row with no time is in every one."""

    since_ms: int = 0
    until_ms: int = LATEST_MS + 1

    def meets(self, other: "Period") -> bool:
        return self.since_ms < other.until_ms and other.since_ms < self.until_ms

    def spanning(self, other: "Period") -> "Period":
        return Period(min(self.since_ms, other.since_ms), max(self.until_ms, other.until_ms))

    def within(self, other: "Period") -> "Period":
        return Period(max(self.since_ms, other.since_ms), min(self.until_ms, other.until_ms))


ALL_TIME = Period()


def any_field(_: str) -> bool:
    return True


@dataclass(frozen=True)
class Projection:
    fields: Sequence[str] = ()  # They become each batch's columns.
    soon: Sequence[str] = ()  # Read from every batch too, so JSON gives them in the same scan.
    also: Sequence[str] = ()  # Read from some rows.
    others: Sequence[Callable[[str], bool]] = ()  # Any field that one of these accepts, likewise.
    verbatim: Sequence[str] = ()  # In these, a CSV's TRUE stays TRUE.
    period: Period = ALL_TIME

    def __or__(self, other: "Projection") -> "Projection":
        return Projection(
            tuple(dict.fromkeys([*self.fields, *other.fields])),
            (*self.soon, *other.soon),
            (*self.also, *other.also),
            (*self.others, *other.others),
            (*self.verbatim, *other.verbatim),
            self.period.spanning(other.period),
        )

    def during(self, period: Period) -> "Projection":
        return replace(self, period=period)

    @property
    def scanned(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.fields, *self.soon]))

    @property
    def named(self) -> tuple[str, ...]:
        return (*self.scanned, *self.also)


def verbatim_fields(document: Document) -> set[str]:
    """The fields in which the rules tell "True" from "true"."""
    return {
        each.field
        for each in document.conditions
        if each.operator in MEMBERSHIPS + SEARCHES
        for text in each.texts
        if text != text.lower() and (text.lower() in "true" or text.lower() in "false")
    }
