"""Finding the archived rows that were written again after a crash."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream.rules.archive_format import IDENTITY, OFFSET, PARTITION, TOPIC
from stream.rules.columns import Mask


class Run(NamedTuple):
    """Offsets of one partition that rise from row to row. Only runs that overlap can repeat."""

    topic: str
    partition: int
    first_offset: int
    last_offset: int
    rises: bool


def runs_of(identities: pa.Table) -> list[Run]:
    """One for each partition that has rows."""
    topics = identities[TOPIC].combine_chunks()
    topics = topics if pa.types.is_dictionary(topics.type) else pc.dictionary_encode(topics)
    codes, partitions, offsets = (
        column.cast(pa.int64()).fill_null(-1).to_numpy()
        for column in (topics.indices, identities[PARTITION], identities[OFFSET])
    )
    streams = (codes << 32) + partitions
    order = np.argsort(streams, kind="stable")
    runs = []
    for same in np.split(order, np.flatnonzero(np.diff(streams[order])) + 1):
        if len(own := offsets[same]):
            stream = topics[same[0]].as_py(), int(partitions[same[0]])
            runs.append(Run(*stream, int(own.min()), int(own.max()), (np.diff(own) > 0).all()))
    return runs


def first_seen(identities: pa.Table, earlier: Iterable[pa.Table] = ()) -> Mask:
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
