"""Finding secrets and e-mail addresses in what was published or stored before they were masked."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.core.errors import InvalidDocument
from rulecast_stream.rules.document import (
    SEARCHES,
    Condition,
    Document,
    parse_document,
)

_MAX_SCHEME_CHARS = 7  # A search for "Bearer " or "Basic " quotes no credential.


def is_learned(document: Document) -> bool:
    return "usual" in document.about


def secret_parts(document: Document, secrets: Secrets) -> dict[str, str]:
    """The parts that quote a secret or were learned from one: a rule's id, "where" or "about".

    Each comes with the field's name, which is fit to print.
    """
    parts = [("where", document.where), *((rule.id, rule.conditions) for rule in document.rules)]
    found = {
        part: each.field
        for part, conditions in parts
        for each in conditions
        if _quotes_secret(each, secrets)
        or (part != "where" and is_learned(document) and each.field in secrets)
    }
    usual = document.about.get("usual")
    for field, entry in usual.items() if isinstance(usual, dict) else ():
        if field in secrets or _holds_secret([field, entry], secrets, field):
            found.setdefault("about", field)
    return {
        secrets.redact(part): secrets.redact(secrets.root_of(field))
        for part, field in found.items()
    }


def file_holds_secret(content: bytes, secrets: Secrets) -> bool:
    """For a stored document, report, record or teacher. An unreadable one shows none."""
    with suppress(InvalidDocument):
        return bool(secret_parts(parse_document(content), secrets))
    with suppress(ValueError, LookupError, TypeError, OSError, EOFError, zipfile.BadZipFile):
        if not zipfile.is_zipfile(io.BytesIO(content)):
            return _holds_secret(orjson.loads(content), secrets)
        with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
            features = orjson.loads(arrays["header"].tobytes())["features"]
        return any(
            each["field"] in secrets or _holds_secret(each, secrets, each["field"])
            for each in features
        )
    return False


def _quotes_secret(condition: Condition, secrets: Secrets) -> bool:
    field, operator = condition.field, condition.operator
    texts = condition.texts if condition.has_list or operator in SEARCHES else []
    if field in secrets:
        harmless_chars = _MAX_SCHEME_CHARS if operator in SEARCHES else 0
        if any(len(text) > harmless_chars for text in texts):
            return True
        return secrets.redact(field) != field
    return secrets.redact(field) != field or _holds_secret(texts, secrets, field)


def _holds_secret(value: Any, secrets: Secrets, field: str = "") -> bool:
    return any(secrets.redact(text, field) != text for text in _texts_in(value))


def _texts_in(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
