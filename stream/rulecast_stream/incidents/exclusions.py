"""Which events training must leave out, so that it does not learn an attack as normal."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import orjson

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, MASK_OR_HASH, Secrets
from rulecast_stream.core.time import LATEST_MS
from rulecast_stream.incidents.record import IncidentRecord
from rulecast_stream.rules.document import Document, parse_document
from rulecast_stream.rules.evaluator import Evaluator, MultiEvaluator
from rulecast_stream.windows.keys import redacted_keys

# A cause begins a little before it passes a limit, and tails off after.
MARGIN_MS = 5 * 60_000
NO_END = LATEST_MS + 1


@dataclass(frozen=True, order=True)
class Exclusion:
    """One incident's events: those that `signature` selects from `since_ms` up to `until_ms`."""

    since_ms: int
    until_ms: int
    id: str
    signature: bytes = b"[]"  # As JSON. With no rule, the period is a gap.

    @classmethod
    def of(
        cls,
        incident_id: str,
        started_ms: int,
        ended_ms: int | None,
        signature: Sequence[Mapping[str, Any]],
    ) -> Self:
        until_ms = NO_END if ended_ms is None else min(ended_ms + MARGIN_MS, NO_END)
        return cls(max(started_ms - MARGIN_MS, 0), until_ms, incident_id, _to_json(signature))

    @property
    def is_gap(self) -> bool:
        return self.signature == b"[]"

    @property
    def document(self) -> Document:
        """Raises `InvalidDocument` for a signature that is not in the rule format."""
        return _parse(self.signature)

    @property
    def has_hashes(self) -> bool:
        """If so, it selects events only under the key that it was written with."""
        return not self.is_gap and bool(_hashed_fields((self.signature,)))

    def covers(self, times_ms: Indexes) -> Mask:
        return (times_ms >= self.since_ms) & (times_ms < self.until_ms)


def may_be_learned(incident: IncidentRecord) -> bool:
    """Without a person's verdict: a change, or traffic that has lasted and become normal."""
    return incident.severity == "info" or incident.is_normal


@dataclass(frozen=True)
class Exclusions:
    """`Scope` applies these to a scan. `secrets` hashes values as the signatures' were hashed."""

    items: tuple[Exclusion, ...] = ()
    secrets: Secrets = field(default=DEFAULT_SECRETS, compare=False)

    @classmethod
    def of(cls, incidents: Iterable[IncidentRecord], secrets: Secrets = DEFAULT_SECRETS) -> Self:
        """Of several records with one id, the last counts."""
        latest = {each.id: each for each in incidents}
        items = (
            Exclusion.of(each.id, each.started_ms, each.ended_ms, each.signature)
            for each in latest.values()
            if not may_be_learned(each)
        )
        return cls(tuple(sorted(items)), secrets)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Exclusion]:
        return iter(self.items)

    def within(self, since_ms: int, until_ms: int) -> Self:
        """Those whose period meets this one."""
        kept = (each for each in self if each.since_ms < until_ms and since_ms < each.until_ms)
        return replace(self, items=tuple(kept))

    def only(self, ids: Collection[str]) -> Self:
        return replace(self, items=tuple(each for each in self if each.id in ids))

    @property
    def gaps(self) -> list[tuple[int, int]]:
        """The periods whose volume must not be learned. Their events stay."""
        return [(each.since_ms, each.until_ms) for each in self if each.is_gap]

    @cached_property
    def signed(self) -> Self:
        """Those that select events."""
        return replace(self, items=tuple(each for each in self if not each.is_gap))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.signed for name in each.document.fields))

    def first_difference(self, other: "Exclusions", since_ms: int, until_ms: int) -> int | None:
        """The first time in a period at which the two may leave out different events, if any.

        What was learned under `other` from then on must be learned again.
        """
        own, others = (
            {
                (max(each.since_ms, since_ms), min(each.until_ms, until_ms), each.signature)
                for each in exclusions.within(since_ms, until_ms)
            }
            for exclusions in (self, other)
        )
        return min((start_ms for start_ms, _, _ in own ^ others), default=None)

    def select(self, columns: Columns, times_ms: Indexes) -> Mask:
        """By item of `signed`, then by row: whether it is theirs. `columns` hold `fields`."""
        signatures = tuple(each.signature for each in self.signed)
        if names := _hashed_fields(signatures):
            columns = _with_hashes(columns, names, self.secrets)
        selected = _link(signatures).evaluate(columns, times_ms).flagged
        for rows, each in zip(selected, self.signed, strict=True):
            rows &= each.covers(times_ms)
        return selected


NO_EXCLUSIONS = Exclusions()


def parse_signature(signature: Sequence[Mapping[str, Any]]) -> Document:
    """Raises `InvalidDocument`."""
    return _parse(_to_json(signature)) if signature else Document()


def _to_json(signature: Sequence[Mapping[str, Any]]) -> bytes:
    return orjson.dumps([dict(rule) for rule in signature], option=orjson.OPT_SORT_KEYS)


@lru_cache(maxsize=4096)
def _parse(signature: bytes) -> Document:
    return parse_document(b'{"format": 2, "or": %s}' % signature)


@lru_cache(maxsize=1024)
def _compile(signature: bytes) -> Evaluator:
    return Evaluator(_parse(signature))


@lru_cache(maxsize=16)
def _link(signatures: tuple[bytes, ...]) -> MultiEvaluator:
    return MultiEvaluator(list(map(_compile, signatures)))


@lru_cache(maxsize=16)
def _hashed_fields(signatures: tuple[bytes, ...]) -> set[str]:
    conditions = (each for signature in signatures for each in _parse(signature).conditions)
    return {each.field for each in conditions if any(map(MASK_OR_HASH.search, each.texts))}


def _with_hashes(columns: Columns, names: Iterable[str], secrets: Secrets) -> Columns:
    """A signature names an e-mail address or a card by its hash, and stored events may not."""
    copy = Columns.concatenate([columns])
    for name in names:
        hashed = redacted_keys(columns, name, np.ones(columns.rows, np.bool_), secrets)
        slot, start = copy.slots[name], np.uint32(copy.add_text(hashed.text))
        copy.kinds[slot], copy.numbers[slot] = hashed.kinds[0], hashed.numbers[0]
        copy.spans[slot] = hashed.spans[0] + start
    return copy
