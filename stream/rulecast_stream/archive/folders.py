"""The archive's `_date=` and `_hour=` folders."""

from collections.abc import Callable
from datetime import datetime

from rulecast_stream.archive.format import DATE, HOUR
from rulecast_stream.core.time import DAY_MS, HOUR_MS, to_datetime, to_ms
from rulecast_stream.storage.locations import FileInfo, Location, list_folder


def hour_folder(hour_ms: int) -> str:
    hour = to_datetime(hour_ms)
    return f"{DATE}={hour:%Y-%m-%d}/{HOUR}={hour:%H}"


def span_ms(folder: Location) -> range | None:
    """The times of the events in a day's or an hour's folder. None for any other folder."""
    if folder.name.startswith(f"{DATE}="):
        day, hour, length_ms = folder.name, "00", DAY_MS
    elif folder.name.startswith(f"{HOUR}="):
        day, hour, length_ms = folder.parent.name, folder.name.removeprefix(f"{HOUR}="), HOUR_MS
    else:
        return None
    try:
        start_ms = to_ms(datetime.fromisoformat(f"{day.removeprefix(f'{DATE}=')}T{hour}:00Z"))
    except ValueError:
        return None
    return range(start_ms, start_ms + length_ms)


def stable_listing(
    folder: Location, listing: Callable[[Location], list[FileInfo]] = list_folder
) -> list[FileInfo]:
    """A listing that misses no rows during compaction.

    A listing is not atomic: one that runs beside a merge can miss both the merged file and a file
    that it replaces. The next one then has the merged file. So it is repeated until one has all
    that the one before it had; new files alone cause no repeat.
    """
    earlier = listing(folder)
    while True:
        later = listing(folder)
        if {each.path for each in earlier} <= {each.path for each in later}:
            return later
        earlier = later
