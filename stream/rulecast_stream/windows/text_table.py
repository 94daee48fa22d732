"""`TextTable`: the texts that the codes of some totals stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.columns import Indexes, Mask
from rulecast_stream.windows.text_codes import code_of


@dataclass(frozen=True)
class TextTable:
    """The text of each code. A text has the same code in every dimension and every process."""

    codes: Indexes  # Sorted and distinct.
    texts: pa.LargeStringArray  # With secrets masked or hashed.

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
        tables = list({id(table): table for table in tables}.values())
        if len(tables) <= 1:
            return tables[0] if tables else NO_TEXTS
        return cls.from_parts([(table.codes, table.texts) for table in tables])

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


NO_TEXTS = TextTable.of([])


def _is_first(ordered: Indexes) -> Mask:
    is_first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first
