"""Finding the archived rows that were written again after a crash."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulecast_stream.archive.format import IDENTITY, OFFSET, PARTITION, TOPIC
from rulecast_stream.columns.columns import Mask


class OffsetRange(NamedTuple):
    """The offsets that some rows have in one partition. Only runs that overlap can repeat."""

    topic: str
    partition: int
    first_offset: int
    last_offset: int
    rises: bool  # From each row to the next.


def offset_ranges_of(identities: pa.Table) -> list[OffsetRange]:
    """One for each partition that has rows."""
    topics = identities[TOPIC].combine_chunks()
    topics = topics if pa.types.is_dictionary(topics.type) else pc.dictionary_encode(topics)
    codes, partitions, offsets = (
        column.cast(pa.int64()).fill_null(-1).to_numpy()
        for column in (topics.indices, identities[PARTITION], identities[OFFSET])
    )
    streams = (codes << 32) + partitions
    if not len(streams):
        return []
    # A partition's rows come in stretches, and all the work on single rows ends here.
    breaks = (streams[1:] != streams[:-1]) | (offsets[1:] <= offsets[:-1])
    starts = np.flatnonzero(np.r_[True, breaks])
    lows, highs = offsets[starts], offsets[np.r_[starts[1:], 0] - 1]
    order = np.argsort(streams[starts], kind="stable")
    runs = []
    for same in np.split(order, np.flatnonzero(np.diff(streams[starts[order]])) + 1):
        row, low, high = starts[same[0]], lows[same], highs[same]
        stream, rises = (topics[row].as_py() or "", int(partitions[row])), low[1:] > high[:-1]
        runs.append(OffsetRange(*stream, int(low.min()), int(high.max()), bool(rises.all())))
    return runs


def overlapping(runs: Sequence[Sequence[OffsetRange]]) -> list[set[int]]:
    """For each group of rows, given by its runs, the other groups that it may share rows with."""
    found: list[set[int]] = [set() for _ in runs]
    reaching: list[tuple[OffsetRange, int]] = []
    for run, group in sorted((run, group) for group, own in enumerate(runs) for run in own):
        reaching = [
            (other, holder)
            for other, holder in reaching
            if other[:2] == run[:2] and other.last_offset >= run.first_offset
        ]
        for _, holder in reaching:
            found[group].add(holder)
            found[holder].add(group)
        reaching.append((run, group))
    return found


def first_occurrences(identities: pa.Table, earlier: Iterable[pa.Table] = ()) -> Mask:
    """Which rows are neither among the `earlier` ones nor earlier in the table itself."""
    rows = _uniform(identities)
    numbered = rows.append_column("row", pa.array(np.arange(len(rows))))
    fresh = numbered.group_by(rows.column_names).aggregate([("row", "min")])
    for table in earlier:
        fresh = fresh.join(_uniform(table), rows.column_names, join_type="left anti")
    mask = np.zeros(len(rows), np.bool_)
    mask[fresh["row_min"].to_numpy()] = True
    return mask


def _uniform(rows: pa.Table) -> pa.Table:
    """The same types whichever tool wrote the file, and no nulls, which a join never matches."""
    return pa.table(
        {
            name: rows[name].cast(pa.string())
            if name == TOPIC
            else rows[name].cast(pa.int64()).fill_null(-1)
            for name in IDENTITY
            if name in rows.column_names
        }
    )
