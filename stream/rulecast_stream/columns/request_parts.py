"""Reading one text as a URL's route or punctuation, or as a user agent's family."""

import re
import string

ID = "{id}"
WILDCARD = "/*"  # Ends a listed route that stands for all routes under it.
NO_FAMILY = "-"
BEFORE_CRAWLER = "compatible;"
IN_EVERY_BROWSER = frozenset(("Mozilla", "AppleWebKit", "Gecko", "Version", "Mobile", "like"))
CONTROL = "control"
# `+` stands for a space, and `%` starts an escape.
_SINGLE_MARKS = [mark for mark in string.punctuation if mark not in "+%"]
MARKS = (*_SINGLE_MARKS, *(2 * mark for mark in _SINGLE_MARKS), CONTROL)

_METHOD_AND_ORIGIN = re.compile(r"\A(?:[A-Z]+ )?(?:[A-Za-z]+://[^/?#]*)?")
_PROTOCOL = re.compile(r" HTTP/[0-9](?:\.[0-9])?\Z")
_PATH = re.compile(r"[^?#]*")
_WORD = re.compile(r"[A-Za-z0-9_%-]+")
_DIGIT = re.compile(r"[0-9]")
_ESCAPE = re.compile(r"%(?:25)*([0-9A-Fa-f]{2})")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_NAME = re.compile(r"[A-Za-z](?:[A-Za-z0-9_-]*[A-Za-z])?")
_COMMENT_OR_VERSION = re.compile(r"\([^)]*\)?|/[^ (]*")
_LOWER_CASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def lower_ascii(text: str) -> str:
    """What `ignore_case` compares. Unicode's case rules differ between languages and versions."""
    return text.lower() if text.isascii() else text.translate(_LOWER_CASE)


def route_of(url: str) -> str:
    path = _PATH.findall(_target(url))[0]
    return _WORD.sub(_mask_id, path) or "/"


def punctuation_of(url: str) -> list[str]:
    """The marks in a URL's data, in the order of `MARKS`. Its own separators are not data."""
    target = _target(url)
    # Some logs keep the query in a field of its own.
    path, _, query = (target if target.startswith(("/", "?")) else "?" + target).partition("?")
    parts = [*path.split("/"), *(pair.replace("=", " ", 1) for pair in query.split("&"))]
    data = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), " ".join(parts))
    return [mark for mark in MARKS[:-1] if mark in data] + [CONTROL] * bool(_CONTROL.search(data))


def family_of(agent: str) -> str:
    if crawler := _NAME.search(agent.partition(BEFORE_CRAWLER)[2]):
        return crawler[0]
    names: list[str] = _NAME.findall(_COMMENT_OR_VERSION.sub(" ", agent)) or [NO_FAMILY]
    return next((name for name in names if name not in IN_EVERY_BROWSER), names[0])


def _target(url: str) -> str:
    """The path and query of a whole URL, or of a request line such as "GET /a HTTP/1.1"."""
    return _METHOD_AND_ORIGIN.sub("", _PROTOCOL.sub("", url), count=1)


def _mask_id(word: re.Match[str]) -> str:
    return ID if len(_DIGIT.findall(word[0])) >= min(2, len(word[0])) else word[0]
