"""From a flagged event and the rules that it matched to the anomaly that people read."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import orjson

from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.columns.values import Event, as_text, lookup
from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.rules.document import Document, ScoredRule
from rulecast_stream.rules.reasons import (
    MAX_QUOTED_CHARS,
    UNUSUAL_SHARE,
    ConditionFormatter,
    Observation,
    sentence,
)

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
    def of_message(
        cls, topic: str, partition: int, offset: int, kafka_time_ms: int, time_ms: int
    ) -> "Origin":
        source = {"topic": topic, "partition": partition, "offset": offset}
        return cls(source, orjson.dumps([topic, partition, offset, kafka_time_ms]), time_ms)

    @classmethod
    def of_row(cls, file: str, row: int, time_ms: int | None = None) -> "Origin":
        return cls({"file": file, "row": row}, orjson.dumps([file, row]), time_ms)


class Explainer:
    """`include_fields` are copied into every anomaly; `secrets` never are."""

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
        self._include_fields = [field for field in include_fields if field not in secrets]
        self.group_field = None if group_field is None or group_field in secrets else group_field
        self._ids = [rule.id for rule in self._rules]
        self._model = document.model.encode()
        self._wordings: dict[int, list[ConditionFormatter]] = {}

    def explain(self, event: Event, matched: Sequence[int], origin: Origin) -> Anomaly:
        """`matched` numbers the rules that the event met, in the order of `Document.rules`."""
        anomaly = self._explain(lookup, event, matched, origin, to_iso(now_ms()))
        if self._include_fields:
            anomaly["fields"] = self._included(event)
        return anomaly

    def explain_rows(
        self, values: "CellValues", verdicts: "Verdicts", rows: "Indexes", origins: Iterable[Origin]
    ) -> Iterator[Anomaly]:
        """`explain` for flagged rows of a batch, which seldom needs their events whole."""
        now, read = to_iso(now_ms()), values.read
        for row, matched, origin in zip(
            rows.tolist(), verdicts.matched_by_row(rows), origins, strict=True
        ):
            anomaly = self._explain(read, row, matched, origin, now)
            if self._include_fields:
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
        outright = bisect_left(matched, self._first_scored)
        deciding, score = matched[:outright], None
        if document.scorecard:
            score, scored = self._score(matched, document.scorecard.threshold)
            deciding = [*deciding, *scored]
        rules: list[dict[str, Any]] = []
        findings = []
        for index in deciding:
            found, conditions = [], []
            for wording in self._wordings.get(index) or self._word(index):
                finding = wording.find(read(subject, wording.field))
                found.append(finding)
                conditions.append(finding.detail)
            findings.append(found)
            if index < self._first_scored:
                rules.append({"id": self._ids[index], "conditions": conditions})
            else:
                points = self._points[index]
                rules.append({"id": self._ids[index], "points": points, "conditions": conditions})
        if outright > 1 and (leading := _clearest(findings[:outright])):
            rules.insert(0, rules.pop(leading))
            findings.insert(0, findings.pop(leading))
        # What else is unusual belongs in the reason too, whichever rule saw it.
        told = findings[0]
        for found in findings[1:]:
            for finding in found:
                if not outright or finding.share < UNUSUAL_SHARE:
                    told.append(finding)
        group = f"{document.model}/{rules[0]['id']}"
        if self.group_field:
            group += f"/{(as_text(read(subject, self.group_field)) or '')[:MAX_QUOTED_CHARS]}"
        source, identity, time_ms = origin
        anomaly = {
            "id": blake2b(identity + self._model, digest_size=16).hexdigest(),
            "kind": "rule",
            "model": document.model,
            "version": document.version,
            "time": None if time_ms is None else to_iso(time_ms),
            "detected_at": now,
            "source": source,
            "reason": sentence(told),
            "group": group,
            "rules": rules,
        }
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
            for field in self._include_fields
            if (value := lookup(event, field)) is not None
        }

    def _word(self, index: int) -> list[ConditionFormatter]:
        self._wordings[index] = [
            ConditionFormatter(
                each, usual_of(self._document, each.field), secret=each.field in self._secrets
            )
            for each in self._rules[index].conditions
        ]
        return self._wordings[index]


def usual_of(document: Document, field: str) -> dict[str, Any]:
    """What training saw of a field. `about` is free-form, so another shape is passed over."""
    usual = document.about.get("usual")
    known = usual.get(field) if isinstance(usual, dict) else None
    return known if isinstance(known, dict) else {}


def _clearest(findings: list[list[Observation]]) -> int:
    """A rule tells most when many of its values are unusual, and then when it is short."""
    clarities = []
    for found in findings:
        unusual = 0
        for finding in found:
            unusual += finding.share < UNUSUAL_SHARE
        clarities.append((unusual, -len(found)))
    return clarities.index(max(clarities))


def row_origin(file: str, row: int, place: str, time_ms: int | None) -> Origin:
    """`place` tells this file from others, however its path was typed."""
    origin = Origin.of_row(ascii(place), row, time_ms)
    return origin._replace(source=origin.source | {"file": file})
