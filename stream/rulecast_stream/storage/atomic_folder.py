"""Writing files that appear whole or not at all, and are never overwritten."""

import errno
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from rulecast_stream.storage.locations import Location
from rulecast_stream.storage.s3.path import S3Path
from rulecast_stream.storage.s3.writes import create_object, delete_object, require_create_only

_UNFINISHED = ".unfinished"
_ABANDONED_SECONDS = 3600


class AtomicFolder:
    """A failure raises `OSError` on a disk and `StorageError` on S3."""

    def __init__(self, root: Location) -> None:
        self.root = root

    def prepare(self) -> None:
        """Make it ready for writing, and remove the drafts that killed processes left behind."""
        if isinstance(self.root, S3Path):
            require_create_only(self.root)
            return
        self.root.mkdir(parents=True, exist_ok=True)
        for draft in (self.root / _UNFINISHED).glob("*"):
            with suppress(FileNotFoundError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    draft.unlink()

    def create(self, relative: str) -> AbstractContextManager[BinaryIO]:
        """The file is durable when the block ends. Raises `FileExistsError` if it already was."""
        if isinstance(self.root, S3Path):
            return _uploaded(self.root, relative)
        return _linked(self.root, relative)

    def add(self, relative: str, content: bytes | memoryview) -> bool:
        """False if the file already was there."""
        try:
            with self.create(relative) as file:
                file.write(content)
        except FileExistsError:
            return False
        return True

    def delete(self, relative: str) -> None:
        """It need not exist."""
        if isinstance(self.root, S3Path):
            delete_object(self.root / relative)
        else:
            (self.root / relative).unlink(missing_ok=True)


@contextmanager
def _uploaded(root: S3Path, relative: str) -> Iterator[BinaryIO]:
    require_create_only(root)
    with BytesIO() as content:
        yield content
        if not create_object(root / relative, content):
            raise FileExistsError(errno.EEXIST, "File exists", str(root / relative))


@contextmanager
def _linked(root: Path, relative: str) -> Iterator[BinaryIO]:
    path, draft = root / relative, root / _UNFINISHED / uuid.uuid4().hex
    _make_folder(draft.parent)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _make_folder(path.parent)
        try:
            path.hardlink_to(draft)  # Unlike a rename, this never replaces a file.
        finally:  # One that is there already may be from a writer that did not get this far.
            for parent in Path(relative).parents:
                _sync_folder(root / parent)
    finally:
        draft.unlink(missing_ok=True)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError:  # To callers, that would mean that their file is in place.
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory", str(folder)) from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
