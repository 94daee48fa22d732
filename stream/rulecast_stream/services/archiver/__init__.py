"""The archiver: events in, Parquet files out."""
