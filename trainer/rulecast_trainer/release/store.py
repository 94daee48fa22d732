"""The version store: the history of all that was published, which the compacted topic lacks.

    store.json                                 this store's id
    models/NAME/versions/VERSION/              rules.json, report.json and the teacher
    models/NAME/order/NUMBER-VERSION           empty; the order in which versions were stored
    models/NAME/journal/NUMBER.json            the model's records after each change
    models/NAME/journal/NUMBER.on-TOPIC_ID     that change is known to have reached that topic
    models/NAME/records/DIGEST.json            the values that the journal names

No file is ever replaced. Of two writers that change a model at once, one wins the journal's next
number, and the other reads what it wrote and decides again.
"""

import hashlib
import uuid
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

import orjson

from rulecast_stream.core.errors import InvalidData
from rulecast_stream.core.time import now_ms, to_iso
from rulecast_stream.kafka.control.topic import ControlEntry
from rulecast_stream.rules.document import Document, content_digest, parse_document
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import Location, list_folder, list_tree, read_if_exists

FORMAT = 1
MODELS = "models"

_RULES_FILE, _REPORT_FILE = "rules.json", "report.json"
_MAX_NAME_BYTES = 240  # File systems take 255.


@dataclass(frozen=True)
class JournalEntry:
    """All of a model's records, by kind, after one change."""

    number: int
    action: str
    entries: dict[str, ControlEntry]
    topic_ids: frozenset[str] = frozenset()  # The control topics that it is known to have reached.


