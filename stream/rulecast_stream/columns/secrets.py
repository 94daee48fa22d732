"""Which fields carry credentials, and copying values without them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import orjson

DEFAULT_SECRET_FIELDS = (
    "password",
    "passwd",
    "authorization",
    "proxy-authorization",
    "cookie",
    "cookies",
    "set-cookie",
    "token",
    "access_token",
    "refresh_token",
    "id_token",
    "secret",
    "client_secret",
    "api_key",
    "x-api-key",
)


class Secrets:
    """Matches a path that has one of the names as a key, or as a run of keys.

    Letter case is ignored, and so are `-` and `_`: `api_key` also covers `apiKey`.
    """

    def __init__(self, names: Iterable[str] = DEFAULT_SECRET_FIELDS) -> None:
        names = list(names)
        self._pattern = re.compile(rf"(?:^|\.)(?:{_any_of(names)})(?=\.|\Z)", re.IGNORECASE)
        last_keys = (orjson.dumps(name.rpartition(".")[2])[1:-1].decode() for name in names)
        self._maybe_in_json = re.compile(rf'[."](?:{_any_of(last_keys)})[."]', re.IGNORECASE)

    def __contains__(self, field: str) -> bool:
        return self._pattern.search(field) is not None

    def root_of(self, field: str) -> str:
        """The path up to its secret key: the keys below that can be secrets themselves."""
        found = self._pattern.search(field)
        return field[: found.end()] if found else field

    def may_be_in(self, json_text: str) -> bool:
        """Whether JSON text with no needless escapes could hold a secret key."""
        return self._maybe_in_json.search(json_text) is not None

    def to_json(self, value: Any, field: str) -> bytes:
        """Serialize the value of `field`, leaving out secret keys at any depth, arrays too."""
        # orjson refuses deep nesting and integers past 64 bits, and events can hold both.
        with suppress(orjson.JSONEncodeError):
            encoded = orjson.dumps(value)
            if b"{" not in encoded or not self.may_be_in(encoded.decode()):
                return encoded
        pieces: list[bytes] = []
        pending: list[tuple[Any, str]] = [(value, field)]
        while pending:
            item, path = pending.pop()
            if isinstance(item, _Punctuation):
                pieces.append(item)
            elif isinstance(item, dict | list | tuple):
                pending.extend(reversed(self._expand(item, path)))
            elif type(item) is int:
                pieces.append(str(item).encode())
            else:
                pieces.append(orjson.dumps(item, default=str))
        return b"".join(pieces)

    def _expand(self, container: Any, path: str) -> list[tuple[Any, str]]:
        if isinstance(container, dict):
            brackets = b"{}"
            members = [
                (orjson.dumps(key) + b":", item, inner)
                for key, item in container.items()
                if (inner := f"{path[-_PATH_TAIL_CHARS:]}.{key}") not in self
            ]
        else:
            brackets = b"[]"
            members = [(b"", item, path) for item in container]
        parts: list[tuple[Any, str]] = [(_Punctuation(brackets[:1]), path)]
        for index, (label, item, inner) in enumerate(members):
            parts += (_Punctuation(b"," + label if index else label), path), (item, inner)
        return [*parts, (_Punctuation(brackets[1:]), path)]


def _any_of(names: Iterable[str]) -> str:
    patterns = ("[-_]?".join(map(re.escape, re.split("[-_]", name))) for name in names)
    return "|".join(patterns) or "(?!)"


# A secret's name is short, so the end of a path is all that a deeper match can need.
_PATH_TAIL_CHARS = 200


class _Punctuation(bytes):
    """JSON text that is already serialized, as opposed to a value still to serialize."""


DEFAULT_SECRETS = Secrets()
