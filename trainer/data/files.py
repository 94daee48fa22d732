"""Which files a DATA argument stands for, and what each of them is."""

import lzma
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Literal, NamedTuple, cast
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip, isal_zlib

from stream.archive.hours import settled, span_ms
from stream.archive.merged import is_merged, replaced_names
from stream.errors import InvalidData
from stream.places import Listed, Place, asking, list_folder, list_tree, open_native, to_place
from stream.rules.archive_format import HOUR
from stream.s3.path import S3Path
from stream.s3.server import Server
from stream.settings import S3Settings

Format = Literal["parquet", "json", "csv"]

BYTE_ORDER_MARK = b"\xef\xbb\xbf"

_FORMATS: dict[str, Format] = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}
_READING_ERRORS = (
    *(pa.ArrowException, OSError, EOFError, UnicodeError),
    *(lzma.LZMAError, isal_zlib.error),
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_REQUEST_BYTES = 8 << 20  # Decompressors read in small steps, and on S3 each would be a request.


class FileGone(InvalidData):
    """A file was deleted after it was listed. `find_moved` says whether its rows are elsewhere."""


@dataclass(frozen=True)
class DataFile:
    path: Place
    shown: str | None = None  # For messages, where the user knows it by another path.
    size: int | None = None  # As listed. None for a pipe or a device.

    @property
    def name(self) -> str:
        return os.fsencode(self.shown or str(self.path)).decode(errors="backslashreplace")

    @property
    def is_remote(self) -> bool:
        return isinstance(self.path, S3Path)

    @property
    def is_pipe(self) -> bool:
        """Or anything else that can be read only once."""
        path = self.path
        return isinstance(path, Path) and self.size is None and not path.is_file()

    @property
    def is_compressed(self) -> bool:
        return self.path.suffix.lower() in (*_CODECS, ".xz")

    @property
    def suffix(self) -> str:
        """The one that names the format."""
        name = PurePosixPath(self.path.name)
        return (name.with_suffix("") if self.is_compressed else name).suffix.lower()

    @property
    def is_csv(self) -> bool:
        return _FORMATS.get(self.suffix) == "csv"

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Sorts what fails while this file is read.

        `FileGone` if it no longer exists, `StorageError` if S3 is down or refuses, and
        `InvalidData` if the file is at fault.
        """
        try:
            with asking(self.path):
                yield
        except FileNotFoundError:
            raise FileGone(f"{self.name}: cannot be read: No such file or directory") from None
        except _READING_ERRORS as error:
            cause = getattr(error, "strerror", None) or " ".join(str(error).split())
            if "invalid UTF8" in cause:
                cause = "not UTF-8 text; save it as UTF-8"
            raise InvalidData(f"{self.name}: cannot be read: {cause}") from None

    def open(self, *, natively: bool = False) -> IO[bytes]:
        """The bytes, decompressed. An uncompressed file gives a seekable Arrow file.

        `natively` is for Arrow's readers; see `for_arrow`.
        """
        suffix = self.path.suffix.lower()
        if isinstance(self.path, Path):
            if suffix == ".xz":
                return lzma.open(self.path)
            if self.is_pipe and not self.is_compressed:
                return self.path.open("rb", buffering=0)
            raw = self.path.open("rb") if self.is_pipe else open_native(self.path)
        else:
            raw = open_native(self.path)
            if self.is_compressed:
                raw = pa.BufferedInputStream(raw, _REQUEST_BYTES)
            if suffix == ".xz":
                return lzma.open(raw)
        if suffix == ".gz" and not natively:
            return cast(IO[bytes], igzip.IGzipFile(fileobj=raw, mode="rb"))  # Faster than zlib.
        if self.is_compressed:
            raw = pa.CompressedInputStream(raw, _CODECS[suffix])
        return cast(IO[bytes], raw)

    @contextmanager
    def for_arrow(self) -> Iterator["DataFile"]:
        """The same content, in a file that Arrow can open by itself, and more than once.

        Arrow reads ahead on threads, and one that calls into Python can hang the process's exit.
        """
        if not self.is_pipe and self.path.suffix.lower() != ".xz":
            yield self
            return
        with TemporaryDirectory() as folder:
            copy = Path(folder, f"copy{self.suffix}")
            with self.open() as source, copy.open("wb") as target:
                shutil.copyfileobj(source, target)
            yield DataFile(copy, self.name, copy.stat().st_size)

    def format(self) -> Format:
        if self.suffix in _FORMATS:
            return _FORMATS[self.suffix]
        if self.is_pipe:
            return "json"  # It cannot be looked into without using it up.
        with self.open() as stream:
            head = stream.read(4096).removeprefix(BYTE_ORDER_MARK).lstrip()
        if head.startswith(b"PAR1"):
            return "parquet"
        if head.startswith(b"{") or not head:
            return "json"
        raise InvalidData(
            f"{self.name}: not Parquet, JSON Lines or CSV (a CSV file's name ends in .csv or .tsv)"
        )

    def partition(self) -> dict[str, str]:
        """The fields that the key=value folders around the file give to its rows."""
        folders = takewhile(
            lambda name: "=" in name[1:], reversed(self.path.absolute().parent.parts)
        )
        pairs = (folder.split("=", 1) for folder in reversed(list(folders)))
        return {
            unquote(key): unquote(value) for key, value in pairs if value not in (_HIVE_NULL, "")
        }


class Moved(NamedTuple):
    file: DataFile
    first_row: int
    rows: int


def locate(data: str | os.PathLike[str] | S3Path, s3: S3Settings | None = None) -> Place:
    """Raises `InvalidData` or `StorageError` unless it exists.

    An `S3Path` is one of our own places, such as the archive, and may still be empty.
    """
    if isinstance(data, S3Path):
        return data
    place = to_place(data, s3.server if s3 else Server.find)
    if not os.fspath(data) or not place.exists():
        if isinstance(place, S3Path):
            place.below()  # Raises if it is the bucket that is missing.
        raise InvalidData(f"{data}: no such file or folder")
    return place


def is_folder(place: Place) -> bool:
    """On S3, whatever is no object is a prefix."""
    return not place.is_file() if isinstance(place, S3Path) else place.is_dir()


def list_files(place: Place, since_ms: int | None, until_ms: int | None) -> Iterator[DataFile]:
    """In sorted order, without hidden files, marker files and archive hours outside the window.

    Their paths are absolute, and their names start as `place` does.
    """
    if isinstance(place, S3Path):
        info = place.info()
        found = [Listed(place, False, info.size, 0)] if info.is_file else None
    elif place.is_dir():
        found = None
    else:
        found = [Listed(place, False, place.stat().st_size if place.is_file() else None, 0)]
    for each in found or _walk(place, _Window(since_ms, until_ms)):
        yield DataFile(each.place.absolute(), str(each.place), each.size)


def find_moved(gone: DataFile) -> Moved | None:
    """The merged file that now has the rows of a file that is gone. None if it was deleted."""
    searched: set[Place] = set()
    while merged := [
        each
        for each in settled(gone.path.parent)
        if is_merged(each.place.name) and each.place not in searched
    ]:
        for each in merged:
            searched.add(each.place)
            shown = gone.name.removesuffix(gone.path.name) + each.place.name
            file = replace(gone, path=each.place, shown=shown, size=each.size)
            # It may be damaged, or merged in its turn; the next listing then has its successor.
            with suppress(InvalidData), file.reading(), file.open() as stream:
                if run := replaced_names(pq.read_metadata(stream)).get(gone.path.name):
                    return Moved(file, *run)
    return None


class _Window(NamedTuple):
    since_ms: int | None
    until_ms: int | None

    def misses(self, span: range) -> bool:
        is_before = self.since_ms is not None and span.stop <= self.since_ms
        return is_before or (self.until_ms is not None and span.start >= self.until_ms)

    def covers(self, span: range) -> bool:
        is_late_enough = self.since_ms is None or span.start >= self.since_ms
        return is_late_enough and (self.until_ms is None or span.stop <= self.until_ms)


def _walk(folder: Place, window: _Window) -> Iterator[Listed]:
    span = span_ms(folder)
    if isinstance(folder, S3Path) and (window.covers(span) if span else "=" in folder.name):
        # All that is under it at once, since each listing is a request.
        depth = len(folder.parts)
        for file in settled(folder, list_tree):
            if all(_is_wanted(place, window) for place in _down_to(file.place, depth)):
                yield file
        return
    for each in settled(folder) if folder.name.startswith(f"{HOUR}=") else list_folder(folder):
        if _is_wanted(each.place, window):
            yield from _walk(each.place, window) if each.is_folder else [each]


def _down_to(place: Place, depth: int) -> Iterator[Place]:
    for _ in place.parts[depth:]:
        yield place
        place = place.parent


def _is_wanted(place: Place, window: _Window) -> bool:
    name = place.name
    if name.startswith(".") or (name.startswith("_") and "=" not in name):
        return False
    if name.endswith((".crc", "_$folder$")) or ((span := span_ms(place)) and window.misses(span)):
        return False
    return not (isinstance(place, Path) and _leads_back(place))


def _leads_back(path: Path) -> bool:
    return path.is_symlink() and path.resolve() in (each.resolve() for each in path.parents)