class VersionStore:
    def __init__(self, root: Location) -> None:
        self._folder = AtomicFolder(root)

    @property
    def root(self) -> Location:
        return self._folder.root

    @cached_property
    def id(self) -> str:
        if not (self.root / "store.json").exists():
            self._folder.add("store.json", orjson.dumps({"format": FORMAT, "id": uuid.uuid4().hex}))
        return str(self._read_json(self.root / "store.json")["id"])

    def save(
        self,
        document: Document,
        report: dict[str, Any] | None = None,
        teacher_file: tuple[str, bytes] | None = None,
    ) -> Document:
        """Store a version. If other rules have its name, a digest is appended to the name."""
        folder, digest = _version_folder(document.model, document.version), content_digest(document)
        if not (self.root / folder / _RULES_FILE).exists():
            self._append_to_order(document.model, document.version)
            self._folder.add(f"{folder}/{_RULES_FILE}", document.to_json())
        if digest != content_digest(self.document(document.model, document.version)):
            version = f"{document.version[:180]}+{digest[:6]}"
            return self.save(document.model_copy(update={"version": version}), report, teacher_file)
        if report is not None:
            self._folder.add(
                f"{folder}/{_REPORT_FILE}", orjson.dumps(report, option=orjson.OPT_INDENT_2)
            )
        if teacher_file is not None:
            self._folder.add(f"{folder}/{teacher_file[0]}", teacher_file[1])
        return document

    def versions(self, model: str) -> list[str]:
        """Oldest first. Versions with no file in `order/` come first, by modification time."""
        files = list_tree(self.root / MODELS / _quoted(model) / "versions")
        stored = {
            file.path.parent.name: file.modified_ns
            for file in files
            if file.path.name == _RULES_FILE
        }
        order = self._order(model)
        ordered = sorted(stored, key=lambda name: (order.get(name, 0), stored[name], name))
        return [unquote(name) for name in ordered]

    def document(self, model: str, version: str) -> Document:
        if (content := read_if_exists(self._version_path(model, version) / _RULES_FILE)) is None:
            raise InvalidData(
                f"{self.root} holds no version {version!r} of model {model!r}; "
                "'rulecast rules list MODEL' lists those that it has"
            )
        return parse_document(content, model)

    def report(self, model: str, version: str) -> dict[str, Any] | None:
        content = read_if_exists(self._version_path(model, version) / _REPORT_FILE)
        return None if content is None else orjson.loads(content)

    def teacher_file(self, model: str, version: str) -> tuple[str, bytes] | None:
        files = (each.path for each in list_folder(self._version_path(model, version)))
        teachers = (file for file in files if file.name not in (_RULES_FILE, _REPORT_FILE))
        return next(((file.name, file.read_bytes()) for file in teachers), None)

    def names(self, family: str) -> list[str]:
        folders = (each.path for each in list_folder(self.root / family) if each.is_folder)
        return sorted(unquote(folder.name) for folder in folders if (folder / "journal").is_dir())

    def journal_entry(self, family: str, name: str, number: int | None = None) -> JournalEntry:
        """A journal entry, by default the latest. Number 0 is the empty state before the first."""
        folder = self.root / family / _quoted(name)
        files = _numbered_files(folder / "journal", ".")
        if number is None:
            number = max((stem for stem, suffix in files if suffix == "json"), default=0)
        if not number:
            return JournalEntry(0, "", {})
        entries, content = {}, self._read_json(folder / f"journal/{number:08}.json")
        for kind, record in content["records"].items():
            value = record["value"] and (folder / f"records/{record['value']}.json").read_bytes()
            entries[kind] = ControlEntry(kind, name, value, record["store"], record["written_ms"])
        markers = (suffix for stem, suffix in files if stem == number and suffix != "json")
        topic_ids = frozenset(unquote(marker.removeprefix("on-")) for marker in markers)
        return JournalEntry(number, content["action"], entries, topic_ids)

    def append(self, family: str, name: str, change: JournalEntry) -> bool:
        """Add a journal entry. Returns False if another writer took its number first."""
        folder, records = f"{family}/{_quoted(name)}", {}
        for kind, entry in change.entries.items():
            digest = None
            if entry.value is not None:
                digest = hashlib.sha256(entry.value).hexdigest()[:32]
                self._folder.add(f"{folder}/records/{digest}.json", entry.value)
            records[kind] = {"value": digest, "store": entry.store, "written_ms": entry.written_ms}
        header = {"format": FORMAT, "action": change.action, "at": to_iso(now_ms())}
        content = orjson.dumps(header | {"records": records})
        return self._folder.add(f"{folder}/journal/{change.number:08}.json", content)

    def mark_delivered(self, family: str, name: str, number: int, topic_id: str) -> None:
        self._folder.add(
            f"{family}/{_quoted(name)}/journal/{number:08}.on-{_quoted(topic_id)}", b""
        )

    def _order(self, model: str) -> dict[str, int]:
        """Each version's position. File times are whole seconds on S3, and copying resets them."""
        markers = _numbered_files(self.root / MODELS / _quoted(model) / "order", "-")
        return {name: number for number, name in markers}

    def _append_to_order(self, model: str, version: str) -> None:
        number = max(self._order(model).values(), default=0) + 1
        self._folder.add(f"{MODELS}/{_quoted(model)}/order/{number:08}-{_quoted(version)}", b"")

    def _version_path(self, model: str, version: str) -> Location:
        return self.root / _version_folder(model, version)

    def _read_json(self, path: Location) -> dict[str, Any]:
        try:
            content = dict(orjson.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise InvalidData(f"{path} is damaged: {error}") from None
        if content.get("format") != FORMAT:
            raise InvalidData(f"{path} is from a newer release; this one reads format {FORMAT}")
        return content


def _numbered_files(folder: Location, separator: str) -> list[tuple[int, str]]:
    """The number that each file's name starts with, and the rest of the name."""
    names = (each.path.name.partition(separator) for each in list_folder(folder))
    return [(int(number), rest) for number, _, rest in names if number.isdecimal()]


def _version_folder(model: str, version: str) -> str:
    return f"{MODELS}/{_quoted(model)}/versions/{_quoted(version)}"


def _quoted(name: str) -> str:
    """Escape any name into a single safe folder name."""
    quoted = quote(name, safe="+")
    if len(quoted) > _MAX_NAME_BYTES:
        raise InvalidData(f"the name {name!r} is too long for a folder in the version store")
    return "%2E" + quoted[1:] if quoted.startswith(".") else quoted
