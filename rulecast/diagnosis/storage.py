"""Checking the archive and the version store."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from rulecast.diagnosis.finding import FAIL, OK, WARN, Finding
from stream.archive.hours import span_ms
from stream.archive.names import is_ours, written
from stream.clock import now_ms
from stream.errors import InvalidData, StorageError, StorageOutage
from stream.places import Place, list_folder, list_tree
from stream.s3.path import S3Path
from stream.s3.writes import require_create_only
from trainer.data import open_data
from trainer.settings import Settings

_LOW_SPACE_BYTES = 1 << 30
_QUIET_FILES = 10  # Times the age at which a file is finished.


def check_storage(settings: Settings) -> Iterator[Finding]:
    folders = {"archive": settings.archive_folder, "version store": settings.versions_folder}
    try:
        for what, folder in folders.items():
            yield _on_s3(what, folder) if isinstance(folder, S3Path) else _writable(what, folder)
        yield _contents(settings)
    except StorageOutage as error:
        yield Finding(FAIL, str(error), "check that the server is up, and 's3.endpoint'")
    except StorageError as error:
        fix = "check 'storage', and that the credentials may list, get and put objects there"
        yield Finding(FAIL, str(error), fix)
    except OSError as error:
        problem = f"The archive at {error.filename} cannot be read: {error.strerror}"
        yield Finding(FAIL, problem, "set 'storage' to a folder that this user can read")


def _on_s3(what: str, folder: S3Path) -> Finding:
    require_create_only(folder)
    folder.below()
    return Finding(OK, f"The {what} at {folder} can be listed and written, on {folder.server}")


def _writable(what: str, folder: Path) -> Finding:
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        with TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        problem = f"The {what} at {folder} cannot be written: {error.strerror}"
        return Finding(FAIL, problem, "set 'storage' to a folder that this user can write to")
    if (free := shutil.disk_usage(existing).free) < _LOW_SPACE_BYTES:
        return Finding(WARN, f"The {what}'s disk has {free >> 20} MiB free", "make room on it")
    return Finding(OK, f"The {what} at {folder} can be written")


def _contents(settings: Settings) -> Finding:
    fix = "run 'rulecast run archiver' with the same 'storage', and check that events arrive"
    newest = _newest_file(settings.archive_folder)
    if newest is None:
        return Finding(WARN, "The archive is empty", fix)
    try:
        next(open_data(newest).batches([]), None)
    except InvalidData as error:
        return Finding(FAIL, str(error), "move that file out of the archive")
    age_seconds = (now_ms() - written(newest.name).last_ms) / 1000
    what = f"The archive's newest file is {age_seconds / 60:.0f} minutes old"
    if age_seconds > _QUIET_FILES * max(settings.archive.max_file_age.total_seconds(), 60):
        return Finding(WARN, what, fix)
    return Finding(OK, what)


def _newest_file(archive: Place) -> Place | None:
    """Of the latest day that has begun and has files. By name, since merging makes new times."""
    spans = {each.place: span for each in list_folder(archive) if (span := span_ms(each.place))}
    for day in sorted(spans, key=lambda day: (spans[day].start > now_ms(), -spans[day].start)):
        if files := [each.place for each in list_tree(day) if is_ours(each.place.name)]:
            return max(files, key=lambda file: written(file.name).last_ms)
    return None
