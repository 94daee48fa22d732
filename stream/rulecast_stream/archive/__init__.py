"""The Parquet archive: its format, writer, reader, deduplication, compaction and retention."""
