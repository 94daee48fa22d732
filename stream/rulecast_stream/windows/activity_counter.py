"""Adding batches of events up into `Activity`."""

from collections.abc import Sequence
from ipaddress import ip_network

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.columns import Columns, Indexes, Mask
from rulecast_stream.columns.request_columns import read_punctuation, read_texts
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.rules.document import Document
from rulecast_stream.rules.evaluator import Evaluator
from rulecast_stream.windows import dimensions as dim
from rulecast_stream.windows.activity import Activity, TextTable
from rulecast_stream.windows.dimensions import ABSENT, Layout, bucket_of
from rulecast_stream.windows.text_codes import code_of


class ActivityCounter:
    """Running totals of the events of one partition or file. `documents` give the rule hits."""

    def __init__(
        self, layout: Layout, documents: Sequence[Document] = (), secrets: Secrets = DEFAULT_SECRETS
    ) -> None:
        self.layout = layout
        self._rules = [(document, Evaluator(document)) for document in documents]
        ruled = (field for document in documents for field in document.fields)
        self.fields = tuple(dict.fromkeys([*layout.field_of.values(), *layout.sum_fields, *ruled]))
        self._secrets = secrets
        self._parts: list[Activity] = []

    def add(
        self,
        columns: Columns,
        times_ms: Indexes,
        keep: Mask | None = None,
        offsets: Indexes | None = None,
        source: str = "",
        partition: int = 0,
    ) -> None:
        """Count the rows that `keep` selects and whose time is not negative.

        `columns` must include `fields`. `source`, a topic or a file, `partition` and `offsets`
        say where each row lies.
        """
        texts = {code_of(source): source}

        def encode(values: pa.Array) -> Indexes:
            encoded = values.dictionary_encode()
            distinct = encoded.dictionary.to_pylist()
            texts.update((code_of(text), text) for text in distinct)
            codes = np.array([*map(code_of, distinct), ABSENT], np.int64)
            found: Indexes = codes[encoded.indices.fill_null(-1).to_numpy()]
            return found

        codes = {}
        for name, field in self.layout.field_of.items():
            if name in (dim.LATENCY, dim.SIZE):
                codes[name] = bucket_of(columns.as_numbers(field))
            elif name in (dim.STATUS, dim.FAILED):
                status = np.nan_to_num(columns.as_numbers(field), nan=ABSENT).astype(np.int64)
                codes[name] = status if name == dim.STATUS else (status // 100 == 4) * 1
            elif name == dim.MARKS:
                codes[name] = read_punctuation(columns, field)
            elif name in (dim.ROUTE, dim.AGENT):
                codes[name] = encode(
                    read_texts(columns, field, "route" if name == dim.ROUTE else "family")
                )
            elif name == dim.NETWORK:
                addresses = columns.as_texts(field).dictionary_encode()
                blocks = pa.array(map(_network_of, addresses.dictionary.to_pylist()), pa.string())
                codes[name] = encode(blocks.take(addresses.indices))
            else:
                codes[name] = encode(columns.as_texts(field))
        hits = np.full(columns.rows, None)
        for document, evaluator in self._rules:
            verdicts = evaluator.evaluate(columns, times_ms)
            rows = np.flatnonzero(verdicts.flagged)
            for row, matched in zip(rows, verdicts.matched_by_row(rows), strict=True):
                hits[row] = f"{document.model}/{document.rules[matched[0]].id}"
        codes[dim.RULE] = encode(pa.array(hits, pa.string()))
        examples = np.empty((columns.rows, 3), np.int64)
        examples[:, :2] = code_of(source), partition
        examples[:, 2] = np.arange(columns.rows) if offsets is None else offsets
        known = sorted(texts)
        part = Activity(
            times_ms - times_ms % self.layout.step_ms,
            codes,
            np.ones(columns.rows, np.int64),
            examples,
            {field: np.nan_to_num(columns.as_numbers(field)) for field in self.layout.sum_fields},
            TextTable(np.array(known), pa.array(map(texts.get, known), pa.large_string())),
        )
        self._parts.append(part.take((times_ms >= 0) & (True if keep is None else keep)))

    def drain(self) -> Activity:
        """Return the totals since the last drain, and reset them."""
        parts, self._parts = self._parts, []
        return Activity.concatenate(parts)


def _network_of(address: str) -> str | None:
    try:
        return str(ip_network(f"{address}/{48 if ':' in address else 24}", strict=False))
    except ValueError:
        return None
