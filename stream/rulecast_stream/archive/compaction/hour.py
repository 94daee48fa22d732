"""Compacting one hour's folder: merging its small files, and deleting the originals.

It takes no lock, and may be killed at any point. A merged file is checked before it is stored, and
a file is deleted only once a stored merged file is seen to have its rows. Whatever is left over,
the next run finishes.
"""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from rulecast_stream.archive.compaction.loaded_file import (
    DeletedFile,
    LoadedFile,
    UnusableFile,
    translate_file_errors,
)
from rulecast_stream.archive.compaction.merge import merge, verify
from rulecast_stream.archive.file_names import is_archive_file, is_merged, merged_name, write_times
from rulecast_stream.archive.merge_metadata import RowRange, replaced_ranges
from rulecast_stream.storage.atomic_folder import AtomicFolder
from rulecast_stream.storage.concurrency import map_concurrently
from rulecast_stream.storage.locations import FileInfo, list_folder, open_native, translate_errors

SMALL_BYTES = 32 << 20
# One merge holds its files and its result in memory.
MERGE_BYTES = 64 << 20
MERGE_FILES = 1000

FileSizes = dict[str, int]  # Bytes by file name.


def archive_file_sizes(listed: Iterable[FileInfo]) -> FileSizes:
    """The sizes of the regular files that have an archive file's name."""
    regular = (each for each in listed if not each.is_folder and each.size is not None)
    return {each.path.name: each.size or 0 for each in regular if is_archive_file(each.path.name)}


def plan_merges(sizes: FileSizes) -> list[list[str]]:
    small = {name: size for name, size in sizes.items() if size < SMALL_BYTES}
    return [group for group in _split_into_groups(small) if len(group) > 1]


def _split_into_groups(sizes: FileSizes) -> list[list[str]]:
    groups: list[list[str]] = []
    group_bytes = 0
    for name in sorted(sizes):
        if not groups or group_bytes + sizes[name] > MERGE_BYTES or len(groups[-1]) == MERGE_FILES:
            groups.append([])
            group_bytes = 0
        groups[-1].append(name)
        group_bytes += sizes[name]
    return groups


class HourCompactor:
    def __init__(
        self,
        archive: AtomicFolder,
        relative: str,
        sizes: FileSizes,
        on_skip: Callable[[str, str], None],
    ) -> None:
        """`on_skip` is called with the name of each unusable file, and the reason."""
        self.replaced: set[str] = set()
        self.created: set[str] = set()
        self._archive = archive
        self._relative = relative
        self._folder = archive.root / relative
        self._sizes = sizes
        self._on_skip = on_skip
        self._skipped: set[str] = set()
        self._attempted: set[str] = set()
        self._range_cache: dict[str, dict[str, RowRange]] = {}

    def compact(self) -> None:
        while True:
            try:
                if not self._step():
                    return
            except UnusableFile as error:
                self._skip(error)
            self._sizes = self._relist()

    def _step(self) -> bool:
        """Does one merge or deletion. False if none is needed."""
        for merged, others in self._overlapping():
            replaced = self._replaced_ranges(merged)
            if leftovers := {name: self._sizes[name] for name in others if name in replaced}:
                self._delete_leftovers(merged, _split_into_groups(leftovers)[0])
                return True
            for other in filter(is_merged, others):
                other_replaced = self._replaced_ranges(other)
                if merged not in other_replaced and other_replaced.keys() & replaced.keys():
                    self._merge([merged, other])
                    return True
        for group in plan_merges(self._sizes)[:1]:
            self._merge(group)
            return True
        return False

    def _overlapping(self) -> Iterator[tuple[str, list[str]]]:
        """Each merged file with the files that may share its rows, judging by names alone."""
        times = {name: write_times(name) for name in sorted(self._sizes)}
        for merged in filter(is_merged, times):
            others = [name for name in times if times[name].overlaps(times[merged])]
            if len(others) > 1:
                yield merged, [name for name in others if name != merged]

    def _merge(self, names: list[str]) -> None:
        name = merged_name(names)
        # An unusable file already has that name.
        if name in self._skipped or name in self._attempted:
            self._skipped.update(names)
            return
        if len(files := self._load_all(names)) < len(names):
            return
        content = merge(files)
        verify(LoadedFile(name, content), files)
        del files
        # Yield to a concurrent run. Going on is safe, but would duplicate rows for a while.
        listed = self._relist()
        if not listed.keys() >= set(names) or listed.keys() - self._sizes.keys():
            return
        self._attempted.add(name)
        if self._archive.add(f"{self._relative}/{name}", memoryview(content)):
            self.created.add(name)
            if not self._read(name).equals(content):
                raise OSError(f"{self._folder / name} does not read back as it was written")
            self._delete(names)

    def _delete_leftovers(self, merged: str, leftovers: list[str]) -> None:
        """Deletes replaced files that an interrupted or concurrent run has not yet deleted."""
        files = self._load_all(leftovers)
        verify(self._load(merged), files)
        self._delete([file.name for file in files])

    def _delete(self, names: list[str]) -> None:
        self._archive.delete_all(self._relative, names)
        self.replaced.update(names)

    def _relist(self) -> FileSizes:
        """Leaves out the archiver's new files, or a busy hour would never be done."""
        return {
            name: size
            for name, size in archive_file_sizes(list_folder(self._folder)).items()
            if (name in self._sizes or is_merged(name)) and name not in self._skipped
        }

    def _skip(self, error: UnusableFile) -> None:
        self._skipped.add(error.name)
        if not isinstance(error, DeletedFile):
            self._on_skip(error.name, str(error))

    def _load_all(self, names: list[str]) -> list[LoadedFile]:
        def try_load(name: str) -> LoadedFile | UnusableFile:
            try:
                return self._load(name)
            except UnusableFile as error:
                return error

        outcomes = map_concurrently(try_load, names)
        for error in outcomes:
            if isinstance(error, UnusableFile):
                self._skip(error)
        return [each for each in outcomes if isinstance(each, LoadedFile)]

    def _load(self, name: str) -> LoadedFile:
        return LoadedFile(name, self._read(name))

    def _read(self, name: str) -> pa.Buffer:
        with translate_file_errors(name):
            return pa.py_buffer((self._folder / name).read_bytes())

    def _replaced_ranges(self, name: str) -> dict[str, RowRange]:
        if name not in self._range_cache:
            with (
                translate_file_errors(name),
                translate_errors(path := self._folder / name),
                open_native(path) as file,
            ):
                self._range_cache[name] = replaced_ranges(pq.read_metadata(file))
        return self._range_cache[name]
