"""What the watcher judges by, folded from the control topic's records."""

from collections.abc import Iterable

from rulecast_stream.config.entity_models import is_entity_model, switched_off
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.time import now_ms
from rulecast_stream.detectors.baseline import BaselineDocument, parse_baseline
from rulecast_stream.detectors.learned import Learned, with_own_rules
from rulecast_stream.kafka.control.models import KINDS, RULES, PublishedModels
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.rules.document import Document

BASELINE = "baseline"  # Named as the installation is.


class PublishedLearning:
    """`learned` has the operator's rules merged in, and no rule of a paused model."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._models = PublishedModels()
        self._baseline: BaselineDocument | None = None
        self.learned = Learned()

    def apply(self, entries: Iterable[ControlEntry]) -> list[str]:
        """Apply each key's newest valid record. Returns a message for each newer, invalid one."""
        entries = list(entries)
        baselines = [each for each in entries if each[:2] == (BASELINE, self._settings.name)]
        refusals = self._apply_baseline(baselines)
        names = self._models.apply(entries)
        for kind, name in dict.fromkeys(each[:2] for each in entries if each.kind in KINDS):
            if problem := self._models[name].problems.get(kind):
                refusals.append(f"Refused {kind}/{name}: {problem}")
        if names or baselines:
            self.learned = self._in_force()
        return refusals

    def _apply_baseline(self, entries: list[ControlEntry]) -> list[str]:
        refusals = []
        for entry in reversed(entries):
            try:
                entry.check_size()
                self._baseline = None if entry.value is None else parse_baseline(entry.value)
                break
            except InvalidDocument as error:
                refusals.append(f"Refused {entry.kind}/{entry.name}: {error}")
        return refusals

    def _in_force(self) -> Learned:
        documents: list[Document] = []
        own: list[Document] = []
        for name, model in self._models.items():
            rules, is_entity = model.rules, is_entity_model(name)
            if model.is_off or model.state.paused:
                documents += [switched_off(name)] * is_entity
            elif is_entity or not rules or any(map(rules.applies_to, self._settings.event_topics)):
                documents += filter(None, [rules])
                own += filter(None, [model.operator])
        return with_own_rules(Learned.of(self._baseline, documents), own)


def entries_of(learned: Learned, settings: Settings) -> list[ControlEntry]:
    """The records that give a watcher these documents. No version store knows of them."""
    values = [(RULES, each.model, each.to_json()) for each in (*learned.limits, *learned.rules)]
    if learned.baseline:
        values.append((BASELINE, settings.name, learned.baseline.to_json()))
    return [ControlEntry(*each, written_ms=now_ms()) for each in values]
