"""Merging the small files of one hour.

It takes no lock, and may be killed at any point. A merged file is checked before it is stored, and
a file is deleted only once a stored merged file is seen to have its rows. Whatever is left over,
the next run finishes.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from rulecast_stream.archive.compaction.loaded_file import (
    DeletedFile,
    LoadedFile,
    UnusableFile,
    blaming,
)
from rulecast_stream.archive.compaction.merge import merge, verify
from rulecast_stream.archive.file_names import is_archive_file, is_merged, merged_name, write_times
from rulecast_stream.archive.merge_metadata import RowRange, replaced_names
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.locations import FileInfo, list_folder, open_native, translate_errors

SMALL_BYTES = 32 << 20
# One merge holds its files and its result in memory.
MERGE_BYTES = 64 << 20
MERGE_FILES = 1000

_REQUESTS_AT_ONCE = 8

_Result = TypeVar("_Result")
Sizes = dict[str, int]  # Of files, by name.


def sizes_of(listed: Iterable[FileInfo]) -> Sizes:
    """The files that upkeep may touch."""
    regular = (each for each in listed if not each.is_folder and each.size is not None)
    return {each.place.name: each.size or 0 for each in regular if is_archive_file(each.place.name)}


def small_groups(sizes: Sizes) -> list[list[str]]:
    small = {name: size for name, size in sizes.items() if size < SMALL_BYTES}
    return [group for group in _groups(small) if len(group) > 1]


def _groups(sizes: Sizes) -> list[list[str]]:
    groups: list[list[str]] = []
    held_bytes = 0
    for name in sorted(sizes):
        if not groups or held_bytes + sizes[name] > MERGE_BYTES or len(groups[-1]) == MERGE_FILES:
            groups.append([])
            held_bytes = 0
        groups[-1].append(name)
        held_bytes += sizes[name]
    return groups


def each_at_once(work: Callable[[str], _Result], names: Iterable[str]) -> list[_Result]:
    """On S3, most of the time is spent waiting."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, names))


class HourCompactor:
    def __init__(
        self, archive: AtomicFolder, relative: str, sizes: Sizes, leave: Callable[[str, str], None]
    ) -> None:
        """`leave` is told the name of each file that is left alone, and why."""
        self.replaced: set[str] = set()
        self.made: set[str] = set()
        self._archive = archive
        self._relative = relative
        self._folder = archive.root / relative
        self._sizes = sizes
        self._leave = leave
        self._passed: set[str] = set()
        self._offered: set[str] = set()
        self._records: dict[str, dict[str, RowRange]] = {}

    def tidy(self) -> None:
        while True:
            try:
                if not self._take_a_step():
                    return
            except UnusableFile as unfit:
                self._pass_over(unfit)
            self._sizes = self._listed_again()

    def _take_a_step(self) -> bool:
        for merged, others in self._overlapping():
            record = self._record(merged)
            if leftovers := {name: self._sizes[name] for name in others if name in record}:
                self._finish(merged, _groups(leftovers)[0])
                return True
            for other in filter(is_merged, others):
                theirs = self._record(other)
                if merged not in theirs and theirs.keys() & record.keys():
                    self._merge([merged, other])
                    return True
        for group in small_groups(self._sizes)[:1]:
            self._merge(group)
            return True
        return False

    def _overlapping(self) -> Iterator[tuple[str, list[str]]]:
        """Each merged file that may share rows with others. A tidy hour costs no reading."""
        times = {name: write_times(name) for name in sorted(self._sizes)}
        for merged in filter(is_merged, times):
            others = [name for name in times if times[name].overlaps(times[merged])]
            if len(others) > 1:
                yield merged, [name for name in others if name != merged]

    def _merge(self, names: list[str]) -> None:
        name = merged_name(names)
        if name in self._passed or name in self._offered:  # Something unfit has that name.
            self._passed.update(names)
            return
        if len(files := self._hold_all(names)) < len(names):
            return
        content = merge(files)
        verify(LoadedFile(name, content), files)
        del files
        # Going on beside another upkeep's work would be safe, but would repeat rows for a while.
        listed = self._listed_again()
        if not listed.keys() >= set(names) or listed.keys() - self._sizes.keys():
            return
        self._offered.add(name)
        if self._archive.add(f"{self._relative}/{name}", memoryview(content)):
            self.made.add(name)
            if not self._read(name).equals(content):
                raise OSError(f"{self._folder / name} does not read back as it was written")
            self._delete(names)

    def _finish(self, merged: str, leftovers: list[str]) -> None:
        """What a run that was cut short, or is still going, has not deleted yet."""
        files = self._hold_all(leftovers)
        verify(self._hold(merged), files)
        self._delete([file.name for file in files])

    def _delete(self, names: list[str]) -> None:
        each_at_once(lambda name: self._archive.delete(f"{self._relative}/{name}"), names)
        self.replaced.update(names)

    def _listed_again(self) -> Sizes:
        """Without what the archiver has added since, or a busy hour would never be done."""
        return {
            name: size
            for name, size in sizes_of(list_folder(self._folder)).items()
            if (name in self._sizes or is_merged(name)) and name not in self._passed
        }

    def _pass_over(self, unfit: UnusableFile) -> None:
        self._passed.add(unfit.name)
        if not isinstance(unfit, DeletedFile):
            self._leave(unfit.name, str(unfit))

    def _hold_all(self, names: list[str]) -> list[LoadedFile]:
        def attempt(name: str) -> LoadedFile | UnusableFile:
            try:
                return self._hold(name)
            except UnusableFile as unfit:
                return unfit

        outcomes = each_at_once(attempt, names)
        for unfit in outcomes:
            if isinstance(unfit, UnusableFile):
                self._pass_over(unfit)
        return [each for each in outcomes if isinstance(each, LoadedFile)]

    def _hold(self, name: str) -> LoadedFile:
        return LoadedFile(name, self._read(name))

    def _read(self, name: str) -> pa.Buffer:
        with blaming(name):
            return pa.py_buffer((self._folder / name).read_bytes())

    def _record(self, name: str) -> dict[str, RowRange]:
        if name not in self._records:
            with (
                blaming(name),
                translate_errors(place := self._folder / name),
                open_native(place) as file,
            ):
                self._records[name] = replaced_names(pq.read_metadata(file))
        return self._records[name]
