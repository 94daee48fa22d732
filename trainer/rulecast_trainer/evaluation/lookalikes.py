"""Texts that a person would take for one that the rules name, though no condition does."""

from collections.abc import Iterable
from itertools import islice
from unicodedata import normalize

from rulecast_stream.core.text import shorten
from rulecast_stream.rules.document import MEMBERSHIPS, SEARCHES, Document

_SEARCHES_TRIED = 100  # In each field.


class Lookalikes:
    """`found` holds, for each field, a text of the rules and the first that was nearly it."""

    def __init__(self, document: Document) -> None:
        self.found: dict[str, tuple[str, str]] = {}
        self._listed: dict[str, set[str]] = {}
        self._sought: dict[str, dict[str, None]] = {}
        for each in document.conditions:
            if each.operator in MEMBERSHIPS:
                self._listed.setdefault(each.field, set()).update(each.texts)
            elif each.operator in SEARCHES and not each.texts[0].isascii():
                self._sought.setdefault(each.field, {})[each.texts[0]] = None
        self._by_look = {
            field: {_look(text): text for text in sorted(texts)}
            for field, texts in self._listed.items()
        }

    @property
    def fields(self) -> list[str]:
        """Those whose texts are still worth a look."""
        return [field for field in self._listed | self._sought if field not in self.found]

    def look_at(self, field: str, texts: Iterable[str]) -> None:
        listed, by_look = self._listed.get(field, ()), self._by_look.get(field, {})
        sought = list(islice(self._sought.get(field, ()), _SEARCHES_TRIED))
        for text in texts:
            meant = None if text in listed else by_look.get(_look(text))
            if meant is None and not text.isascii():
                composed = normalize("NFC", text)
                missed = (each for each in sought if each not in text)
                meant = next((each for each in missed if normalize("NFC", each) in composed), None)
            if meant is not None:
                self.found[field] = meant, text
                return


def difference(meant: str, found: str) -> str:
    """Words for a message, where the two would look the same in it."""
    if meant not in found and normalize("NFC", meant) in normalize("NFC", found):
        codes = (
            shorten(each).encode("ascii", "backslashreplace").decode() for each in (meant, found)
        )
        return f" (the accents are encoded differently: {' and '.join(codes)})"
    return ""


def _look(text: str) -> str:
    """Without what typing and spreadsheets change: case, spaces, 200.0 for 200, 1234 for 01234."""
    plain = normalize("NFKC", text).casefold().strip().removesuffix(".").removesuffix(".0")
    return plain.lstrip("0") or "0" if plain.isdigit() else plain
