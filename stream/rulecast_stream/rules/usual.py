"""One field's statistics from training, as a document's `about.usual` records them."""

from dataclasses import dataclass
from typing import Any, Self

from rulecast_stream.columns.values import as_number, as_text
from rulecast_stream.rules.document import Document

_TYPICAL_SHARE = 0.75


@dataclass(frozen=True)
class UsualValues:
    """`about` is free-form, so any part that has another shape is ignored."""

    present: float | None  # The share of events that have the field.
    range: tuple[float, float] | None  # Where nearly all of its numbers lie.
    lengths: tuple[float, float] | None
    median: float | None  # Of its numbers or lengths.
    unreadable: float  # The share of events whose value is not a number, such as "-".
    values: list[str]  # The commonest first.
    shares: dict[str | None, float]  # Of those values, among the events that have the field.
    others: float  # No other value has a larger share.

    @classmethod
    def read(cls, written: object) -> Self:
        known = written if isinstance(written, dict) else {}
        values = [
            text for each in _items(known.get("values")) if (text := as_text(each)) is not None
        ]
        shares = [_share(each) or 0 for each in _items(known.get("shares"))]
        return cls(
            present=_share(known.get("present")),
            range=_pair(known.get("range")),
            lengths=_pair(known.get("lengths")),
            median=as_number(known.get("median")),
            unreadable=_share(known.get("unreadable")) or 0,
            values=values,
            shares=dict(zip(values, shares, strict=True)) if len(values) == len(shares) else {},
            others=_share(known.get("others")) or 0,
        )

    def typical(self, most: int) -> list[str]:
        """The fewest values that make up most events; none if that takes more than `most`."""
        if not self.shares:
            return self.values
        total = 0.0
        for count, value in enumerate(self.values[:most], 1):
            total += self.shares[value]
            if total >= _TYPICAL_SHARE:
                return self.values[:count]
        return []


def _items(written: object) -> list[object]:
    return written if isinstance(written, list) else []


def _share(written: object) -> float | None:
    share = as_number(written)
    return share if share is not None and 0 <= share <= 1 else None


def _pair(written: object) -> tuple[float, float] | None:
    if len(ends := _items(written)) != 2:
        return None
    low, high = map(as_number, ends)
    return None if low is None or high is None or high < low else (low, high)


def usual_entry(document: Document, field: str) -> dict[str, Any]:
    """A field's entry in `about.usual`. That is free-form, so any other shape gives {}."""
    usual = document.about.get("usual")
    known = usual.get(field) if isinstance(usual, dict) else None
    return known if isinstance(known, dict) else {}
