"""Reading every dimension of a layout from a batch of events."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.secrets import Secrets
from rulecast_stream.rules.document import Document
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.dimensions import ABSENT, NUMBER_DIMENSIONS, Layout, bucket_of
from rulecast_stream.windows.outcomes import read_failures
from rulecast_stream.windows.readers.clients import ClientReader
from rulecast_stream.windows.readers.rule_hits import RuleHitReader
from rulecast_stream.windows.readers.texts import hash_whole, read_family, redact
from rulecast_stream.windows.readers.urls import UrlReader
from rulecast_stream.windows.text_encoder import Rewrite, TextEncoder

_READ_APART = NUMBER_DIMENSIONS | {dim.ADDRESS, dim.NETWORK, dim.FORWARDED, dim.ROUTE}
_NUMBERS = dim.STATUS, dim.LATENCY, dim.SIZE
_MAX_STATUS = 999


class DimensionReader:
    """It reads nothing that the archive lacks: a credential, or the number behind a hash."""

    def __init__(self, layout: Layout, documents: Sequence[Document], secrets: Secrets) -> None:
        self._field_of = field_of = {
            name: field
            for name, field in layout.field_of.items()
            if not secrets.is_dropped(field) and not (name in _NUMBERS and field in secrets)
        }
        query = layout.roles.query if dim.ROUTE in field_of else None
        query = None if query and query in secrets else query
        self._urls = (
            UrlReader(field_of[dim.ROUTE], query, secrets) if dim.ROUTE in field_of else None
        )
        self._clients = ClientReader(layout, secrets) if dim.ADDRESS in field_of else None
        self._rules = RuleHitReader(documents) if documents else None
        hide = partial(redact, secrets)
        rewrites: dict[str, list[Rewrite]] = {
            dim.CARD: [hide, partial(hash_whole, secrets)],
            dim.AGENT: [hide, read_family],
        }
        self._texts = {
            name: TextEncoder(rewrites.get(name, [hide]))
            for name in field_of
            if name not in _READ_APART
        }
        self.encoders = list(self._texts.values())
        self.encoders += self._clients.encoders if self._clients else ()
        self.encoders += [self._urls.encoder] if self._urls else []
        self.dimensions = [*layout.field_of, *([dim.RULE] if self._rules else [])]
        self.rule_texts = self._rules.texts if self._rules else []
        ruled = self._rules.fields if self._rules else ()
        self.fields = (*layout.field_of.values(), *filter(None, [query]), *ruled)

    def read(self, columns: Columns, times_ms: Indexes, wanted: Mask) -> dict[str, Indexes]:
        """The codes of the wanted rows. A dimension that is left out is absent in all of them."""
        field_of = self._field_of
        codes = self._clients.read(columns, wanted) if self._clients else {}
        for name, encoder in self._texts.items():
            codes[name] = encoder.encode(columns, field_of[name], wanted)
        if self._urls:
            codes[dim.ROUTE], codes[dim.MARKS] = self._urls.read(columns, wanted)
        for name in field_of.keys() & (dim.LATENCY, dim.SIZE):
            codes[name] = bucket_of(columns.as_numbers(field_of[name]))
        is_failed = np.zeros(columns.rows, np.bool_)
        if dim.STATUS in field_of:
            numbers = columns.as_numbers(field_of[dim.STATUS])
            is_status = (numbers >= 0) & (numbers <= _MAX_STATUS)
            codes[dim.STATUS] = np.where(is_status, numbers, ABSENT).astype(np.int64)
            is_failed = (numbers >= 400) & (numbers < 500)
        if dim.OUTCOME in field_of:
            is_failed |= read_failures(columns, field_of[dim.OUTCOME], codes[dim.OUTCOME])
        codes[dim.FAILED] = is_failed.astype(np.int64)
        if self._rules:
            codes[dim.RULE] = self._rules.read(columns, times_ms)
        return codes
