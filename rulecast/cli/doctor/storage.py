"""Checking the archive and the version store."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

from rulecast.cli.doctor.result import FAIL, OK, WARN, CheckResult
from rulecast_stream.archive.file_names import is_archive_file, write_times
from rulecast_stream.archive.folders import span_ms
from rulecast_stream.config.settings import Settings
from rulecast_stream.core.errors import InvalidData, StorageError, StorageOutage
from rulecast_stream.core.time import now_ms
from rulecast_stream.datasets.source import open_data
from rulecast_stream.storage.locations import Location, list_folder, list_tree
from rulecast_stream.storage.s3.writes import require_create_only

_LOW_SPACE_BYTES = 1 << 30
_STALE_FILE_AGES = 10  # Warn when the newest file is this many times `archive.max_file_age` old.


def check_storage(settings: Settings) -> Iterator[CheckResult]:
    folders = {"archive": settings.archive_folder, "version store": settings.versions_folder}
    try:
        for what, folder in folders.items():
            yield _check_folder(what, folder)
        yield _check_newest_file(settings)
    except StorageOutage as error:
        yield CheckResult(FAIL, str(error), "check that the server is up, and 's3.endpoint'")
    except StorageError as error:
        fix = "check 'storage', and that the credentials may list, get and put objects there"
        yield CheckResult(FAIL, str(error), fix)
    except OSError as error:
        problem = f"The archive at {error.filename} cannot be read: {error.strerror}"
        yield CheckResult(FAIL, problem, "set 'storage' to a folder that this user can read")


def _check_folder(what: str, folder: Location) -> CheckResult:
    if isinstance(folder, Path):
        return _check_local_folder(what, folder)
    require_create_only(folder)
    folder.list_entries()
    return CheckResult(OK, f"The {what} at {folder} can be listed and written, on {folder.server}")


def _check_local_folder(what: str, folder: Path) -> CheckResult:
    folder = folder.absolute()
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        with TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"\0")
    except OSError as error:
        problem = f"The {what} at {folder} cannot be written: {error.strerror}"
        return CheckResult(FAIL, problem, "set 'storage' to a folder that this user can write to")
    if (free := shutil.disk_usage(existing).free) < _LOW_SPACE_BYTES:
        return CheckResult(WARN, f"The {what}'s disk has {free >> 20} MiB free", "make room on it")
    return CheckResult(OK, f"The {what} at {folder} can be written")


def _check_newest_file(settings: Settings) -> CheckResult:
    fix = "run 'rulecast run archiver' with the same 'storage', and check that events arrive"
    newest = _newest_file(settings.archive_folder)
    if newest is None:
        return CheckResult(WARN, "The archive is empty", fix)
    try:
        next(open_data(newest).batches([]), None)
    except InvalidData as error:
        return CheckResult(FAIL, str(error), "move that file out of the archive")
    age_seconds = (now_ms() - write_times(newest.name).last_ms) / 1000
    what = f"The archive's newest file is {age_seconds / 60:.0f} minutes old"
    if age_seconds > _STALE_FILE_AGES * max(settings.archive.max_file_age.total_seconds(), 60):
        return CheckResult(WARN, what, fix)
    return CheckResult(OK, what)


def _newest_file(archive: Location) -> Location | None:
    """Searches the latest past day with files, by name, since merging changes a file's mtime."""
    spans = {each.path: span for each in list_folder(archive) if (span := span_ms(each.path))}
    for day in sorted(spans, key=lambda day: (spans[day].start > now_ms(), -spans[day].start)):
        if files := [each.path for each in list_tree(day) if is_archive_file(each.path.name)]:
            return max(files, key=lambda file: write_times(file.name).last_ms)
    return None
