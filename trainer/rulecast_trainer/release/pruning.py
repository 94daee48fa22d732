"""Choosing what `rules prune` deletes from the version store. Nothing else deletes a version."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.kafka.control.models import ModelRecords
from rulecast_stream.storage.concurrency import map_concurrently
from rulecast_stream.storage.locations import FileInfo, read_if_exists
from rulecast_trainer.release.registry import ActionRefused, earlier_version
from rulecast_trainer.release.secret_search import file_holds_secret
from rulecast_trainer.release.store import RULES_FILE, VersionStore, record_digest


class Pruning(NamedTuple):
    versions: list[str]  # Those that go whole.
    files: list[FileInfo]  # Theirs too.
    kept: dict[str, str]  # Why each of these versions stays, though it was chosen.


def plan_by_age(store: VersionStore, name: str, model: ModelRecords, before_ms: int) -> Pruning:
    """The versions that were stored before this time, with their copies in the journal."""
    by_version = store.version_files(name)
    needed = dict.fromkeys(list(by_version)[-1:], "the newest")
    with suppress(ActionRefused):
        needed[earlier_version(store, name, model).version] = "where a rollback goes"
    needed |= _in_force(model)
    old = [
        version
        for version, files in by_version.items()
        if max(file.modified_ns for file in files) < before_ms * 1_000_000
    ]
    versions = [version for version in old if version not in needed]
    digests = map_concurrently(
        lambda version: record_digest(read_if_exists(store.rules_path(name, version)) or b""),
        versions,
    )
    copies = set(digests).intersection(records := _past_records(store, name, model))
    files = [records[digest] for digest in copies]
    files += [file for version in versions for file in by_version[version]]
    return Pruning(versions, files, {each: needed[each] for each in old if each in needed})


def plan_by_secrets(
    store: VersionStore, name: str, model: ModelRecords, secrets: Secrets
) -> Pruning:
    """Every file that holds a secret, but for the documents in force. It reads them all."""
    by_version, in_force = store.version_files(name), _in_force(model)
    found = map_concurrently(lambda each: list(secret_files(by_version[each], secrets)), by_version)
    plan = Pruning([], [], {})
    for version, files in zip(by_version, found, strict=True):
        if not any(file.path.name == RULES_FILE for file in files):
            plan.files.extend(files)
        elif version in in_force:
            plan.kept[version] = in_force[version]
        else:
            plan.versions.append(version)
            plan.files.extend(by_version[version])
    records = _past_records(store, name, model)
    are_secret = map_concurrently(lambda each: any(secret_files([records[each]], secrets)), records)
    plan.files.extend(compress(records.values(), are_secret))
    return plan


def secret_files(files: list[FileInfo], secrets: Secrets) -> Iterator[FileInfo]:
    return (each for each in files if file_holds_secret(read_if_exists(each.path) or b"", secrets))


def _in_force(model: ModelRecords) -> dict[str, str]:
    roles = (model.shadow, "the shadow"), (model.rules, "live")
    return {document.version: role for document, role in roles if document}


def _past_records(store: VersionStore, name: str, model: ModelRecords) -> dict[str, FileInfo]:
    current = {record_digest(entry.value) for entry in model.entries.values() if entry.value}
    return {key: file for key, file in store.record_files(name).items() if key not in current}
