"""`Activity`: how many events there were for each time step and combination of values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from rulecast_stream.columns.columns import Floats, Indexes, Mask
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.windows.dimensions import ABSENT, NUMBER_DIMENSIONS
from rulecast_stream.windows.group_by import GroupBy, dictionary_encode
from rulecast_stream.windows.packed_arrays import narrowed, pack, unpack
from rulecast_stream.windows.text_table import NO_TEXTS, TextTable

__all__ = ["NO_ACTIVITY", "NO_TEXTS", "Activity", "TextTable"]

# Sums are rounded to this many places, so that the order of adding leaves no trace in them.
SUM_DECIMALS = 6
EXAMPLE_ITEMS = 3

_FEWEST_ENCODED = 512  # Fewer codes are looked up as they are.
_ROWS_AT_ONCE = 10_000  # Their keys stay in the CPU cache.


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

    @classmethod
    def from_groups(
        cls, groups: GroupBy, dimensions: Iterable[str], summed: Iterable[str], texts: TextTable
    ) -> "Activity":
        """The keys of `groups` are the step's start and then the dimensions."""
        starts_ms, *codes = groups.keys
        sums = (pairs[:, 0].round(SUM_DECIMALS) for pairs in groups.sums)
        return cls(
            starts_ms,
            dict(zip(dimensions, codes, strict=True)),
            groups.counts[0],
            groups.examples,
            dict(zip(summed, sums, strict=True)),
            texts,
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Activity":
        """Raises `InvalidData` for bytes that are damaged or of another format."""
        try:
            (dimensions, summed), arrays, text = unpack(data)
            text_codes, text_sizes, starts_ms, events, source, partition, offset, *rest = arrays
            if len(set(map(len, arrays[2:]))) > 1 or len(text_codes) != len(text_sizes):
                raise ValueError("their columns differ in length")
            offsets = pa.py_buffer(np.concatenate([[0], text_sizes.cumsum()]))
            texts = pa.LargeStringArray.from_buffers(len(text_sizes), offsets, pa.py_buffer(text))
            texts.validate(full=True)
            sums = (bits.view(np.float64) for bits in rest[len(dimensions) :])
            return cls(
                starts_ms,
                dict(zip(dimensions, rest[: len(dimensions)], strict=True)),
                events,
                np.column_stack([source, partition, offset]),
                dict(zip(summed, sums, strict=True)),
                TextTable(text_codes, texts),
            )
        except (ValueError, TypeError) as error:
            raise InvalidData(f"stored totals cannot be read: {error}") from error

    def to_bytes(self) -> bytes:
        """The rows in their order, and only the texts that they use."""
        codes = {name: narrowed(column) for name, column in self.codes.items()}
        examples = list(map(narrowed, self.examples.T))
        used = [each.values for name, each in codes.items() if name not in NUMBER_DIMENSIONS]
        table = self.texts.only(np.concatenate([*used, examples[0].values]))
        _, ends, text = table.texts.buffers()
        offsets = np.frombuffer(ends, np.int64, len(table.texts) + 1, 8 * table.texts.offset)
        sums = (np.asarray(each, np.float64).view(np.int64) for each in self.sums.values())
        return pack(
            [list(self.codes), list(self.sums)],
            [
                table.codes,
                np.diff(offsets),
                self.starts_ms,
                self.events,
                *examples,
                *codes.values(),
                *sums,
            ],
            bytes(memoryview(text)[offsets[0] : offsets[-1]]),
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

    def merged(self, dimensions: Iterable[str] | None = None) -> "Activity":
        """One row for each step and combination of `dimensions`, with its least example."""
        names = list(self.codes if dimensions is None else dict.fromkeys(dimensions))
        groups = GroupBy(1 + len(names), 1, len(self.sums), EXAMPLE_ITEMS)
        self.add_to(groups, names)
        return self.from_groups(groups, names, self.sums, self.texts)

    def add_to(self, groups: GroupBy, dimensions: Sequence[str]) -> None:
        """The reverse of `from_groups`."""
        for first in range(0, len(self), _ROWS_AT_ONCE):
            is_whole = len(self) <= _ROWS_AT_ONCE
            part = self if is_whole else self.take(slice(first, first + _ROWS_AT_ONCE))
            keys = [part.starts_ms, *map(part.__getitem__, dimensions)]
            groups.add(keys, [part.events], list(part.sums.values()), part.examples)

    def trimmed(self) -> "Activity":
        """The same rows, with only the texts that they use."""
        used = [codes for name, codes in self.codes.items() if name not in NUMBER_DIMENSIONS]
        used.append(self.examples[:, 0])
        if len(self) >= _FEWEST_ENCODED:
            used = [dictionary_encode(codes)[0] for codes in used]
        return replace(self, texts=self.texts.only(np.concatenate(used)))

    def by_step(self) -> Iterator[tuple[int, "Activity"]]:
        """The start and the rows of each step that has any, in time order."""
        if len(self) and self.starts_ms.min() == self.starts_ms.max():
            yield int(self.starts_ms[0]), self
            return
        ordered = self.take(np.argsort(self.starts_ms, kind="stable"))
        starts_ms, firsts = np.unique(ordered.starts_ms, return_index=True)
        bounds = [*firsts.tolist(), len(self)]
        for index, start_ms in enumerate(starts_ms.tolist()):
            yield start_ms, ordered.take(slice(bounds[index], bounds[index + 1]))


_NO_ROWS = np.empty(0, np.int64)
NO_ACTIVITY = Activity(_NO_ROWS, {}, _NO_ROWS, np.empty((0, EXAMPLE_ITEMS), np.int64))
