"""`Activity`: how many events there were for each time step and combination of values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.windows.dimensions import ABSENT


@dataclass(frozen=True)
class TextTable:
    """The text of each code. A text has the same code in every dimension and every process."""

    codes: Indexes  # Sorted and distinct.
    texts: pa.LargeStringArray  # With secrets masked or hashed.

    @classmethod
    def merge(cls, tables: Sequence["TextTable"]) -> "TextTable":
        tables = list({id(table): table for table in tables}.values())
        if len(tables) <= 1:
            return tables[0] if tables else NO_TEXTS
        codes, firsts = np.unique(np.concatenate([t.codes for t in tables]), return_index=True)
        return cls(codes, pa.concat_arrays([table.texts for table in tables]).take(firsts))

    def get(self, code: int) -> str | None:
        at = int(self.codes.searchsorted(code))
        return self.texts[at].as_py() if at < len(self.codes) and self.codes[at] == code else None


NO_TEXTS = TextTable(np.empty(0, np.int64), pa.array([], pa.large_string()))


@dataclass(frozen=True)
class Activity:
    """A table of mergeable totals. Entities, surges and incidents all read events through it.

    Rows are in no order, and several may have the same key, so readers must depend on neither.
    """

    starts_ms: Indexes  # Of each row's step.
    codes: Mapping[str, Indexes]  # By dimension.
    events: Indexes
    # By row: where one of its events lies, as the number of a topic or file, a partition and an
    # offset or row. The text of that first number is in `texts`.
    examples: Indexes
    sums: Mapping[str, Floats] = field(default_factory=dict)  # By field.
    texts: TextTable = NO_TEXTS

    @classmethod
    def concatenate(cls, parts: Iterable["Activity"]) -> "Activity":
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else NO_ACTIVITY
        dimensions = dict.fromkeys(name for part in parts for name in part.codes)
        summed = dict.fromkeys(name for part in parts for name in part.sums)
        return cls(
            np.concatenate([part.starts_ms for part in parts]),
            {name: np.concatenate([part[name] for part in parts]) for name in dimensions},
            np.concatenate([part.events for part in parts]),
            np.concatenate([part.examples for part in parts]),
            {
                name: np.concatenate([part.sums.get(name, np.zeros(len(part))) for part in parts])
                for name in summed
            },
            TextTable.merge([part.texts for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, dimension: str) -> Indexes:
        """A dimension that these totals lack is `ABSENT` in every row."""
        codes = self.codes.get(dimension)
        return np.full(len(self), ABSENT) if codes is None else codes

    def take(self, rows: Indexes | Mask | slice) -> "Activity":
        return Activity(
            self.starts_ms[rows],
            {name: codes[rows] for name, codes in self.codes.items()},
            self.events[rows],
            self.examples[rows],
            {name: sums[rows] for name, sums in self.sums.items()},
            self.texts,
        )

    def by_step(self) -> Iterator[tuple[int, "Activity"]]:
        """The start and the rows of each step that has any, in time order."""
        ordered = self.take(np.argsort(self.starts_ms, kind="stable"))
        starts_ms, firsts = np.unique(ordered.starts_ms, return_index=True)
        bounds = [*firsts.tolist(), len(self)]
        for index, start_ms in enumerate(starts_ms.tolist()):
            yield start_ms, ordered.take(slice(bounds[index], bounds[index + 1]))


_NO_ROWS = np.empty(0, np.int64)
NO_ACTIVITY = Activity(_NO_ROWS, {}, _NO_ROWS, np.empty((0, 3), np.int64))
