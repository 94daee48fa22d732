"""Finding values that differ from a text in the rules only in case, spaces or encoding."""

from collections.abc import Iterable
from itertools import islice
from unicodedata import normalize

from rulecast_stream.core.text import shorten
from rulecast_stream.rules.document import MEMBERSHIPS, SEARCHES, Document

_SEARCHES_TRIED = 100  # In each field.


class Lookalikes:
    """`found` holds, for each field, a text of the rules and its first near miss."""

    def __init__(self, document: Document) -> None:
        self.found: dict[str, tuple[str, str]] = {}
        self._listed: dict[str, set[str]] = {}
        self._searched: dict[str, dict[str, None]] = {}
        for each in document.conditions:
            if each.operator in MEMBERSHIPS:
                self._listed.setdefault(each.field, set()).update(each.texts)
            elif each.operator in SEARCHES and not each.texts[0].isascii():
                self._searched.setdefault(each.field, {})[each.texts[0]] = None
        self._by_normal_form = {
            field: {_normal_form(text): text for text in sorted(texts)}
            for field, texts in self._listed.items()
        }

    @property
    def fields(self) -> list[str]:
        """The fields in which none has been found yet."""
        return [field for field in self._listed | self._searched if field not in self.found]

    def check(self, field: str, texts: Iterable[str]) -> None:
        listed, by_normal_form = self._listed.get(field, ()), self._by_normal_form.get(field, {})
        searched = list(islice(self._searched.get(field, ()), _SEARCHES_TRIED))
        for text in texts:
            expected = None if text in listed else by_normal_form.get(_normal_form(text))
            if expected is None and not text.isascii():
                composed = normalize("NFC", text)
                missed = (each for each in searched if each not in text)
                expected = next(
                    (each for each in missed if normalize("NFC", each) in composed), None
                )
            if expected is not None:
                self.found[field] = expected, text
                return


def encoding_note(expected: str, found: str) -> str:
    """A note for a message, if the two texts would print alike."""
    if expected not in found and normalize("NFC", expected) in normalize("NFC", found):
        codes = (
            shorten(each).encode("ascii", "backslashreplace").decode() for each in (expected, found)
        )
        return f" (the accents are encoded differently: {' and '.join(codes)})"
    return ""


def _normal_form(text: str) -> str:
    """Ignores case, padding, a trailing ".0" and leading zeros, which spreadsheets change."""
    plain = normalize("NFKC", text).casefold().strip().removesuffix(".").removesuffix(".0")
    return plain.lstrip("0") or "0" if plain.isdigit() else plain
