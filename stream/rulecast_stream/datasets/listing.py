"""Which files a DATA argument stands for."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from rulecast_stream.archive.file_names import may_replace
from rulecast_stream.archive.folders import span_ms, stable_listing
from rulecast_stream.archive.format import HOUR
from rulecast_stream.archive.merge_metadata import replaced_names
from rulecast_stream.config.settings import S3Settings
from rulecast_stream.core.errors import InvalidData
from rulecast_stream.datasets.files import DataFile
from rulecast_stream.storage.locations import (
    FileInfo,
    Location,
    list_folder,
    list_tree,
    to_location,
)
from rulecast_stream.storage.s3.path import S3Path
from rulecast_stream.storage.s3.server import S3Server


class MovedRows(NamedTuple):
    file: DataFile
    first_row: int
    rows: int


def locate(data: str | os.PathLike[str] | S3Path, s3: S3Settings | None = None) -> Location:
    """Raises `InvalidData` or `StorageError` unless it exists.

    An `S3Path` is one of our own places, such as the archive, and may still be empty.
    """
    if isinstance(data, S3Path):
        return data
    place = to_location(data, s3.server if s3 else S3Server.find)
    if not os.fspath(data) or not place.exists():
        if isinstance(place, S3Path):
            place.list_entries()  # Raises if it is the bucket that is missing.
        raise InvalidData(f"{data}: no such file or folder")
    return place


def is_folder(place: Location) -> bool:
    """On S3, whatever is no object is a prefix."""
    return not place.is_file() if isinstance(place, S3Path) else place.is_dir()


def list_files(place: Location, since_ms: int | None, until_ms: int | None) -> Iterator[DataFile]:
    """In sorted order, without hidden files, marker files and archive hours outside the window.

    Their paths are absolute, and their names start as `place` does.
    """
    if isinstance(place, S3Path):
        info = place.info()
        found = [FileInfo(place, False, info.size, 0)] if info.is_file else None
    elif place.is_dir():
        found = None
    else:
        found = [FileInfo(place, False, place.stat().st_size if place.is_file() else None, 0)]
    for each in found or _walk(place, _TimeRange(since_ms, until_ms)):
        yield DataFile(each.place.absolute(), str(each.place), each.size)


def find_moved(gone: DataFile) -> MovedRows | None:
    """The merged file that now has the rows of a file that is gone. None if it was deleted."""
    searched: set[Location] = set()
    while merged := [
        each
        for each in stable_listing(gone.path.parent)
        if may_replace(each.place.name, gone.path.name) and each.place not in searched
    ]:
        for each in merged:
            searched.add(each.place)
            shown = gone.name.removesuffix(gone.path.name) + each.place.name
            file = replace(gone, path=each.place, shown=shown, size=each.size)
            # It may be damaged, or merged in its turn; the next listing then has its successor.
            with suppress(InvalidData), file.reading(), file.open() as stream:
                if run := replaced_names(pq.read_metadata(stream)).get(gone.path.name):
                    return MovedRows(file, *run)
    return None


class _TimeRange(NamedTuple):
    since_ms: int | None
    until_ms: int | None

    def misses(self, span: range) -> bool:
        is_before = self.since_ms is not None and span.stop <= self.since_ms
        return is_before or (self.until_ms is not None and span.start >= self.until_ms)

    def covers(self, span: range) -> bool:
        is_late_enough = self.since_ms is None or span.start >= self.since_ms
        return is_late_enough and (self.until_ms is None or span.stop <= self.until_ms)


def _walk(folder: Location, window: _TimeRange) -> Iterator[FileInfo]:
    span = span_ms(folder)
    if isinstance(folder, S3Path) and (window.covers(span) if span else "=" in folder.name):
        # All that is under it at once, since each listing is a request.
        depth = len(folder.parts)
        for file in stable_listing(folder, list_tree):
            if all(_is_wanted(place, window) for place in _down_to(file.place, depth)):
                yield file
        return
    for each in (
        stable_listing(folder) if folder.name.startswith(f"{HOUR}=") else list_folder(folder)
    ):
        if _is_wanted(each.place, window):
            yield from _walk(each.place, window) if each.is_folder else [each]


def _down_to(place: Location, depth: int) -> Iterator[Location]:
    for _ in place.parts[depth:]:
        yield place
        place = place.parent


def _is_wanted(place: Location, window: _TimeRange) -> bool:
    name = place.name
    if name.startswith(".") or (name.startswith("_") and "=" not in name):
        return False
    if name.endswith((".crc", "_$folder$")) or ((span := span_ms(place)) and window.misses(span)):
        return False
    return not (isinstance(place, Path) and _leads_back(place))


def _leads_back(path: Path) -> bool:
    return path.is_symlink() and path.resolve() in (each.resolve() for each in path.parents)
