"""Finding the document that a command's argument names."""

from pathlib import Path

from rulecast.cli.common.connection import Connection
from rulecast.ruleset import load
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.kafka.control.models import RULES, SHADOW, ModelRecords, PublishedModels
from rulecast_stream.rules.document import Document
from rulecast_trainer.release.registry import earlier_version
from rulecast_trainer.release.store import VersionStore
from rulecast_trainer.release.store_access import StoreAccess


def names_a_file(argument: str) -> bool:
    """By its ending alone, so that a mistyped path is not looked for in Kafka or the store."""
    return argument.lower().endswith(".json")


class VersionLookup:
    def __init__(self, connection: Connection, name: str) -> None:
        models = PublishedModels()
        models.apply(entry for entry in connection.control_entries() if entry.name == name)
        self.name = name
        self.model = models.get(name, ModelRecords())
        self.access = StoreAccess(connection.settings)

    def published(self, kind: str) -> Document:
        document: Document | None = getattr(self.model, kind)
        if document is None:
            what = "live" if kind == RULES else kind
            cause = self.model.problems.get(kind, "see 'rulecast rules list'")
            raise RulecastError(f"model {self.name!r} has no {what} rules: {cause}")
        return document

    def stored(self, version: str) -> Document:
        return self.access.require(lambda store: store.document(self.name, version))

    def named(self, argument: str) -> Document:
        if argument in ("live", SHADOW):
            return self.published(RULES if argument == "live" else SHADOW)
        if Path(argument).is_file() and not self._is_stored(argument):
            return load(argument, model=self.name).document
        return self.stored(argument)

    def pair(self, old: str | None, new: str | None) -> tuple[Document, Document]:
        if old and new:
            return self.named(old), self.named(new)
        live = self.published(RULES)
        if old or self.model.shadow:
            return live, self.named(old or SHADOW)
        return self.access.require(lambda store: self._stored_pair(store, live))

    def _is_stored(self, version: str) -> bool:
        if names_a_file(version):
            return False
        return version in self.access.require(lambda store: store.versions(self.name))

    def _stored_pair(self, store: VersionStore, live: Document) -> tuple[Document, Document]:
        if (held := store.newest_held(self.name)) and held.version != live.version:
            return live, held
        return earlier_version(store, self.name, self.model), live
