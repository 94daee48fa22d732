"""Adding batches of events up into `Activity`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rulecast_stream.columns.columns import Columns, Floats, Indexes, Mask
from rulecast_stream.columns.secrets import DEFAULT_SECRETS, Secrets
from rulecast_stream.rules.document import Document
from rulecast_stream.windows.activity import EXAMPLE_ITEMS, NO_ACTIVITY, SUM_DECIMALS, Activity
from rulecast_stream.windows.coarsening import MAX_STEP_ROWS, ORIGIN, TEXT_BYTES_PER_ROW, coarsen
from rulecast_stream.windows.dimensions import ABSENT, Layout
from rulecast_stream.windows.group_by import GroupBy, dictionary_encode
from rulecast_stream.windows.readers.events import DimensionReader
from rulecast_stream.windows.text_codes import code_of
from rulecast_stream.windows.text_table import NO_TEXTS, TextTable
from rulecast_stream.windows.totals import LARGEST_NUMBER

_MAX_EXPECTED_ROWS = 250_000  # The next drain is taken to be as large as the last, up to this.


class ActivityCounter:
    """Running totals of events. `documents` give the rule hits, whatever their `topics`.

    A step with more than `max_rows` rows is coarsened, and `coarsened_rows` counts the rows that
    this merged away. Steps are held until they are drained. No row mixes sources or partitions.
    """

    _texts: TextTable  # Those that the encoders have handed over.

    def __init__(
        self,
        layout: Layout,
        documents: Sequence[Document] = (),
        secrets: Secrets = DEFAULT_SECRETS,
        max_rows: int = MAX_STEP_ROWS,
    ) -> None:
        self.layout = layout
        self.coarsened_rows = 0
        self._reader = DimensionReader(layout, documents, secrets)
        self._dimensions = [*self._reader.dimensions, ORIGIN]
        self.fields = tuple(dict.fromkeys([*self._reader.fields, *layout.sum_fields]))
        self._secrets, self._hash_key = secrets, secrets.keyed_hash.key
        self._max_rows = max_rows
        self._rule_texts = TextTable.of(self._reader.rule_texts)
        self._clear()

    def add(
        self,
        columns: Columns,
        times_ms: Indexes,
        keep: Mask | None = None,
        offsets: Indexes | None = None,
        source: str = "",
        partition: int | Indexes = 0,
    ) -> None:
        """Count the rows that `keep` selects and whose time is not negative.

        `columns` must include `fields`. `source`, a topic or a file, `partition` and `offsets`
        say where each row lies.
        """
        wanted = times_ms >= 0 if keep is None else (times_ms >= 0) & keep
        if not wanted.any():
            return
        if self._hash_key != self._secrets.keyed_hash.key:
            self._hash_key = self._secrets.keyed_hash.key
            for encoder in self._reader.encoders:
                encoder.forget()
        codes = self._reader.read(columns, times_ms, wanted)
        self._sources.add(source := source.encode(errors="replace").decode())
        codes[ORIGIN] = np.asarray(code_of(source) ^ partition)
        keys = np.empty((1 + len(self._dimensions), columns.rows), np.int64)
        keys[0] = times_ms // self.layout.step_ms * self.layout.step_ms
        for column, name in enumerate(self._dimensions, 1):
            keys[column] = codes.get(name, ABSENT)
        examples = np.empty((columns.rows, EXAMPLE_ITEMS), np.int64)
        examples[:, 0], examples[:, 1] = code_of(source), partition
        examples[:, 2] = np.arange(columns.rows) if offsets is None else offsets
        sums = [self._read_sum(columns, field) for field in self.layout.sum_fields]
        self._groups.add(keys, [wanted], sums, examples, wanted)
        if len(self._groups) > self._checked_rows or self._text_bytes() > self._checked_bytes:
            self._apply_cap()

    def drain(self) -> Activity:
        """Return the totals since the last drain, and reset them."""
        if not len(self._groups):
            return NO_ACTIVITY
        activity = self._coarsened(self._totals())
        self._clear(min(len(activity) * 9 // 8, _MAX_EXPECTED_ROWS))
        return replace(activity, codes={name: activity[name] for name in self._reader.dimensions})

    def _read_sum(self, columns: Columns, field: str) -> Floats:
        if field in self._secrets:
            return np.zeros(columns.rows)
        return columns.as_numbers(field).clip(-LARGEST_NUMBER, LARGEST_NUMBER).round(SUM_DECIMALS)

    def _totals(self) -> Activity:
        tables = self._texts, self._rule_texts, TextTable.of(self._sources)
        parts = [(table.codes, table.texts) for table in tables]
        parts += (part for encoder in self._reader.encoders for part in encoder.drain())
        self._texts = TextTable.from_parts(parts)
        summed = self.layout.sum_fields
        return Activity.from_groups(self._groups, self._dimensions, summed, self._texts)

    def _coarsened(self, activity: Activity) -> Activity:
        coarse = coarsen(activity, self._max_rows)
        self.coarsened_rows += len(activity) - len(coarse)
        return coarse if coarse is activity else coarse.merged(self._dimensions)

    def _apply_cap(self) -> None:
        totals = self._totals()
        if (coarse := self._coarsened(totals)) is not totals:
            self._clear()
            self._texts = coarse.texts
            coarse.add_to(self._groups, self._dimensions)
        # The next check comes when a step may be full, but not so soon that checks take over.
        fullest = int(np.bincount(dictionary_encode(coarse.starts_ms)[1]).max())
        self._checked_rows = len(coarse) + max(self._max_rows - fullest, len(coarse) // 8)
        self._checked_bytes = self._text_bytes() + self._max_rows * TEXT_BYTES_PER_ROW // 2

    def _text_bytes(self) -> int:
        added = sum(encoder.text_bytes for encoder in self._reader.encoders)
        return int(self._texts.texts.nbytes) + added

    def _clear(self, expected_rows: int = 0) -> None:
        width, sums = 1 + len(self._dimensions), len(self.layout.sum_fields)
        self._groups = GroupBy(width, 1, sums, EXAMPLE_ITEMS, expected_rows)
        self._texts = NO_TEXTS
        self._sources: set[str] = set()
        self._checked_rows = self._max_rows
        self._checked_bytes = self._max_rows * TEXT_BYTES_PER_ROW
