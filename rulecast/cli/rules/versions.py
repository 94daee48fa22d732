"""Finding the document that a command's argument names."""

from pathlib import Path

from rulecast.cli.common.connection import Connection
from rulecast.ruleset import load
from rulecast_stream.core.errors import RulecastError
from rulecast_stream.kafka.control.models import RULES, SHADOW, ModelRecords, PublishedModels
from rulecast_stream.rules.document import Document
from rulecast_trainer.release.registry import earlier_version
from rulecast_trainer.release.store import VersionStore


class VersionLookup:
    def __init__(self, connection: Connection, name: str) -> None:
        models = PublishedModels()
        models.apply(entry for entry in connection.control_entries() if entry.name == name)
        self.name = name
        self.model = models.get(name, ModelRecords())
        self.store = VersionStore(connection.settings.versions_folder)

    def published(self, kind: str) -> Document:
        document: Document | None = getattr(self.model, kind)
        if document is None:
            what = "live" if kind == RULES else kind
            cause = self.model.problems.get(kind, "see 'rulecast rules list'")
            raise RulecastError(f"model {self.name!r} has no {what} rules: {cause}")
        return document

    def stored(self, version: str) -> Document:
        return self.store.document(self.name, version)

    def named(self, argument: str) -> Document:
        if argument in ("live", SHADOW):
            return self.published(RULES if argument == "live" else SHADOW)
        if argument not in self.store.versions(self.name) and Path(argument).is_file():
            return load(argument, model=self.name).document
        return self.stored(argument)

    def pair(self, old: str | None, new: str | None) -> tuple[Document, Document]:
        if old and new:
            return self.named(old), self.named(new)
        live = self.published(RULES)
        if old or self.model.shadow:
            return live, self.named(old or SHADOW)
        for newest in self.store.versions(self.name)[-1:]:
            if newest != live.version and (self.store.report(self.name, newest) or {}).get("held"):
                return live, self.stored(newest)
        return earlier_version(self.store, self.name, live), live
