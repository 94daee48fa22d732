"""How the archive's rows are encoded as Parquet."""

from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 1 << 17


def write_parquet(rows: pa.Table, file: IO[bytes]) -> None:
    pq.write_table(rows, file, row_group_size=ROW_GROUP_ROWS, **writer_options(rows))


def writer_options(rows: pa.Table) -> dict[str, Any]:
    """The arguments of a `ParquetWriter` for rows like these."""
    return {"compression": "zstd"}
