"""Actions on a model: publish, promote, roll back, pin, pause and retire."""

from collections.abc import Callable, Mapping

from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.time import now_ms
from rulecast_stream.kafka.control.models import (
    KINDS,
    OPERATOR,
    RULES,
    SHADOW,
    STATE,
    ModelRecords,
    parse_entry,
)
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.rules.document import Document, content_digest
from rulecast_trainer.release.publisher import MODEL_RECORDS, Publisher
from rulecast_trainer.release.status import STATUS
from rulecast_trainer.release.store import MODELS, VersionStore

_Values = Mapping[str, bytes | None]

_ROLLBACK = "rollback"


class ActionRefused(RulecastError):
    """The model is not in a state that allows this; nothing was changed."""


class ModelRegistry:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self.store = publisher.store

    def model(self, name: str) -> ModelRecords:
        return _to_records(self._publisher.sync(MODEL_RECORDS, name).entries)

    def other_store(self, model: ModelRecords) -> str | None:
        """The id of the store that the model's rules were published from, unless it is ours."""
        entries = (model.entries.get(kind) for kind in (RULES, SHADOW))
        current = next((entry for entry in entries if entry and entry.value), None)
        return current.store if current and current.store not in ("", self.store.id) else None

    def publish(
        self,
        document: Document,
        kind: str = RULES,
        check: Callable[[ModelRecords], None] = lambda _: None,
    ) -> Document:
        """`check` is given the model's state that this write replaces, and may raise to refuse."""
        parse_entry(ControlEntry(kind, document.model, document.to_json()))
        if kind != OPERATOR:
            document = self.store.save(document)

        def update(model: ModelRecords) -> _Values:
            check(model)
            return {kind: document.to_json()}

        self._change(document.model, f"publish {kind}", update, must_exist=False)
        return document

    def promote(self, name: str) -> None:
        def update(model: ModelRecords) -> _Values:
            if model.shadow is None:
                raise ActionRefused(f"model {name!r} has no shadow to promote")
            return {RULES: model.entries[SHADOW].value, SHADOW: None}

        self._change(name, "promote", update)

    def rollback(self, name: str, version: str | None = None) -> None:
        """Without a version, go to the one that was live before."""

        def update(model: ModelRecords) -> _Values:
            if version is None:
                document = earlier_version(self.store, name, model.rules)
            else:
                document = self.store.document(name, version)
            pinned = model.state.model_copy(update={"pinned": True})
            return {STATE: pinned.to_json(), RULES: document.to_json()}

        self._change(name, _ROLLBACK, update, must_exist=False)

    def set_pinned(self, name: str, pinned: bool) -> None:
        self._change(
            name,
            "pin" if pinned else "unpin",
            lambda model: {STATE: model.state.model_copy(update={"pinned": pinned}).to_json()},
        )

    def pause(self, name: str) -> None:
        self._change(name, "pause", lambda model: {STATE: model.state.pause(now_ms()).to_json()})

    def resume(self, name: str) -> None:
        self._change(name, "resume", lambda model: {STATE: model.state.resume(now_ms()).to_json()})

    def retire(self, name: str, kind: str | None = None) -> None:
        """Withdraw one kind of record, or all. They stay in the store's journal."""

        def update(model: ModelRecords) -> _Values:
            if kind and not self._publisher.is_on_topic(kind, name):
                raise ActionRefused(f"model {name!r} has no {kind} rules")
            kinds = [kind] if kind else KINDS
            return {each: None for each in kinds if self._publisher.is_on_topic(each, name)}

        self._change(name, f"retire {kind or 'all'}", update)
        if kind is None and self._publisher.is_on_topic(STATUS, name):
            self._publisher.write_unjournaled(ControlEntry(STATUS, name, None))

    def _change(
        self,
        name: str,
        action: str,
        update: Callable[[ModelRecords], _Values],
        *,
        must_exist: bool = True,
    ) -> None:
        def checked(entries: dict[str, ControlEntry]) -> _Values:
            if must_exist and not any(self._publisher.is_on_topic(kind, name) for kind in KINDS):
                raise ActionRefused(f"no model {name!r} is published; see 'rulecast rules list'")
            return update(_to_records(entries))

        self._publisher.update(MODEL_RECORDS, name, action, checked)


def earlier_version(store: VersionStore, name: str, live: Document | None) -> Document:
    """The previous live version, skipping any that were rolled back, so that a second rollback
    goes further back."""
    skipped = {content_digest(live)} if live else set()
    was_rolled_back = False
    for number in range(store.journal_entry(MODELS, name).number, 0, -1):
        change = store.journal_entry(MODELS, name, number)
        if document := _to_records(change.entries).rules:
            if was_rolled_back:
                skipped.add(content_digest(document))
            if content_digest(document) not in skipped:
                return document
        was_rolled_back = change.action == _ROLLBACK
    raise ActionRefused(f"{store.root} holds no earlier live version of model {name!r}")


def _to_records(entries: dict[str, ControlEntry]) -> ModelRecords:
    model = ModelRecords()
    for entry in entries.values():
        model.apply([entry])
    return model
