"""`RuleSet`: a rule document, ready to use from Python."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from rulecast_stream.columns.events import parse_event
from rulecast_stream.columns.secrets import DEFAULT_SECRETS
from rulecast_stream.columns.values import Event
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.core.text import NOT_UTF8
from rulecast_stream.rules.document import MAX_BYTES, Document, parse_document
from rulecast_stream.rules.explain import Anomaly, Explainer, Origin

if TYPE_CHECKING:
    from rulecast_stream.columns.columns import Mask
    from rulecast_stream.rules.scoring import ScoringPipeline


class RuleSet:
    """One model's rules. It is immutable, and safe to share between threads."""

    def __init__(self, document: Document) -> None:
        self.document = document

    @staticmethod
    def from_json(text: bytes | str) -> "RuleSet":
        """Read a rule document, or raise `InvalidDocument` naming what is wrong."""
        return RuleSet(parse_document(text))

    @property
    def model(self) -> str:
        return self.document.model

    @property
    def version(self) -> str:
        return self.document.version

    @property
    def about(self) -> dict[str, Any]:
        """What training learned. It never changes a verdict."""
        return self.document.about

    def check(self, event: Event | bytes | str) -> Anomaly | None:
        """Check one event, a dict or JSON. Give None, or the anomaly with its reasons.

        Raises `InvalidEvent` for JSON that is not an object.
        """
        if not isinstance(event, dict):
            event = parse_event(event)
        ids = self._check(event)
        if not ids:
            return None
        matched = [self._indexes[rule_id] for rule_id in ids]
        return self._explainer.explain(event, matched, Origin({}, _content_identity(event)))

    def flags(self, table: Any) -> "Mask":
        """Check each row of an Arrow table or a pandas or Polars frame."""
        from rulecast.table_flags import flag_table

        return flag_table(table, self.document, self._pipeline)

    def to_json(self) -> str:
        """The document, one rule to a line so that it reads and compares well."""
        return _indented(self.document.to_dict()).decode() + "\n"

    def __reduce__(self) -> tuple[type["RuleSet"], tuple[Document]]:
        return RuleSet, (self.document,)

    def __repr__(self) -> str:
        rules = len(self.document.rules)
        return f"RuleSet(model={self.model!r}, version={self.version!r}, rules={rules})"

    @cached_property
    def _check(self) -> Callable[[Event], list[str]]:
        from rulecast_stream.export.python import compile_check

        return compile_check(self.document)

    @cached_property
    def _indexes(self) -> dict[str, int]:
        return {rule.id: index for index, rule in enumerate(self.document.rules)}

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.document)

    @cached_property
    def _pipeline(self) -> "ScoringPipeline":
        from rulecast_stream.rules.scoring import ScoringModel, ScoringPipeline

        return ScoringPipeline([ScoringModel(self.document)])


def load(path: str | os.PathLike[str], *, model: str | None = None) -> RuleSet:
    """Read a rule document from a file, or raise `InvalidDocument` naming what is wrong."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return RuleSet(parse_document(file.read(MAX_BYTES + 1), model))
    except UnicodeDecodeError:
        raise InvalidDocument(f"{path}: {NOT_UTF8}") from None
    except InvalidDocument as error:
        raise InvalidDocument(f"{path}: {error}") from None


def _content_identity(event: Event) -> bytes:
    try:
        return orjson.dumps(event, default=str, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return DEFAULT_SECRETS.to_json(event, "")


def _indented(part: Any, indent: bytes = b"") -> bytes:
    inner = indent + b" "
    if isinstance(part, list) and part and isinstance(part[0], dict):
        lines, brackets = [orjson.dumps(item) for item in part], b"[]"
    elif isinstance(part, dict) and part and len(indent) < 3:
        lines = [orjson.dumps(key) + b": " + _indented(item, inner) for key, item in part.items()]
        brackets = b"{}"
    else:
        return orjson.dumps(part)
    body = b",\n".join(inner + line for line in lines)
    return b"\n".join([brackets[:1], body, indent + brackets[1:]])
