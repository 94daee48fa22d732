"""The metadata in which a merged file records the files that it replaces.

A merged file is in the same hour folder as those files, and holds the rows of each in their order,
as one range. Its metadata names every such file, and those that they replaced in turn.
They are deleted only after it is in place, so for a while both can be listed.
"""

from typing import NamedTuple

import orjson
import pyarrow.parquet as pq

REPLACES_KEY = b"rulecast.archive.replaces"


class RowRange(NamedTuple):
    first_row: int
    rows: int


def replaced_ranges(metadata: pq.FileMetaData) -> dict[str, RowRange]:
    """Where this file has the rows of each file that it replaces.

    Other tools copy metadata along when they rewrite a file, so a record that does not add up to
    the file's rows is ignored.
    """
    try:
        record = orjson.loads((metadata.metadata or {})[REPLACES_KEY])
        ranges = {str(name): RowRange(*map(int, rows)) for name, rows in record.items()}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}
    return ranges if max(map(sum, ranges.values()), default=0) == metadata.num_rows else {}


def replaces_metadata(ranges: dict[str, RowRange]) -> dict[bytes, bytes]:
    return {REPLACES_KEY: orjson.dumps({name: list(rows) for name, rows in ranges.items()})}
