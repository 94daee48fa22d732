"""`Learned`: all the documents by which the detectors judge a step."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import orjson

from rulecast_stream.config.entity_models import is_entity_model
from rulecast_stream.config.roles import NO_ROLES
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.detectors.baseline import BaselineDocument, parse_baseline
from rulecast_stream.detectors.entities.baseline import EntityBaseline
from rulecast_stream.detectors.surges.baseline import SurgeBaseline
from rulecast_stream.rules.document import Document, parse_document
from rulecast_stream.rules.operator_rules import as_operator_rules, merge
from rulecast_stream.windows.dimensions import Layout


@dataclass(frozen=True)
class Learned:
    baseline: BaselineDocument | None = None
    limits: tuple[Document, ...] = ()  # Of the models `entity.NAME`.
    rules: tuple[Document, ...] = ()  # For single events.

    @classmethod
    def of(cls, baseline: BaselineDocument | None, documents: Iterable[Document]) -> Self:
        ordered = sorted(documents, key=lambda each: each.model)
        limits = tuple(each for each in ordered if is_entity_model(each.model))
        return cls(
            baseline, limits, tuple(each for each in ordered if not is_entity_model(each.model))
        )

    @classmethod
    def from_json(cls, source: bytes) -> Self:
        """Raises `InvalidDocument`."""
        try:
            parts = orjson.loads(source)
            baseline = parts["baseline"] and parse_baseline(orjson.dumps(parts["baseline"]))
            limits, rules = (tuple(map(parse_document, parts[key])) for key in ("limits", "rules"))
        except (orjson.JSONDecodeError, LookupError, TypeError) as error:
            raise InvalidDocument(f"not a baseline with its limits and rules: {error}") from None
        return cls(baseline, limits, rules)

    def to_json(self) -> bytes:
        return orjson.dumps(
            {
                "baseline": self.baseline and orjson.Fragment(self.baseline.to_json()),
                "limits": [each.to_dict() for each in self.limits],
                "rules": [each.to_dict() for each in self.rules],
            }
        )

    def layout(self, settings: Settings) -> Layout:
        return Layout.of(settings, self.baseline.roles if self.baseline else NO_ROLES)

    @property
    def entities(self) -> EntityBaseline | None:
        return self.baseline.entities if self.baseline else None

    @property
    def surges(self) -> SurgeBaseline | None:
        return self.baseline.surges if self.baseline else None

    @property
    def notes(self) -> list[str]:
        return list(self.baseline.notes) if self.baseline else []

    def warming_up(self) -> list[str]:
        """What cannot be judged yet, and when it can."""
        if self.baseline is None:
            return ["the fields' roles are not known yet; they are found in the first events"]
        return list(self.baseline.warming_up)


def with_own_rules(learned: Learned, own: Iterable[Document]) -> Learned:
    """Merges in the operator's rules. Those for an entity hold before it has any limits."""
    documents = {each.model: each for each in (*learned.limits, *learned.rules)}
    for each in map(as_operator_rules, own):
        base = documents.get(each.model) or Document(model=each.model, version=each.version)
        documents[each.model] = merge(base, each, keeps_own=True)
    return Learned.of(learned.baseline, documents.values())
