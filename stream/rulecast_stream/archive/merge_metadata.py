"""What a merged file promises to readers.

It lies in the hour folder of the files that it replaces, and holds the rows of each of them, in
their order, as one run. Its metadata names every such file, and those that they replaced in turn.
They are deleted only after it is in place, so for a while both can be listed.
"""

from typing import NamedTuple

import orjson
import pyarrow.parquet as pq

REPLACES_KEY = b"rulecast.archive.replaces"


class RowRange(NamedTuple):
    first_row: int
    rows: int


def replaced_names(metadata: pq.FileMetaData) -> dict[str, RowRange]:
    """Where this file has the rows of each file that it replaces.

    Other tools copy metadata along when they rewrite a file, so a record that does not add up to
    the file's rows counts for nothing.
    """
    try:
        record = orjson.loads((metadata.metadata or {})[REPLACES_KEY])
        runs = {str(name): RowRange(*map(int, run)) for name, run in record.items()}
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}
    return runs if max(map(sum, runs.values()), default=0) == metadata.num_rows else {}


def replaces_metadata(runs: dict[str, RowRange]) -> dict[bytes, bytes]:
    return {REPLACES_KEY: orjson.dumps({name: list(run) for name, run in runs.items()})}
