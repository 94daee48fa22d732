"""What the sampled events hold in one field."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats, Indexes, Mask
from rulecast_stream.columns.kernels.cells import ARRAY, FALSE, NUMBER, STRING, TRUE
from rulecast_stream.rules.reasons import MAX_QUOTED_CHARS

Value = str | int | bool

# A value that fewer rows had could point to a person, so no document quotes it.
MIN_ROWS_TO_QUOTE = 20


class FieldSample:
    """Each reading is made when it is first asked for. Rows are in the order of time."""

    def __init__(self, columns: Columns, field: str) -> None:
        self.columns = columns
        self.field = field
        self.kinds = columns.kinds[columns.slots[field]]
        self.present: Mask = columns.present(field)
        self.count = int(self.present.sum())

    def share_of(self, *kinds: int) -> float:
        """Among the rows that have the field."""
        return sum(int(np.count_nonzero(self.kinds == kind)) for kind in kinds) / max(self.count, 1)

    @property
    def is_array(self) -> bool:
        return self.share_of(ARRAY) > 0.5

    @cached_property
    def numbers(self) -> Floats:
        """Of the rows that hold one."""
        return _known(self.columns.as_numbers(self.field))

    @cached_property
    def lengths(self) -> Floats:
        """Of the rows that have one."""
        has_any = self.share_of(STRING, ARRAY) > 0
        return _known(self.columns.as_lengths(self.field)) if has_any else np.empty(0)

    @cached_property
    def distinct_numbers(self) -> Floats:
        return np.unique(self.numbers)

    @property
    def codes(self) -> Indexes:
        """Each row's text, numbered from the commonest; -1 where there is none."""
        return self._texts[0]

    @property
    def counts(self) -> Indexes:
        """The rows of each text, from the commonest."""
        return self._texts[1]

    def texts(self, codes: Indexes) -> list[str]:
        return [self._texts[2][code].as_py() for code in codes.tolist()]

    def quotable(self, limit: int) -> dict[int, Value]:
        """The commonest values that a document may name, by code, as the events spell them."""
        codes = np.flatnonzero(self.counts[:limit] >= MIN_ROWS_TO_QUOTE)
        are_booleans, are_numbers = self.share_of(TRUE, FALSE) == 1, self.share_of(NUMBER) == 1
        return {
            code: text == "true" if are_booleans else int(text) if are_numbers else text
            for code, text in zip(codes.tolist(), self.texts(codes), strict=True)
            if len(text) <= MAX_QUOTED_CHARS
        }

    @cached_property
    def _texts(self) -> tuple[Indexes, Indexes, pa.Array]:
        encoded = pc.dictionary_encode(self.columns.as_texts(self.field))
        codes = encoded.indices.fill_null(-1).to_numpy()
        counts = np.bincount(codes[codes >= 0], minlength=len(encoded.dictionary))
        order = np.argsort(-counts, kind="stable")
        return (
            np.append(np.argsort(order), -1)[codes],
            counts[order],
            encoded.dictionary.take(order),
        )


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]
