"""Reading events from files, folders, standard input and tables, a batch at a time."""

from trainer.data.batch import Batch
from trainer.data.skipped import Skipped
from trainer.data.source import Source, open_data
from trainer.data.times import NO_TIME, TimeReader, read_times

__all__ = [
    "NO_TIME",
    "Batch",
    "Skipped",
    "Source",
    "TimeReader",
    "open_data",
    "read_times",
]
