"""One run of upkeep over the whole archive."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rulecast_stream.archive.compaction.hour import (
    HourCompactor,
    Sizes,
    each_at_once,
    sizes_of,
    small_groups,
)
from rulecast_stream.archive.compaction.loaded_file import FOREIGN
from rulecast_stream.archive.folders import span_ms
from rulecast_stream.archive.format import DATE, HOUR
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import FileInfo, Location, list_folder, list_tree


@dataclass
class DaySummary:
    """What was done to one day's folder, or would be."""

    date: str
    replaced: int = 0
    made: int = 0
    expired: int = 0
    expired_bytes: int = 0

    def add(self, other: "DaySummary") -> None:
        self.replaced += other.replaced
        self.made += other.made
        self.expired += other.expired
        self.expired_bytes += other.expired_bytes


class ArchiveMaintenance:
    def __init__(
        self,
        archive: Location,
        leave: Callable[[Location, str], None],
        *,
        keep_since_ms: int | None = None,
        dry_run: bool = False,
    ) -> None:
        """Hours that end by `keep_since_ms` are deleted. `leave` is told what is left alone."""
        self._archive = AtomicFolder(archive)
        self._leave = leave
        self._keep_since_ms = keep_since_ms
        self._dry_run = dry_run

    def days(self) -> Iterator[DaySummary]:
        """Does the work, oldest day first."""
        if not self._dry_run:
            self._archive.prepare()
        for each in list_folder(self._archive.root):
            if each.is_folder and each.place.name.startswith(f"{DATE}=") and span_ms(each.place):
                yield self._tidy_day(each.place)
            else:
                self._leave_foreign(each, self._archive.root)

    def _tidy_day(self, folder: Location) -> DaySummary:
        day = DaySummary(folder.name.removeprefix(f"{DATE}="))
        hours: dict[Location, Sizes] = {}
        for file in list_tree(folder):
            hour = file.place.parent
            is_hour = hour.parent == folder and hour.name.startswith(f"{HOUR}=") and span_ms(hour)
            if is_hour and (size := sizes_of([file])):
                hours.setdefault(hour, {}).update(size)
            else:
                self._leave_foreign(file, folder)
        for hour, sizes in hours.items():
            relative = f"{folder.name}/{hour.name}"
            if self._has_expired(hour):
                self._expire(relative, sizes, day)
            else:
                self._merge(relative, sizes, day)
        if isinstance(folder, Path) and not self._dry_run:
            for spent in filter(self._has_expired, [*folder.glob(f"{HOUR}=*"), folder]):
                with suppress(OSError):  # It is not empty.
                    spent.rmdir()
        return day

    def _has_expired(self, folder: Location) -> bool:
        span, since_ms = span_ms(folder), self._keep_since_ms
        return span is not None and since_ms is not None and span.stop <= since_ms

    def _expire(self, relative: str, sizes: Sizes, day: DaySummary) -> None:
        if not self._dry_run:
            each_at_once(lambda name: self._archive.delete(f"{relative}/{name}"), sizes)
        day.expired += len(sizes)
        day.expired_bytes += sum(sizes.values())

    def _merge(self, relative: str, sizes: Sizes, day: DaySummary) -> None:
        if self._dry_run:
            groups = small_groups(sizes)
            day.replaced += sum(map(len, groups))
            day.made += len(groups)
            return
        folder = self._archive.root / relative
        hour = HourCompactor(
            self._archive, relative, sizes, lambda name, why: self._leave(folder / name, why)
        )
        hour.tidy()
        day.replaced += len(hour.replaced - hour.made)
        day.made += len(hour.made - hour.replaced)

    def _leave_foreign(self, entry: FileInfo, within: Location) -> None:
        if not any(name.startswith(".") for name in entry.place.parts[len(within.parts) :]):
            self._leave(entry.place, FOREIGN)
