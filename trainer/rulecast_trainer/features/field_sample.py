"""One field's values in the training sample, as numbers, lengths and categories."""

from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.columns import Columns, Floats, Indexes, Mask
from rulecast_stream.columns.kernels.cells import ARRAY, FALSE, NUMBER, STRING, TRUE
from rulecast_stream.columns.request_columns import read_texts
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.rules.formatting import MAX_QUOTED_CHARS
from rulecast_trainer.features.support import FEW_EVENTS

Value = str | int | bool
TextReading = Literal["route", "family"]

# A value that fewer rows had could point to a person, so no document quotes it.
MIN_ROWS_TO_QUOTE = 20
_FEW_SHARE = 0.05


class FieldSample:
    """Each view is computed on first use. Rows are in time order. Categories follow `of`."""

    def __init__(
        self,
        columns: Columns,
        field: str,
        secrets: Secrets = DEFAULT_SECRETS,
        of: TextReading | None = None,
    ) -> None:
        self.of = of
        self.columns = columns
        self.field = field
        self.secrets = secrets
        self.kinds = columns.kinds[columns.slots[field]]
        self.present: Mask = columns.present(field)
        self.count = int(self.present.sum())

    def kind_share(self, *kinds: int) -> float:
        """The share of these JSON kinds among the rows that have the field."""
        return sum(int(np.count_nonzero(self.kinds == kind)) for kind in kinds) / max(self.count, 1)

    @property
    def is_array(self) -> bool:
        return self.kind_share(ARRAY) > 0.5

    @cached_property
    def numbers(self) -> Floats:
        """The numeric values; other rows are skipped."""
        return _drop_nan(self.columns.as_numbers(self.field))

    @cached_property
    def lengths(self) -> Floats:
        """The lengths of strings and arrays; other rows are skipped."""
        has_any = self.kind_share(STRING, ARRAY) > 0
        return _drop_nan(self.columns.as_lengths(self.field)) if has_any else np.empty(0)

    @cached_property
    def distinct_numbers(self) -> Floats:
        return np.unique(self.numbers)

    @property
    def codes(self) -> Indexes:
        """Each row's category code, 0 for the commonest; -1 where there is no text."""
        return self._dictionary[0]

    @property
    def counts(self) -> Indexes:
        """The number of rows with each code, in descending order."""
        return self._dictionary[1]

    def texts(self, codes: Indexes) -> list[str]:
        texts: list[str] = self._dictionary[2].take(codes.astype(np.int64)).to_pylist()
        return texts

    def common_texts(self, limit: int) -> list[str]:
        return self.texts(np.arange(min(self.ordinary_values, limit)))

    @cached_property
    def ordinary_values(self) -> int:
        """The number of distinct values, less the rare ones if few events have those."""
        common = int(np.count_nonzero(self.counts >= MIN_ROWS_TO_QUOTE))
        few = max(FEW_EVENTS, _FEW_SHARE * self.count)
        return common if common and self.counts[common:].sum() <= few else len(self.counts)

    def quotable_values(self, limit: int) -> dict[int, Value]:
        """The commonest values that a document may quote, by code, in the events' JSON type."""
        codes = np.flatnonzero(self.counts[:limit] >= MIN_ROWS_TO_QUOTE)
        are_booleans, are_numbers = self.kind_share(TRUE, FALSE) == 1, self.kind_share(NUMBER) == 1
        return {
            code: text == "true" if are_booleans else int(text) if are_numbers else text
            for code, text in zip(codes.tolist(), self.texts(codes), strict=True)
            if is_quotable(text, self.field, self.secrets)
        }

    @cached_property
    def _dictionary(self) -> tuple[Indexes, Indexes, pa.Array]:
        encoded = pc.dictionary_encode(texts_of(self.columns, self.field, self.of))
        codes = encoded.indices.fill_null(-1).to_numpy()
        counts = np.bincount(codes[codes >= 0], minlength=len(encoded.dictionary))
        order = np.argsort(-counts, kind="stable")
        by_frequency = np.append(np.argsort(order), -1)[codes]
        return by_frequency, counts[order], encoded.dictionary.take(order)


def texts_of(columns: Columns, field: str, of: TextReading | None) -> pa.LargeStringArray:
    return read_texts(columns, field, of) if of else columns.as_texts(field)


def is_quotable(text: str, field: str, secrets: Secrets) -> bool:
    return len(text) <= MAX_QUOTED_CHARS and secrets.can_quote(text, field)


def _drop_nan(values: Floats) -> Floats:
    return values[~np.isnan(values)]
