"""Routes and punctuation, which are the same whether or not a URL's secrets were masked."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.columns.arrow.cells import to_cells
from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.kernels.cells import STRING
from rulecast_stream.columns.masking import mask_columns, suspect_rows
from rulecast_stream.columns.request_columns import Part, read_parts, read_punctuation
from rulecast_stream.columns.request_parts import MARKS
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.windows.dimensions import ABSENT
from rulecast_stream.windows.readers.texts import replace_emails
from rulecast_stream.windows.text_encoder import TextEncoder

_MASK = r"~[0-9a-f]{7,15}\**|\*{3,}"
_MARKS_OF_MASKS = 1 << MARKS.index("~") | 1 << MARKS.index("**")
_DASH = 1 << MARKS.index("-")
_LIKE_AN_ID = "00"  # A route has an id in its place, and it has no punctuation.


class UrlReader:
    def __init__(self, field: str, query_field: str | None, secrets: Secrets) -> None:
        self._field, self._query_field, self._secrets = field, query_field, secrets
        self.encoder = TextEncoder([replace_emails])

    def read(self, columns: Columns, wanted: Mask) -> tuple[Indexes, Indexes]:
        """Each wanted row's route and marks."""
        marks, rows, masked = self._read_marks(columns, self._field, wanted)
        is_plain = wanted & (marks != ABSENT)
        is_plain[rows] = False
        routes = self._encode_routes(columns, is_plain)
        if masked:
            routes[rows] = self._encode_routes(masked, np.ones(len(rows), np.bool_))
        if self._query_field:
            in_query = self._read_marks(columns, self._query_field, wanted)[0]
            marks = np.where(in_query == ABSENT, marks, np.maximum(marks, 0) | in_query)
        return routes, marks

    def _read_marks(
        self, columns: Columns, field: str, wanted: Mask
    ) -> tuple[Indexes, Indexes, Columns | None]:
        """The marks; the rows that may hold a secret or a mask; and their text with neither."""
        marks, slot = read_punctuation(columns, field), columns.slots[field]
        sizes = columns.spans[slot, :, 1] - columns.spans[slot, :, 0]
        marks[(sizes == 0) | ((sizes == 1) & (marks == _DASH))] = ABSENT
        wanted = wanted & (marks != ABSENT)
        is_suspect = wanted & (marks & _MARKS_OF_MASKS != 0)
        is_suspect[suspect_rows(columns, field, wanted, self._secrets)] = True
        if not len(rows := np.flatnonzero(is_suspect)):
            return marks, rows, None
        mask_columns(masked := columns.take(rows, [field]), self._secrets)
        marks[rows] = read_punctuation(_replace_masks(masked), field)
        return marks, rows, masked

    def _encode_routes(self, columns: Columns, wanted: Mask) -> Indexes:
        routes = read_parts(columns.cells, columns.slots, [Part(self._field, "route")])[0]
        return self.encoder.encode(routes, self._field, wanted)


def _replace_masks(columns: Columns) -> Columns:
    if b"~" in columns.text or b"***" in columns.text:
        texts = columns.strings(0).cast(pa.large_binary())
        replaced = pc.replace_substring_regex(texts, _MASK, _LIKE_AN_ID)
        to_cells(replaced, columns).write_to(columns, 0, None)
        columns.kinds[0] = STRING
    return columns
