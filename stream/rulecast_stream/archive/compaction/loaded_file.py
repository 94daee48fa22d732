"""An archive file held in memory, where no one can delete it halfway through a merge."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from rulecast_stream.archive import format as archive_format
from rulecast_stream.archive.file_names import is_merged
from rulecast_stream.archive.merge_metadata import replaced_names

FOREIGN = "not written by the archiver"

_BATCH_CELLS = 1 << 20


class UnusableFile(Exception):
    """A file that upkeep must leave alone."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(cause)
        self.name = name


class DeletedFile(UnusableFile):
    """Another upkeep has deleted it."""


class LoadedFile:
    """Raises `UnusableFile` for whatever is wrong with its content."""

    def __init__(self, name: str, content: bytes | pa.Buffer) -> None:
        self.name = name
        self._content = content
        with blaming(name):
            parquet = self._open()
            self.schema: pa.Schema = parquet.schema_arrow.remove_metadata()
        self.rows: int = parquet.metadata.num_rows
        self.replaced = replaced_names(parquet.metadata) if is_merged(name) else {}
        number = (parquet.metadata.metadata or {}).get(archive_format.FORMAT_KEY)
        if number is None or not archive_format.is_archive(self.schema.names):
            raise UnusableFile(name, FOREIGN)
        if number != str(archive_format.FORMAT).encode():
            raise UnusableFile(name, "written in a newer archive format; upgrade Rulecast")

    def batches(self) -> Iterator[pa.RecordBatch]:
        step, rows = max(_BATCH_CELLS // len(self.schema), 1), 0
        with blaming(self.name):
            parquet = self._open()
            # A batch within one row group is never larger than its writer could hold.
            for group in range(parquet.num_row_groups):
                for batch in parquet.iter_batches(step, [group], use_threads=False):
                    batch.validate(full=True)
                    rows += len(batch)
                    yield batch
        if rows != self.rows:
            raise UnusableFile(self.name, f"damaged: it gives {rows:,} of its {self.rows:,} rows")

    def _open(self) -> pq.ParquetFile:
        source = pa.BufferReader(self._content)
        return pq.ParquetFile(source, page_checksum_verification=True, pre_buffer=False)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DeletedFile(name, "deleted") from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise UnusableFile(name, f"cannot be read: {cause}") from None
