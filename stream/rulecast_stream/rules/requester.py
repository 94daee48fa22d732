"""Naming the client and the route of a flagged event, in its anomaly and in its reason."""

import re
from functools import lru_cache
from typing import Any

from rulecast_stream.columns.request_parts import route_of
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.columns.values import as_text
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.formatting import cut, quote
from rulecast_stream.rules.reasons import SEARCHED_CHARS
from rulecast_stream.rules.usual import field_in_role

_ADDRESS_OR_ID = re.compile(r"[\w.:~@-]{1,80}", re.ASCII)
_CACHED_VALUES = 1024  # A flood comes from few clients, or goes to few URLs.


def requester_fields(document: Document, secrets: Secrets) -> dict[str, str]:
    """The field that each of the keys "client" and "route" is read from, where there is one."""
    client, url = (field_in_role(document, role) for role in ("client", "url"))
    fields = {}
    if client and not secrets.is_dropped(client):
        fields["client"] = client
    if url and url not in secrets:
        fields["route"] = url
    return fields


def add_requester(
    anomaly: dict[str, Any], key: str, field: str, value: Any, secrets: Secrets
) -> None:
    """Sets the key, and ends the reason with it unless the reason quotes it already."""
    text = value if isinstance(value, str) else as_text(value) if key == "client" else None
    if text:
        anomaly[key], quoted, words = _describe(key, field, text[:SEARCHED_CHARS], secrets)
        if quoted not in anomaly["reason"]:
            anomaly["reason"] += words


@lru_cache(maxsize=_CACHED_VALUES)
def _describe(key: str, field: str, text: str, secrets: Secrets) -> tuple[str, str, str]:
    # Masking comes first: a secret is no longer recognised once its ids are replaced.
    masked = secrets.mask(text, field)
    shown = route_of(masked) if key == "route" else masked
    quoted = quote(shown)
    return cut(shown), quoted, f"; {key} {shown if _ADDRESS_OR_ID.fullmatch(shown) else quoted}"
