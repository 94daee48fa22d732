"""Finding values that differ from a text in the rules only in case, spaces or encoding."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from unicodedata import normalize

from rulecast_stream.columns.request_columns import Part
from rulecast_stream.core.text import shorten
from rulecast_stream.rules.document import Condition, Document

_SEARCHES_TRIED = 100  # In each field.
_SEPARATOR = "\ud800"  # No event or rule can hold it, as they can a NUL.
_ANCHORED = "starts with", "ends with"


def compared_part(condition: Condition) -> Part | None:
    """What the condition's texts are compared with, if they are texts."""
    is_text = condition.reading in ("text", "route", "family")
    return Part(condition.field, condition.of, condition.ignore_case) if is_text else None


class Lookalikes:
    """For each part: the rules' texts that some value matched, and each one's first near miss."""

    def __init__(self, document: Document) -> None:
        self.matched: dict[Part, set[str]] = defaultdict(set)
        self.near: dict[Part, dict[str, str]] = defaultdict(dict)
        self._listed: dict[Part, set[str]] = {}
        # What must come before and after each text.
        self._searched: dict[Part, dict[str, tuple[str, str]]] = {}
        for each in document.conditions:
            if not (part := compared_part(each)):
                continue
            if each.has_list:
                self._listed.setdefault(part, set()).update(each.compared_texts)
            else:
                start, end = (_SEPARATOR * (each.operator == word) for word in _ANCHORED)
                self._searched.setdefault(part, {})[each.compared_texts[0]] = start, end
        self._by_normal_form = {
            part: {_normal_form(text): text for text in sorted(texts)}
            for part, texts in self._listed.items()
        }

    @property
    def parts(self) -> list[Part]:
        return list(self._listed | self._searched)

    def add_matches(self, part: Part, texts: Iterable[str]) -> None:
        self.matched[part] |= self._listed.get(part, set()).intersection(texts)

    def check(self, part: Part, texts: Sequence[str]) -> None:
        if listed := self._listed.get(part):
            self.add_matches(part, texts)
            for text in texts:
                if text not in listed:
                    expected = self._by_normal_form[part].get(_normal_form(text))
                    if expected is not None:
                        self.near[part].setdefault(expected, text)
        if part in self._searched:
            self._check_searches(part, texts)

    def merge(self, later: "Lookalikes") -> None:
        for part in self.parts:
            self.matched[part] |= later.matched[part]
            self.near[part] = later.near[part] | self.near[part]

    def _check_searches(self, part: Part, texts: Sequence[str]) -> None:
        joined = "".join(_SEPARATOR + text for text in texts) + _SEPARATOR
        folded = _folded(joined)
        searches = dict(islice(self._searched[part].items(), _SEARCHES_TRIED))
        self.matched[part] |= {text for text, ends in searches.items() if text.join(ends) in joined}
        found = set(map(_folded, self.matched[part]))
        for text, ends in searches.items():
            sought = _folded(text)
            if (sought in found and text.isascii()) or sought.join(ends) not in folded:
                continue
            # A search for "UNION" is not a misspelt one for "reunion".
            word = re.escape(sought.join(ends))
            if not any(ends) and text.isupper():
                word = rf"(?<![a-z]){word}(?![a-z])"
            if texts and (match := re.search(word, folded)) and text not in self.near[part]:
                row = min(folded.count(_SEPARATOR, 0, match.start() + 1), len(texts)) - 1
                if text not in texts[row]:
                    self.near[part][text] = texts[row]


def encoding_note(expected: str, found: str) -> str:
    """A note for a message, if the two texts would print alike."""
    if expected not in found and normalize("NFC", expected) in normalize("NFC", found):
        codes = (
            shorten(each).encode("ascii", "backslashreplace").decode() for each in (expected, found)
        )
        return f" (the accents are encoded differently: {' and '.join(codes)})"
    return ""


def _folded(text: str) -> str:
    return normalize("NFC", text).casefold()


def _normal_form(text: str) -> str:
    """Ignores case, padding, a trailing ".0" and leading zeros, which spreadsheets change."""
    plain = normalize("NFKC", text).casefold().strip().removesuffix(".").removesuffix(".0")
    return plain.lstrip("0") or "0" if plain.isdigit() else plain
