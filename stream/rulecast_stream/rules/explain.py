"""Building the anomaly record from a flagged event and the rules that it matched."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import orjson

from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets, may_be_paired
from rulecast_stream.columns.values import Event, as_text, lookup
from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.rules.document import Document, ScoredRule
from rulecast_stream.rules.formatting import MAX_QUOTED_CHARS
from rulecast_stream.rules.reasons import (
    UNUSUAL_SHARE,
    ConditionFormatter,
    Observation,
    format_reason,
)
from rulecast_stream.rules.request_reasons import formatters_for
from rulecast_stream.rules.requester import add_requester, requester_fields

if TYPE_CHECKING:  # One event is explained without loading Numba.
    from rulecast_stream.columns.cell_values import CellValues
    from rulecast_stream.columns.columns import Indexes
    from rulecast_stream.rules.evaluator import Verdicts

Anomaly = dict[str, Any]
_Subject = TypeVar("_Subject")

_SCORED_RULES_SHOWN = 5


class Origin(NamedTuple):
    """Where an event came from. Equal `identity` and model give an equal anomaly id."""

    source: dict[str, Any]
    identity: bytes
    time_ms: int | None = None

    @classmethod
    def from_message(
        cls, topic: str, partition: int, offset: int, kafka_time_ms: int, time_ms: int
    ) -> "Origin":
        source = {"topic": topic, "partition": partition, "offset": offset}
        return cls(source, orjson.dumps([topic, partition, offset, kafka_time_ms]), time_ms)

    @classmethod
    def from_row(cls, file: str, row: int, address: str, time_ms: int | None = None) -> "Origin":
        """The id comes from the absolute `address`, not from how `file` was typed."""
        return cls({"file": file, "row": row}, orjson.dumps([ascii(address), row]), time_ms)


class Explainer:
    """`include_fields` are copied into every anomaly, with their secrets masked."""

    def __init__(
        self,
        document: Document,
        *,
        secrets: Secrets = DEFAULT_SECRETS,
        include_fields: Iterable[str] = (),
        group_field: str | None = None,
    ) -> None:
        self._document = document
        self._rules = document.rules
        self._first_scored = len(document.any_of)
        self._points = [rule.points if isinstance(rule, ScoredRule) else 0 for rule in self._rules]
        self._secrets = secrets
        self.include_fields = [field for field in include_fields if not secrets.is_dropped(field)]
        self.group_field = None if secrets.is_dropped(group_field or "") else group_field
        self._requester = tuple(requester_fields(document, secrets).items())
        # Read from flagged events only, so that the others cost nothing more.
        self.lazy_fields = [*self.include_fields, *(field for _, field in self._requester)]
        tested = (each.field for rule in self._rules for each in rule.conditions)
        shown = *tested, *self.lazy_fields, self.group_field or ""
        self._paired = frozenset(filter(may_be_paired, shown))
        self._ids = [rule.id for rule in self._rules]
        self._model = document.model.encode()
        self._formatters: dict[int, list[ConditionFormatter]] = {}

    def explain(self, event: Event, matched: Sequence[int], origin: Origin) -> Anomaly:
        """`matched` holds the matched rules' indexes in `Document.rules`, in ascending order."""
        anomaly = self._explain(
            self._lookup if self._paired else lookup, event, matched, origin, to_iso(now_ms())
        )
        if self.include_fields:
            anomaly["fields"] = self._included(event)
        return anomaly

    def explain_rows(
        self, values: "CellValues", verdicts: "Verdicts", rows: "Indexes", origins: Iterable[Origin]
    ) -> Iterator[Anomaly]:
        """`explain` for flagged rows of a batch. It reads their values from the columns."""

        def read_paired(row: int, field: str) -> Any:
            value = values.read(row, field)
            is_paired = isinstance(value, str) and field in self._paired
            return self._lookup(values.event(row), field) if is_paired else value

        now, read = to_iso(now_ms()), read_paired if self._paired else values.read
        for row, matched, origin in zip(
            rows.tolist(), verdicts.matched_by_row(rows), origins, strict=True
        ):
            anomaly = self._explain(read, row, matched, origin, now)
            if self.include_fields:
                anomaly["fields"] = self._included(values.event(row))
            yield anomaly

    def _explain(
        self,
        read: Callable[[_Subject, str], Any],
        subject: _Subject,
        matched: Sequence[int],
        origin: Origin,
        now: str,
    ) -> Anomaly:
        # Plain loops: before Python 3.12, each comprehension costs a call.
        document = self._document
        or_count = bisect_left(matched, self._first_scored)
        deciding, score = matched[:or_count], None
        if document.scorecard:
            score, scored = self._score(matched, document.scorecard.threshold)
            deciding = [*deciding, *scored]
        rules: list[dict[str, Any]] = []
        observations = []
        for index in deciding:
            of_rule, conditions = [], []
            for formatter in self._formatters.get(index) or self._make_formatters(index):
                observation = formatter.observe(read(subject, formatter.field))
                of_rule.append(observation)
                conditions.append(observation.detail)
            observations.append(of_rule)
            if index < self._first_scored:
                rules.append({"id": self._ids[index], "conditions": conditions})
            else:
                points = self._points[index]
                rules.append({"id": self._ids[index], "points": points, "conditions": conditions})
        if or_count > 1 and (leading := _most_informative(observations[:or_count])):
            rules.insert(0, rules.pop(leading))
            observations.insert(0, observations.pop(leading))
        # The reason has the leading rule's values, and the unusual values of the other rules.
        in_reason = observations[0]
        for of_rule in observations[1:]:
            for observation in of_rule:
                if not or_count or observation.share < UNUSUAL_SHARE:
                    in_reason.append(observation)
        group = f"{document.model}/{rules[0]['id']}"
        if self.group_field:
            text = as_text(read(subject, self.group_field)) or ""
            group += f"/{self._secrets.mask(text, self.group_field)[:MAX_QUOTED_CHARS]}"
        source, identity, time_ms = origin
        anomaly = {
            "id": blake2b(identity + self._model, digest_size=16).hexdigest(),
            "kind": "rule",
            "model": document.model,
            "version": document.version,
            "time": None if time_ms is None else to_iso(time_ms),
            "detected_at": now,
            "source": source,
            "reason": format_reason(in_reason),
            "group": group,
            "rules": rules,
        }
        for key, field in self._requester:
            add_requester(anomaly, key, field, read(subject, field), self._secrets)
        if score:
            anomaly["score"] = score
        return anomaly

    def _score(self, matched: Sequence[int], threshold: int) -> tuple[dict[str, int], list[int]]:
        """The scorecard's total and the rules that added most, if it reached its threshold."""
        points = self._points.__getitem__
        if (total := sum(map(points, matched))) < threshold:
            return {}, []
        most = sorted(matched, key=points, reverse=True)[:_SCORED_RULES_SHOWN]
        return {"total": total, "threshold": threshold}, [each for each in most if points(each) > 0]

    def _included(self, event: Event) -> dict[str, orjson.Fragment]:
        return {
            field: orjson.Fragment(self._secrets.to_json(value, field))
            for field in self.include_fields
            if (value := self._lookup(event, field)) is not None
        }

    def _lookup(self, event: Event, field: str) -> Any:
        """A value that only the name beside it shows to be secret comes back masked."""
        value = lookup(event, field)
        if field in self._paired and (named := self._secrets.treatment_in_pair(event, field)):
            return self._secrets.mask_value(value, field, named)
        return value

    def _make_formatters(self, index: int) -> list[ConditionFormatter]:
        self._formatters[index] = formatters_for(self._rules[index], self._document, self._secrets)
        return self._formatters[index]


def _most_informative(observations: list[list[Observation]]) -> int:
    """The index of the rule with the most unusual values, and of those the shortest."""
    ranks = []
    for of_rule in observations:
        unusual = 0
        for observation in of_rule:
            unusual += observation.share < UNUSUAL_SHARE
        ranks.append((unusual, -len(of_rule)))
    return ranks.index(max(ranks))
