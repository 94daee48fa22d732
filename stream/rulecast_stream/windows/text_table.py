"""`TextTable`: the texts that the codes of some totals stand for."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.windows.text_codes import code_of

_FEW_TEXTS = 2000  # Smaller tables are merged at once.
_TEXTS_PER_SEARCH = 20  # Merging so many costs about as much as one search.


class TextTable:
    """The text of each code. A text has the same code in every dimension and every process."""

    def __init__(self, codes: Indexes, texts: pa.LargeStringArray) -> None:
        self.codes = codes  # Sorted and distinct.
        self.texts = texts  # With secrets masked or hashed.

    @classmethod
    def of(cls, texts: Iterable[str]) -> "TextTable":
        ordered = sorted(set(texts), key=code_of)
        codes = np.array(list(map(code_of, ordered)), np.int64)
        return cls(codes, pa.array(ordered, pa.large_string()))

    @classmethod
    def from_parts(cls, parts: Sequence[tuple[Indexes, pa.Array]]) -> "TextTable":
        """Each part has codes in any order, and their texts."""
        codes = np.concatenate([codes for codes, _ in parts])
        order = codes.argsort()
        codes = codes[order]
        is_first = _is_first(codes)
        texts = pa.concat_arrays([texts for _, texts in parts])
        return cls(codes[is_first], texts.take(order[is_first]))

    @classmethod
    def merge(cls, tables: Sequence["TextTable"]) -> "TextTable":
        tables = list({id(part): part for table in tables for part in table._parts()}.values())
        if len(tables) <= 1:
            return tables[0] if tables else NO_TEXTS
        if (size := sum(len(table.codes) for table in tables)) > _FEW_TEXTS * len(tables):
            return UnmergedTexts(tables, size // _TEXTS_PER_SEARCH)
        return _merge_now(tables)

    @property
    def most_bytes(self) -> int:
        """At least the size of its texts."""
        return int(self.texts.nbytes)

    def _parts(self) -> Sequence["TextTable"]:
        return [self]

    def get(self, code: int) -> str | None:
        at = int(self.codes.searchsorted(code))
        return self.texts[at].as_py() if at < len(self.codes) and self.codes[at] == code else None

    def only(self, codes: Indexes) -> "TextTable":
        """The texts of those of `codes` that have one."""
        if not len(self.codes):
            return self
        codes = np.sort(codes)
        at = self.codes[:-1].searchsorted(codes)
        at = at[(self.codes[at] == codes) & _is_first(codes)]
        return (
            self if len(at) == len(self.codes) else TextTable(self.codes[at], self.texts.take(at))
        )


class UnmergedTexts(TextTable):
    """Several tables that act as one. Of a busy step's texts, only a few are ever asked for.

    They are merged once more than `searches` would have been made, or when they are read whole.
    """

    def __init__(self, tables: Sequence[TextTable], searches: int) -> None:
        self._tables, self._searches = tables, searches

    @property
    def codes(self) -> Indexes:  # type: ignore[override]
        return self._merged().codes

    @property
    def texts(self) -> pa.LargeStringArray:
        return self._merged().texts

    @property
    def most_bytes(self) -> int:
        return sum(table.most_bytes for table in self._tables)

    def get(self, code: int) -> str | None:
        found = (table.get(code) for table in self._to_search(1))
        return next((text for text in found if text is not None), None)

    def only(self, codes: Indexes) -> TextTable:
        tables = self._to_search(1 + len(codes) // _TEXTS_PER_SEARCH)
        return _merge_now([table.only(codes) for table in tables])

    def _parts(self) -> Sequence[TextTable]:
        return self._tables

    def _to_search(self, searches: int) -> Sequence[TextTable]:
        self._searches -= searches * len(self._tables)
        return self._tables if self._searches >= 0 else [self._merged()]

    def _merged(self) -> TextTable:
        self._tables = [_merge_now(self._tables)]
        return self._tables[0]


def _merge_now(tables: Sequence[TextTable]) -> TextTable:
    if len(tables) == 1:
        return tables[0]
    return TextTable.from_parts([(table.codes, table.texts) for table in tables])


NO_TEXTS = TextTable.of([])


def _is_first(ordered: Indexes) -> Mask:
    is_first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first
