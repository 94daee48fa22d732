"""Actions on a model: publish, promote, roll back, pin, pause and retire."""

from collections.abc import Callable, Mapping
from itertools import chain

from rulecast_stream.config.entity_models import kept_from_events
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.core.time import now_ms
from rulecast_stream.detectors.entities.kinds import profile_fields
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
from rulecast_trainer.release.publisher import MODEL_RECORDS, SEEN_ON_TOPIC, Publisher
from rulecast_trainer.release.status import STATUS
from rulecast_trainer.release.store import MODELS, JournalEntry, VersionStore

_Values = Mapping[str, bytes | None]

_ROLLBACK = "rollback"


class ActionRefused(RulecastError):
    """The model is not in a state that allows this; nothing was changed."""


class ModelRegistry:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher = publisher
        self._access = publisher.access

    @property
    def store(self) -> VersionStore:
        return self._access.store

    def model(self, name: str) -> ModelRecords:
        return _to_records(self._publisher.sync(MODEL_RECORDS, name).entries)

    def other_store(self, model: ModelRecords) -> str | None:
        """The id of the store that the model's rules were published from, unless it is ours."""
        entries = (model.entries.get(kind) for kind in (RULES, SHADOW))
        current = next((entry for entry in entries if entry and entry.value), None)
        own = self._access.attempt(lambda store: store.id)
        return current.store if own and current and current.store not in ("", own) else None

    def publish(
        self,
        document: Document,
        kind: str = RULES,
        check: Callable[[ModelRecords], None] = lambda _: None,
    ) -> Document:
        """`check` is given the model's state that this write replaces, and may raise to refuse."""
        parse_entry(ControlEntry(kind, document.model, document.to_json()))
        if kind != OPERATOR:
            document = kept_from_events(document)
            document = self._access.attempt(lambda store: store.save(document)) or document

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
                document = self._access.require(lambda store: earlier_version(store, name, model))
            else:
                document = self._access.require(lambda store: store.document(name, version))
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
            if must_exist and not self._may_exist(name):
                raise ActionRefused(f"no model {name!r} is published; see 'rulecast rules list'")
            return update(_to_records(entries))

        self._publisher.update(MODEL_RECORDS, name, action, checked)

    def _may_exist(self, name: str) -> bool:
        if any(self._publisher.is_on_topic(kind, name) for kind in KINDS):
            return True
        if name in profile_fields(self._publisher.settings):  # It is judged before it has limits.
            return True
        # Scorers keep their rules over a re-created topic, which only the store could fill again.
        return bool(self._access.problem) and not self._publisher.topic_records(RULES)


def earlier_version(store: VersionStore, name: str, model: ModelRecords) -> Document:
    """The previous live version, skipping any that were rolled back, so that a second rollback
    goes further back."""
    skipped: set[str] = set()
    later_action, later = "", ModelRecords()
    for change in chain(
        [JournalEntry(0, SEEN_ON_TOPIC, model.entries)], store.history(MODELS, name)
    ):
        records = _to_records(change.entries)
        if document := records.rules:
            digest = content_digest(document)
            if not change.number or _was_rollback(store, later_action, document, later):
                skipped.add(digest)
            if digest not in skipped:
                return document
        later_action, later = change.action, records
    raise ActionRefused(f"{store.root} holds no earlier live version of model {name!r}")


def _was_rollback(store: VersionStore, action: str, before: Document, after: ModelRecords) -> bool:
    """One that could not be journaled shows as a pinned return to an older version."""
    if action != SEEN_ON_TOPIC or not after.rules or not after.state.pinned:
        return action == _ROLLBACK
    if after.rules.version == before.version:
        return False
    versions = [after.rules.version, before.version]
    return [each for each in store.versions(before.model) if each in versions] == versions


def _to_records(entries: dict[str, ControlEntry]) -> ModelRecords:
    model = ModelRecords()
    for entry in entries.values():
        model.apply([entry])
    return model
