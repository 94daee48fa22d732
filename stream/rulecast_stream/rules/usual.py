"""What a document's `about` records of training: usual values, rules' shares and fields' roles."""

from dataclasses import dataclass
from typing import Any, Self

from rulecast_stream.columns.values import MAX_FIELD_CHARS, as_number, as_text
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.seen_values import may_hold, read_filter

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
    rare: bytes  # A filter of those other values; see `seen_values.py`.
    unfiltered: tuple[str, ...]  # The filter says nothing of routes that start with these.
    extremes: tuple[float, float] | None  # No number or length lay outside these.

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
            rare=read_filter(known.get("rare")),
            unfiltered=tuple(str(each)[:-1] for each in _items(known.get("unfiltered"))),
            extremes=_pair(known.get("extremes")),
        )

    def never_saw(self, *spellings: str) -> bool:
        """True only if training is known to have seen the value in none of these spellings."""
        if not self.shares.keys().isdisjoint(spellings) or spellings[0].startswith(self.unfiltered):
            return False
        if self.rare:
            return not any(may_hold(self.rare, text) for text in set(spellings))
        return self.others == 0 and bool(self.shares)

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
    return part_of(document.about, "usual", field)


def rule_shares(document: Document) -> dict[str, float]:
    """By id, the share of training events that a rule matched."""
    written = part_of(document.about, "rule_shares").items()
    return {rule: share for rule, each in written if (share := _share(each)) is not None}


def field_in_role(document: Document, role: str) -> str | None:
    """The field that training took for the "client", the "url" or the "agent"."""
    field = part_of(document.about, "roles").get(role)
    return field if isinstance(field, str) and 0 < len(field) <= MAX_FIELD_CHARS else None


def was_sampled(document: Document) -> bool:
    """Whether the usual values come from only some of the training events."""
    sampled, rows = (as_number(document.about.get(key)) for key in ("sampled_rows", "rows"))
    return sampled is not None and rows is not None and sampled < rows


def part_of(written: object, *keys: str) -> dict[str, Any]:
    """The object under these keys, or {}."""
    for key in keys:
        written = written.get(key) if isinstance(written, dict) else None
    return written if isinstance(written, dict) else {}
